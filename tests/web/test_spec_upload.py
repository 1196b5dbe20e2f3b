"""Dropping specs on the Setup page."""

import json

from tests.openapi.test_adding import counts, described


def test_another_api_is_added_and_a_new_version_replaces_after_a_question(tab, workspace):
    asked = []
    tab.page.on("dialog", lambda dialog: asked.append(dialog.message))
    drops = [
        ("openapi.json", described("Shop", "/orders"), "Shop"),
        ("openapi.json", described("Mail", "/letters"), "Mail"),
        ("openapi (1).json", described("Shop", "/orders", "/carts"), "2 operations"),
    ]
    for name, spec, shown in drops:
        tab.page.goto(f"/ui/w/{workspace.id}/setup")
        file = {"name": name, "mimeType": "application/json", "buffer": json.dumps(spec).encode()}
        tab.page.locator("#upload input").set_input_files(file)
        tab.sees(shown)

    assert counts(workspace) == {"mail": 1, "shop": 2}
    assert len(asked) == 1 and "Replace it with openapi (1).json?" in asked[0]
    tab.refusals.remove(409)


def test_commands_are_pasted_and_a_url_is_added_and_updated(tab, workspace, api):
    api.route("GET", "/openapi.json", json=described("Shop", "/orders"))
    tab.page.goto(f"/ui/w/{workspace.id}/setup")
    tab.page.get_by_label("The URL of an API").fill(f"http://{api.host}")
    tab.page.get_by_role("button", name="Add by URL").click()
    tab.sees("1 operation")

    api.route("GET", "/openapi.json", json=described("Shop", "/orders", "/carts"))
    tab.page.get_by_role("button", name="Update shop").click()
    tab.sees("The operation was added.")

    tab.page.get_by_text("The API has no spec").click()
    tab.page.get_by_label("Paste curl commands").fill("curl https://mail.test/letters/1\ncurl $OTHER/in")
    tab.page.get_by_label("A name for the API").fill("mail")
    tab.page.get_by_role("button", name="Add the commands").click()
    tab.sees("1 warning")
    assert counts(workspace) == {"mail": 2, "shop": 2}
