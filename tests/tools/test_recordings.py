import json
import shutil

import pytest

from tests.people.staff import Person
from tests.support.model import say
from tests.tools.petshop import LISTS, PETS, error_of, evidence, open_shop, run, suite_of

ADDS = "assert.equal((await tools.addPet({ name: 'Kit' })).name, 'Kit')"


@pytest.fixture
def shop(server, api):
    return open_shop(server, api)


def recording_of(workspace, report):
    return workspace.read(report["tests"][0]["recording"])


def test_the_first_run_records_and_later_ones_replay(server, shop, api):
    api.route("GET", "/pets", json=[{"name": "Rex", "echo": "s3cret-value-of-the-token"}])

    first, second = run(shop, lists=LISTS), run(shop)

    assert (first["passed"], first["failed"], second["passed"]) == (1, 0, 1)
    assert [report["tests"][0]["recorded"] for report in (first, second)] == [True, False]
    assert [request.headers["Authorization"] for request in api.requests] == [
        "Bearer s3cret-value-of-the-token"
    ]
    text = recording_of(shop, first)
    assert "s3cret" not in text
    assert json.loads(text)["calls"][0]["requests"][0]["response"]["data"][0]["name"] == "Rex"
    [use] = evidence(second, "listPets")["requests"]
    assert (use["spec"], use["operation"], use["write"]) == ("pets", "listPets", False)
    audit = server.http.get("/audit", params={"workspace": shop.id}).json()
    assert [(row["run"], row["tool"]) for row in audit] == [(first["run"], "listPets")]


def test_a_copy_with_no_settings_replays_with_the_recorded_clock_chance_variables_and_llm(server, api):
    tool = f"""export async function report() {{
      const query = {{ at: Date.now(), id: crypto.randomUUID(), in: Deno.env.get("NL_REGION") }};
      await fetch("{api.url}/pets?" + new URLSearchParams(query));
      return await llm("Name a pet");
    }}"""
    shop = open_shop(server, api, tool, secrets={"NL_REGION": "plain"})
    shop.model.script(say("Rex"))
    assert run(shop, reports="assert.equal(await tools.report(), 'Rex')")["passed"] == 1
    copy = server.workspace()
    shutil.copytree(shop.folder, copy.folder, dirs_exist_ok=True)
    (copy.folder / "tinsmith.toml").unlink()

    report = run(copy)

    assert evidence(report, "report")["tested"], report
    assert ([request.query["in"] for request in api.requests], len(shop.model.requests)) == (["north"], 1)


def test_recording_again_changes_only_what_the_api_changed(shop, api):
    api.route("GET", "/pets", json=PETS, headers={"X-Request-Id": "1", "X-Total-Count": "2"})
    before = recording_of(shop, run(shop, lists=LISTS))
    api.route("GET", "/pets", json=PETS, headers={"X-Request-Id": "2", "X-Total-Count": "2"})
    assert recording_of(shop, run(shop, {"rerecord": True})) == before
    api.route("GET", "/pets", json=[PETS[0], PETS[1] | {"name": "Tim"}], headers={"X-Total-Count": "2"})

    after = recording_of(shop, run(shop, {"rerecord": True}))

    changed = [line.strip() for line in after.splitlines() if line not in before and '"clock"' not in line]
    assert (changed, len(api.requests)) == (['"name": "Tim",'], 3)
    assert "x-total-count: 2" in after


def test_a_request_that_was_never_recorded_says_so_even_if_it_is_caught(shop, api):
    run(shop, lists=LISTS)

    error = error_of(run(shop, lists="await assert.rejects(tools.listPets({ kind: 'cat' }))"))

    assert (error["code"], len(api.requests)) == ("not_recorded", 1)
    assert "/pets?kind=cat" in error["message"]
    assert "rerecord" in error["hint"]


def test_a_failing_test_leaves_no_recording_and_spoils_none(shop, api):
    api.route("GET", "/pets", status=404, json={})
    error = error_of(run(shop, lists=LISTS))
    assert (error["message"], error["file"], error["line"]) == ("404 from the shop", "tools.js", 6)
    assert not (shop.folder / "recordings").exists()
    api.route("GET", "/pets", json=PETS)
    good = recording_of(shop, run(shop))
    api.route("GET", "/pets", json=[])

    report = run(shop, {"rerecord": ["lists"]})

    assert (report["failed"], recording_of(shop, report)) == (1, good)


