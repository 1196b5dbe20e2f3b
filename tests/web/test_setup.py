"""Whatever the setup and packages pages add, they also change and remove."""

import re
import tomllib

import pytest
from playwright.sync_api import expect

from tests.people.staff import Person
from tests.releases import tracker
from tests.support.api import MockApi
from tests.support.registry import Registry
from tests.support.server import Server

HMAC = {
    "scheme": "hmac",
    "message": "{timestamp}\n{path}",
    "headers": {"X-Signature": "{signature}"},
    "key_encoding": "hex",
}


def settings_of(workspace):
    return tomllib.loads(workspace.read("tinsmith.toml"))


def version_in(server, page, action):
    """That of the form whose address ends in `action`."""
    form = server.http.get(page).text.partition(f'/{action}" aria-label')[2]
    return re.search(r'name="version" value="(\w+)"', form)[1]


def gone(tab, button):
    tab.press(button)
    expect(tab.page.get_by_role("button", name=button, exact=True)).to_have_count(0)


def test_a_spec_a_secret_and_a_host_are_removed(tab, server, api):
    workspace = tracker.workspace_for(server, api, "titles")
    workspace.configure(apis={"tracker": {"secret": "NL_TOKEN", "base_url": api.url}})
    workspace.write({"tinsmith.toml": "# Mine\n" + workspace.read("tinsmith.toml")})
    workspace.freeze()
    ann = Person(server, workspace)
    ann.store("a-value-of-anns-own")
    workspace.post("/unfreeze")
    tab.page.goto(f"/ui/w/{workspace.id}/setup")

    for name in ("NL_TOKEN", api.host, "tracker"):
        gone(tab, f"Remove {name}")

    assert settings_of(workspace) == {"model": workspace.model.name, "allow": []}
    assert workspace.read("tinsmith.toml").startswith("# Mine")
    assert workspace.get("/specs") == []
    assert server.http.delete("/secrets", params={"caller": ann.name}).json() == {"removed": 0}
    assert workspace.execute(f"await fetch('{api.url}/issues')")["error"]["code"] == "host_not_allowed"
    kept = [change for change in workspace.get("/history") if change["path"] == "tracker.json"][-1]
    workspace.post(f"/history/{kept['number']}/restore")
    assert [spec["name"] for spec in workspace.get("/specs")] == ["tracker"]


def test_a_page_that_is_out_of_date_removes_only_what_was_pressed(tab, server):
    workspace = server.workspace(allow=["a.test", "b.test"])
    tab.page.goto(f"/ui/w/{workspace.id}/setup")
    workspace.configure(allow=["c.test", "a.test", "b.test"])

    gone(tab, "Remove a.test")

    assert settings_of(workspace)["allow"] == ["c.test", "b.test"]


def test_a_host_is_mapped_and_unmapped_and_a_base_url_is_changed(tab, server, api):
    workspace = tracker.workspace_for(server, api)
    read = f"(await (await fetch('{api.url}/issues')).json())[0].title"
    with MockApi() as other:
        tracker.serve(other, {"title": "Elsewhere"})
        workspace.configure(allow=[api.host, other.host])
        tab.page.goto(f"/ui/w/{workspace.id}/setup")
        tab.page.get_by_text("Send one host's requests to another").click()
        tab.page.get_by_label("Requests for").fill(api.host)
        tab.page.get_by_label("Go to", exact=True).fill("not a host")
        tab.press("Add mapping")
        tab.was_refused(422)
        assert "hosts" not in settings_of(workspace)
        tab.page.get_by_label("Go to", exact=True).fill(other.url)
        tab.press("Add mapping")
        tab.sees(f"{api.host} goes to")
        assert workspace.value(read) == "Elsewhere"

        gone(tab, f"Remove the mapping of {api.host}")
        assert workspace.value(read) == "Leak"

        tab.page.locator("#url-tracker summary").click()
        tab.page.get_by_label("Base URL of tracker", exact=True).fill(other.url)
        tab.press("Save the base URL of tracker")
        tab.sees(other.host, within="#url-tracker summary")
        assert workspace.value("(await api.tracker.listIssues())[0].title") == "Elsewhere"


def test_a_secrets_scheme_is_changed_and_what_the_form_does_not_show_is_kept(tab, server, api):
    workspace = server.workspace(allow=[api.host], secrets={"NL_TOKEN": {"hosts": [api.host], "sign": HMAC}})
    tab.page.goto(f"/ui/w/{workspace.id}/setup")
    fold = tab.page.locator("#secret-NL_TOKEN")
    fold.locator("summary").click()

    def saved():
        with tab.page.expect_response("**/setup"):
            tab.press("Save NL_TOKEN")
        expect(fold.locator("[aria-busy]")).to_have_count(0)
        return settings_of(workspace)["secrets"]["NL_TOKEN"]

    fold.get_by_label("Hash").select_option("sha512")
    assert saved()["sign"] == HMAC | {"hash": "sha512", "encoding": "hex"}

    fold.get_by_label("AWS Signature").check()
    fold.get_by_label("Region").fill("eu-west-1")
    tab.press("Save NL_TOKEN")
    expect(fold.get_by_role("alert")).to_contain_text("service")
    tab.was_refused(422)
    fold.get_by_label("Service", exact=True).fill("s3")
    assert saved()["sign"] == {"scheme": "aws", "region": "eu-west-1", "service": "s3"}

    fold.get_by_label("A token or a password").check()
    fold.get_by_label("Header", exact=True).fill("X-Api-Key")
    assert saved() == {"hosts": [api.host], "header": "X-Api-Key"}
    workspace.value(
        f"await fetch('{api.url}', {{ headers: {{ 'x-api-key': Deno.env.get('NL_TOKEN') }} }}); 0"
    )
    assert api.requests[0].headers["x-api-key"] == server.variables["NL_TOKEN"]


