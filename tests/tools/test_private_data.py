"""With default settings, credentials and personal data reach no recording, saved test or bundle."""

import gzip
import json

import pytest

from tests.tools.petshop import error_of, evidence, open_shop, run
from tinsmith.egress.exchange import Exchange
from tinsmith.testing.private import private_in, without_private
from tinsmith.testing.recordings import RecordedCall, RecordedRequest, Recording

ANN = {
    "city": "Oslo",
    "contact": "Ann.Lee@acme.io",
    "mobilePhone": "+47 555 01 234",
    "date_of_birth": "1984-03-09",
    "db_password": "tulip-lamp",
}
PRIVATE = ["Ann.Lee", "acme.io", "555 01", "1984", "tulip"]
TOOL = """export async function owner() {
  const [{ email }] = await listPets({});
  return shop("GET", `/people/${encodeURIComponent(email)}`);
}"""


def recording_of(body):
    request = RecordedRequest.of(Exchange("GET", "https://pets.test/", b"", status=200, body=body.encode()))
    return Recording.blank("a test", 0, {}).model_copy(
        update={"calls": [RecordedCall(tool="tool", requests=[request])]}
    )


@pytest.mark.parametrize(
    ("body", "value"),
    [
        ('{"note": "Write to <$>, please."}', "ann@acme.co.uk"),
        ('data: {"note": "To:\\n$"}\n\n', "ann+pets@acme.io"),
        ('{"next": "/people?q=$&page=2"}', "ann%40acme.io"),
        ('[{"name": "STRIPE_API_KEY", "value": "$"}]', "plain-words"),
        ('{"log": "cloning with $ now"}', "ghp_" + "a1" * 18),
        ("id,Phone Number\n7,$\n", "(555) 010-2345"),
        ("<a><ssn>$</ssn></a>", "078-05-1120"),
        ('{"address": {"line1": "$", "city": "Oslo"}}', "12 Storgata"),
    ],
)
def test_each_kind_is_masked(body, value):
    clear = recording_of(body.replace("$", value))

    hidden, _ = without_private(clear, (), "")

    assert value not in hidden.text() and "masked-1" in hidden.text()
    assert private_in(clear) and not private_in(hidden)
    assert without_private(hidden, (), "")[0] == hidden


def test_what_only_resembles_private_data_stays():
    data = {
        "clone": "git@github.com:acme/pets.git",
        "names": ["icon@2x.png", "left-pad@1.3.0", "@acme/pets", "ann@example.com"],
        "nextPageToken": "CiAKGjBpNDd2",
        "token_type": "bearer",
        "secret": True,
        "password": "is required",
        "phone": "iPhone 15",
        "adobe": "version 2024",
    }
    recording = recording_of(json.dumps(data))

    assert without_private(recording, (), "")[0] == recording


def open_registry(server, api):
    shop = open_shop(server, api, TOOL)
    api.route("GET", "/pets", json=[{"email": ANN["contact"]}])
    api.route("GET", "/people/{email}", json=ANN)
    return shop


def test_a_written_test_replays_without_them_and_the_release_counts_what_is_left(server, api, tmp_path):
    shop = open_registry(server, api)

    report = run(shop, city="assert.equal((await tools.owner()).city, 'Oslo')")

    assert evidence(report, "owner")["tested"], report
    assert shop.freeze()["private"] == {}
    bundle = gzip.decompress(server.http.get(f"{shop.path}/releases/live/bundle").content).decode("latin-1")
    assert "Oslo" in bundle and not [word for word in PRIVATE if word in bundle]

    shop.post("/unfreeze")
    tests = {
        "spelled": "assert.equal((await tools.owner()).contact, 'Ann.Lee@acme.io')",
        "hinted": "assert.match((await tools.owner()).mobilePhone, /^.47/)",
    }
    assert "`unmask`" in error_of(run(shop, **tests))["hint"]
    shop.configure(unmask=["phone"])
    assert shop.freeze()["private"] == {"email": 1, "phone": 1}
    assert "email (1), phone (1)" in server.http.get(f"/ui/w/{shop.id}/releases/2").text
    assert "email (1), phone (1)" in server.cli("release", "export", shop.id, "-o", tmp_path).stderr


def test_a_saved_test_has_none_and_can_still_be_recorded_again_and_checked_live(server, api):
    shop = open_registry(server, api)
    code = f"""
    export const first = async () => (await fetch("{api.url}/people/1")).json();
    export const byEmail = async ({{ email }}) =>
      (await (await fetch("{api.url}/people/" + encodeURIComponent(email))).json()).city;
    [await first(), await byEmail({{ email: "{ANN["contact"]}" }})]"""

    answer = shop.call("execute_code", code=code, save=True)

    assert (answer["result"], [note["code"] for note in answer["notes"]]) == ([ANN, "Oslo"], ["saved"] * 2)
    kept = "".join(
        path.read_text() for path in [*shop.folder.glob("*.js"), *shop.folder.glob("recordings/*")]
    )
    assert not [word for word in PRIVATE if word in kept]
    again = run(shop, {"rerecord": ["first()"]})
    assert (again["passed"], again["failed"]) == (2, 0), again
    api.route("GET", "/people/{email}", json={}, status=404)
    api.route("GET", "/people/1", json=ANN)
    live = shop.post("/test/live")
    assert (live["changes"], live["repeated"], live["unreachable"]) == ([], 1, False)
    assert "masked value" in live["unchecked"][0]


def test_a_saved_tool_that_needs_the_real_value_says_how_to_allow_it(server, api):
    shop = open_registry(server, api)
    code = f"""
    export const country = async () =>
      (await (await fetch("{api.url}/people/1")).json()).mobilePhone.match(/^.(\\d+) /)[1];
    await country()"""

    [note] = shop.call("execute_code", code=code, save=True)["notes"]

    assert note["code"] == "saved_untested" and "`unmask`" in note["message"]