def test_a_recording_as_an_editor_saves_it_replays_and_a_broken_one_can_be_replaced(shop):
    path = run(shop, lists=LISTS)["tests"][0]["recording"]
    shop.write({path: "\ufeff" + shop.read(path).replace("\n", "\r\n")})
    assert run(shop)["passed"] == 1
    shop.write({path: "<<<<<<< HEAD", "recordings/of-a-test-that-is-gone.json": "{}"})

    assert error_of(run(shop))["code"] == "bad_recording"
    assert run(shop, {"rerecord": True})["passed"] == 1
    assert [f"recordings/{file.name}" for file in (shop.folder / "recordings").iterdir()] == [path]


def test_text_and_bytes_replay_exactly(server, api):
    tool = f"export const raw = async ({{ path }}) => [...await (await fetch('{api.url}' + path)).bytes()];"
    shop = open_shop(server, api, tool)
    api.route("GET", "/image", body=b"\xff\x00").route("GET", "/spaced", body=b"[ 1 ]")
    test = """assert.deepEqual(await tools.raw({ path: "/image" }), [255, 0]);
      assert.equal((await tools.raw({ path: "/spaced" })).length, 5)"""

    assert run(shop, raw=test)["passed"] == 1


def test_a_write_is_rehearsed_even_where_it_is_granted(shop, api):
    shop.configure(allow=[f"* {api.host}"])

    report = run(shop, adds=ADDS)

    assert (report["passed"], api.writes) == (1, [])
    assert [write["rehearsed"] for write in report["tests"][0]["writes"]] == [True]
    assert evidence(report, "addPet")["writes"] == [f"POST {api.host}/pets"]
    assert "was rehearsed" in error_of(run(shop, id="assert.equal((await tools.addPet({})).id, 77)"))["hint"]


@pytest.mark.parametrize("directly", [True, False])
def test_a_real_call_becomes_the_recording_though_the_api_has_moved_on(server, api, directly):
    tool = """export async function adopt({ name }) {
      if ((await listPets({})).some((pet) => pet.name === name)) throw new Error("It is there already");
      return addPet({ name, key: crypto.randomUUID(), at: Date.now() });
    }"""
    shop = open_shop(server, api, tool)
    asked = shop.call("adopt", name="Kit") if directly else shop.execute("await adopt({ name: 'Kit' })")
    real = server.decide(asked["approval"])
    api.route("GET", "/pets", json=[*PETS, {"name": "Kit"}])

    report = run(shop, adopts="assert.equal((await tools.adopt({ name: 'Kit' })).id, 77)")

    assert evidence(report, "adopt")["tested"], report
    assert ([write["rehearsed"] for write in report["tests"][0]["writes"]], len(api.writes)) == ([False], 1)
    assert json.loads(recording_of(shop, report))["calls"][0]["origin"]["run"] == real["id"]


def test_a_write_that_only_the_real_call_made_is_named_until_a_test_makes_it(server, api):
    tool = """export async function ensure({ name }) {
      return (await listPets({})).some((pet) => pet.name === name) ? "kept" : (await addPet({ name })).id;
    }"""
    shop, rule = open_shop(server, api, tool), f"POST {api.host}/pets"
    server.decide(shop.call("ensure", name="Kit")["approval"])
    api.route("GET", "/pets", json=[*PETS, {"name": "Kit"}])
    keeps = "assert.equal(await tools.ensure({ name: 'Kit' }), 'kept')"

    assert run(shop, keeps=keeps)["untested_writes"] == [rule]
    assert [rule in note["message"] for note in shop.execute("await tinsmith.test()")["notes"]] == [True]
    assert shop.freeze()["untested_writes"] == [rule]
    shop.post("/unfreeze")
    assert run(shop, keeps=keeps, adds=keeps.replace("'kept'", "77"))["untested_writes"] == []
    assert (shop.freeze()["untested_writes"], len(api.writes)) == ([], 1)


def test_a_real_call_that_failed_is_not_taken(server, shop, api):
    api.route("POST", "/pets", status=422, json={})
    server.decide(shop.call("addPet", name="Kit")["approval"])

    assert [write["rehearsed"] for write in run(shop, adds=ADDS)["tests"][0]["writes"]] == [True]


def test_a_person_may_have_writes_sent_and_each_is_sent_once(server, shop, api):
    waiting = run(shop, {"send_writes": True}, first=ADDS, second=ADDS.replace("})", ", age: 2 })", 1))
    assert api.writes == []

    report = server.decide(server.decide(waiting["approval"])["approval"])["output"]

    assert [write.json for write in api.writes] == [{"name": "Kit"}, {"name": "Kit", "age": 2}]
    for each in (report, run(shop, {"rerecord": True})):
        assert [(test["ok"], test["writes"][0]["rehearsed"]) for test in each["tests"]] == [(True, False)] * 2
    assert len(api.writes) == 2