@pytest.mark.parametrize(
    ("scheme", "answers"),
    [
        ("token", {"body.request": "POST /login", "body.field": "password"}),
        (
            "oauth",
            {"oauth.flow": "authorization_code", "oauth.client_id": "me", "oauth.scopes": "read write"},
        ),
        ("github_app", {"sign.app_id": "12", "sign.installation_id": "34"}),
        ("google", {"sign.subject": "ann@a.test"}),
    ],
)
def test_the_form_shows_each_scheme_as_it_was_saved(server, scheme, answers):
    workspace = server.workspace(allow=["a.test"], secrets={"NL_OTHER": ["a.test"]})
    here = f"/ui/w/{workspace.id}"

    form = {"scheme": scheme, "hosts": "a.test", "version": version_in(server, f"{here}/setup", "NL_OTHER")}

    answer = server.http.put(f"{here}/bindings/NL_OTHER", json=form | answers)

    assert answer.status_code == 204, answer.text
    page = server.http.get(f"{here}/setup").text
    assert f'value="{scheme}" checked' in page
    assert all(
        f'name="{name}" value="{text}"' in page or f"selected>{text}" in page
        for name, text in answers.items()
    )


@pytest.mark.parametrize(
    "written",
    [
        '[secrets]\n# One\nNL_OTHER = [ # Two\n  "a.test", # Three\n] # Four\n',
        '# One\n[secrets.NL_OTHER] # Two\nhosts = ["a.test"] # Three\n# Four\nquery = "key"\n',
        '# One\n[secrets] # Two\n# Three\nNL_OTHER = { query = "key", hosts = ["a.test"] } # Four\n',
    ],
)
def test_saving_a_secret_keeps_its_comments(server, written):
    workspace = server.workspace({"tinsmith.toml": f'allow = ["a.test", "b.test"]\n{written}'})
    here = f"/ui/w/{workspace.id}"
    version = version_in(server, f"{here}/setup", "NL_OTHER")

    form = {"scheme": "token", "hosts": "a.test b.test", "header": "X-Key", "version": version}
    server.http.put(f"{here}/bindings/NL_OTHER", json=form).raise_for_status()

    assert settings_of(workspace)["secrets"]["NL_OTHER"] == {"hosts": ["a.test", "b.test"], "header": "X-Key"}
    assert re.findall(r"# (\w+)", workspace.read("tinsmith.toml")) == ["One", "Two", "Three", "Four"]


def test_no_form_overwrites_what_a_second_admin_has_saved(tab, server, api):
    workspace = tracker.workspace_for(server, api)
    workspace.configure(hosts={"a.test": {"send_to": "https://b.test"}})
    tab.page.goto(f"/ui/w/{workspace.id}/setup")
    tab.unfold()
    workspace.configure(
        model="openai/theirs",
        hosts={"a.test": {"send_to": "https://c.test"}},
        apis={"tracker": {"base_url": "https://c.test"}},
        secrets={"NL_TOKEN": {"hosts": [api.host], "header": "X-Theirs"}},
    )
    theirs = workspace.read("tinsmith.toml")

    for button in (
        "Save model",
        "Save the mapping of a.test",
        "Save the base URL of tracker",
        "Save NL_TOKEN",
    ):
        tab.press(button)
        tab.was_refused(412)
    assert workspace.read("tinsmith.toml") == theirs

    ann = Person(server, workspace)
    tab.page.goto(f"/ui/tokens?edit={ann.token_id}")
    version = tab.page.locator("[name=version]").input_value()
    narrowed = {"workspaces": [workspace.id], "per_minute": 1, "version": version}
    server.http.post(f"/ui/tokens/{ann.token_id}", json=narrowed).raise_for_status()
    tab.press("Save")
    tab.sees("this token changed after you opened this page")
    tab.was_refused(412)
    assert ann.http.get("/me").json()["per_minute"] == 1


def test_the_model_is_chosen(tab, workspace):
    tab.page.goto(f"/ui/w/{workspace.id}/setup")

    tab.page.get_by_label("This workspace's model").fill("openai/first, openai/second")
    tab.press("Save model")

    tab.sees("openai/first, then openai/second")


def test_a_package_is_added_and_removed_and_an_approver_is_not_offered_it(tmp_path, models, open_tab):
    with Registry() as registry, Server(tmp_path / "home", models, **registry.variables) as server:
        registry.publish("shout", "1.0.0", {"index.js": "exports.shout = (text) => text.toUpperCase();"})
        workspace, code = server.workspace(), 'import { shout } from "npm:shout"; shout("a")'
        tab = open_tab(server).log_in(path=f"/ui/w/{workspace.id}/packages")

        tab.page.get_by_label("Package, as code").fill("npm:shout")
        tab.press("Add package")
        tab.sees("npm:shout@1.0.0 MIT")
        assert (workspace.value(code), tab.barriers()) == ("A", [])
        gone(tab, "Remove npm:shout")

        assert workspace.execute(code)["approval"]["kind"] == "package"
        inbox = open_tab(server).log_in(Person(server, role="approver").token, "/ui/inbox")
        inbox.sees("Only an admin can allow this")
        expect(inbox.page.locator(".approval button")).to_have_text(["Deny"])
        for each in (tab, inbox):
            each.page.close()