def test_another_persons_write_is_named_by_its_template_and_never_by_its_url(server, api):
    shop = open_shop(server, api, "export const remove = ({ id }) => shop('DELETE', `/pets/${id}`);")
    api.route("DELETE", "/pets/{id}", json={})
    run(shop, lists=LISTS)
    shop.freeze()
    server.decide(Person(server, shop).post("/tools/remove", {"id": "private"}).json()["approval"])
    shop.post("/unfreeze")

    assert run(shop)["untested_writes"] == [f"DELETE {api.host}/pets/*"]
    (shop.folder / "pets.json").unlink()
    assert run(shop)["untested_writes"] == []


@pytest.mark.parametrize(
    ("body", "error"),
    [
        (json.dumps(json.dumps({"email": "ada@example.com"})), None),
        (json.dumps({"lines": '{"id": 1}\n{"email": "ada@example.com"}'}), None),
        ('id,details\n1,"{""email"": ""ada@example.com""}"\n', "cannot_mask"),
    ],
)
def test_a_masked_field_in_json_that_is_quoted_is_not_kept(server, api, body, error):
    tool = f"export const read = async () => (await fetch('{api.url}/export')).text();"
    shop = open_shop(server, api, tool, mask=["email"])
    api.route("GET", "/export", body=body.encode())

    [test] = run(shop, reads="assert.ok(await tools.read())")["tests"]

    assert (test["error"] and test["error"]["code"]) == error
    assert not [file for file in shop.folder.glob("recordings/*") if "ada@" in file.read_text()]


def test_masked_fields_are_nowhere_in_the_recording(server, api):
    tool = """export async function ownerCity() {
      const [{ owner }] = await listPets({});
      return { ...await shop("GET", `/people/${encodeURIComponent(owner.Email)}`), email: owner.Email };
    }"""
    shop = open_shop(server, api, tool, mask=["email", "salary"])
    api.route("GET", "/pets", json=[{"owner": {"Email": "ann@example.com", "salary": 98765}}])
    person = {"city": "Oslo", "bio": "Write to ann@example.com", "salary": 98765, "half": "\ud83d"}
    api.route("GET", "/people/{email}", json=person)

    report = run(shop, city="assert.equal((await tools.ownerCity()).city, 'Oslo')")

    assert evidence(report, "ownerCity")["tested"], report
    assert not any(word in recording_of(shop, report) for word in ("ann@", "ann%40", "98765"))
    error = error_of(run(shop, email="assert.match((await tools.ownerCity()).email, /^ann/)"))
    assert (error["code"], error["hint"]) == (
        "not_replayable",
        "Recordings mask email, salary. Assert on other fields.",
    )


def test_masked_fields_that_the_code_sends_are_not_kept_and_still_replay(server, api):
    tool = f"""export async function invite({{ name }}) {{
      const fields = {{ "user[email]": `${{name}}@example.com`, salary: 9876.5, city: "Oslo" }};
      const form = new FormData();
      Object.entries(fields).forEach((field) => form.append(...field));
      for (const body of [form, new URLSearchParams(fields), JSON.stringify(fields, null, 2)]) {{
        await fetch("{api.url}/pets", {{ method: "POST", body }});
      }}
      const table = await (await fetch("{api.url}/people?" + new URLSearchParams(fields))).text();
      const [email, city] = table.split("\\n")[1].split(",");
      return city + await (await fetch(`{api.url}/person?email=${{email}}`)).text();
    }}"""
    shop = open_shop(server, api, tool, mask=["email", "salary"])
    api.route("GET", "/people", body=b"Email,city\nbob@example.com,Bergen\n")
    api.route("GET", "/person", body=b'<person salary="5432.1"><pet>Rex</pet></person>')

    first = run(shop, invites="assert.match(await tools.invite({ name: 'ann' }), /^Bergen.*<pet>Rex/)")

    assert evidence(first, "invite")["tested"], first
    text = recording_of(shop, first)
    assert [word for word in ("example.com", "9876.5", "5432.1", "Oslo") if word in text] == ["Oslo"]
    assert [request.query.get("email") for request in api.requests] == [None, "bob@example.com"]
    assert (run(shop)["tests"][0]["recorded"], shop.freeze()["untested"]) == (False, ["listPets", "addPet"])


def test_a_body_that_cannot_be_masked_is_neither_recorded_nor_released(server, api):
    shop = open_shop(server, api, f"export const raw = async () => (await fetch('{api.url}/me')).text();")
    api.route("GET", "/me", body=b"city: Oslo\nemail: ann@example.com\n")
    path = run(shop, raw="assert.match(await tools.raw(), /Oslo/)")["tests"][0]["recording"]
    shop.configure(mask=["email"])

    assert error_of(run(shop))["code"] == "cannot_mask"
    assert server.http.post(f"{shop.path}/freeze").json()["error"]["code"] == "cannot_mask"
    (shop.folder / path).unlink()
    assert "/me cannot be kept: a body has `email`" in error_of(run(shop))["message"]
    assert not (shop.folder / path).exists()


def test_a_field_masked_later_is_taken_out_of_the_recordings_that_exist(shop, api):
    assert "dog" in recording_of(shop, run(shop, lists=LISTS))
    shop.configure(mask=["kind"])

    masked, again = run(shop), run(shop)

    assert "dog" not in recording_of(shop, masked)
    assert (again["passed"], again["tests"][0]["recorded"], len(api.requests)) == (1, False, 1)


def test_tests_see_the_files_of_a_release_and_change_none(server, api):
    tool = """export async function save() {
      await Deno.writeTextFile("data/out.txt", "x");
      return { bytes: 1 };
    }
    export const peek = () => Deno.readTextFile("tools.test.js");"""
    shop = open_shop(server, api, tool)
    shop.write({"data/kept.txt": "mine", "evals/one/check.js": "the check"})
    before = shop.read("tools.js")

    report = run(
        shop,
        saves="assert.equal((await tools.save()).bytes, (await Deno.readTextFile('data/out.txt')).length)",
        overwrites=f"await Deno.writeTextFile('tools.js', ''); {LISTS}",
        no_data="await assert.rejects(Deno.readTextFile('data/kept.txt'), Deno.errors.NotFound)",
        no_checks="await assert.rejects(Deno.readTextFile('evals/one/check.js'), /operator/)",
        no_peeking="await assert.rejects(tools.peek(), /operator/)",
    )

    assert (report["failed"], evidence(report, "save")["tested"]) == (0, True), report
    assert (shop.read("tools.js"), [file.name for file in (shop.folder / "data").iterdir()]) == (
        before,
        ["kept.txt"],
    )


def test_a_cache_in_the_tools_process_does_not_leave_a_recording_short(server, api):
    shop = open_shop(server, api, "export const cached = async () => globalThis.pets ??= await listPets({});")
    test = "assert.equal((await tools.cached()).length, 2)"
    run(shop, first=test, second=test)

    assert run(shop, second=test)["passed"] == 1


def test_code_runs_the_tests_and_cannot_have_writes_sent(shop, api):
    shop.write({"tools.test.js": suite_of(adds=ADDS, fails="console.log('here'); assert.equal(1, 2)")})

    report = shop.value("await tinsmith.test()")

    assert (report["passed"], report["failed"]) == (1, 1)
    failure, success = report["tests"]
    assert (failure["error"]["file"], failure["error"]["line"], failure["logs"]) == (
        "tools.test.js",
        4,
        ["here"],
    )
    assert success["writes"] == [f"POST {api.host}/pets (rehearsed, not sent)"]
    assert {"name": "addPet", "tested": True} in report["tools"]
    assert shop.execute("await tinsmith.test({ send_writes: true })")["error"]["code"] == "bad_arguments"
    assert shop.execute("await tinsmith.test({ rerecord: 'add' })")["error"]["hint"] == "Did you mean adds?"


def test_a_frozen_workspace_only_replays(server, shop):
    run(shop, lists=LISTS)
    shop.freeze()

    assert evidence(run(shop), "listPets")["tested"]
    assert server.http.post(f"{shop.path}/test", json={"rerecord": True}).status_code == 409
    assert shop.execute("await tinsmith.test()")["error"]["code"] == "no_tests"


@pytest.mark.parametrize(
    ("source", "code"),
    [
        ("Deno.test('a', () => {", "syntax_error"),
        ("Deno.test('a', () => {}); Deno.test('a', () => {});", "duplicate_test"),
        ("Deno.exit(0)", "bad_tests"),
    ],
)
def test_a_test_file_that_cannot_be_listed_is_a_failure(shop, source, code):
    shop.write({"tools.test.js": source})

    assert error_of(run(shop))["code"] == code


def test_the_command_reports_and_fails_when_a_test_does(server, shop):
    shop.write({"tools.test.js": suite_of(adds=ADDS, fails="await listPets({})")})

    done = server.cli("test", shop.id)

    assert done.returncode == 1
    assert "ok      adds (recorded)\n          rehearsed, not sent: POST" in done.stdout
    assert "1 passed, 1 failed; 1 of 2 tools tested." in done.stdout
    assert 'import { listPets } from "./tools.js"' in done.stdout
