"""A hint on a page is a button, and never a command to type elsewhere."""

import ast
import re
from pathlib import Path

from markupsafe import Markup

import tinsmith
from tests.people.staff import Person
from tests.releases import tracker
from tinsmith.web.templating import templates

SOURCE = Path(tinsmith.__file__).parent
COMMAND = re.compile(r"`tinsmith \w| --\w|GET /(runs|approvals)")
SETTING = re.compile(r"tinsmith\.toml|limits\.\w|under \[")
NEVER_ON_A_PAGE = ("cli/", "demo/", "api/", "server.py", "config.py", "service/doctor", "service/maintenance")
NOTHING_TO_PRESS = {"not_found", "bad_request", "bad_settings", "bad_mapping", "secret_too_short"}
"""Codes of many errors. A form's own fields, or the error page's buttons, put these right."""


def sentences_in(node):
    """Each text in some source code that ends as a sentence does, with X for what is filled in."""
    if isinstance(node, ast.JoinedStr):
        text = "".join(getattr(part, "s", "X") for part in node.values)
    elif isinstance(node, ast.Constant):
        text = str(node.value)
    else:
        is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        return (
            [] if is_docstring else [t for child in ast.iter_child_nodes(node) for t in sentences_in(child)]
        )
    return [text] if text.endswith(".") else []


def modules():
    paths = [
        path for path in SOURCE.rglob("*.py") if not str(path.relative_to(SOURCE)).startswith(NEVER_ON_A_PAGE)
    ]
    return [ast.parse(path.read_text().replace("{SETTINGS_FILE}", "tinsmith.toml")) for path in paths]


def shown(code, hint):
    return str(
        templates.get_template("parts.html").module.advice(
            {"code": code, "hint": hint, "message": ""}, "w", True
        )
    )


def test_no_hint_in_the_source_reaches_a_page_as_a_command_or_as_a_setting_with_no_button():
    trees = modules()
    hints = {text for tree in trees for text in sentences_in(tree)}
    commands, settings = [*filter(COMMAND.search, hints)], [*filter(SETTING.search, hints)]
    assert min(len(commands), len(settings)) > 15

    assert [
        hint for hint in commands if re.search(r"tinsmith \w|--\w|GET /", Markup(shown("", hint)).striptags())
    ] == []
    assert [
        hint for hint in settings if hint not in commands and "Edit the settings" not in shown("", hint)
    ] == []

    # Leaving a command out must not leave the reader with nothing.
    unhelped = []
    for function in (
        n for tree in trees for n in ast.walk(tree) if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef)
    ):
        codes = set(re.findall(r"\b[A-Z]\w+\('([a-z_]+)', ", ast.unparse(function)))
        for hint in filter(COMMAND.search, sentences_in(function)):
            if (
                codes
                and not codes & NOTHING_TO_PRESS
                and not any(shown(code, hint).strip() for code in codes)
            ):
                unhelped.append((codes, hint))
    assert unhelped == []


def test_a_forms_refusal_gets_the_same_advice(tab, server, api):
    workspace = tracker.workspace_for(server, api)
    tab.page.goto(f"/ui/w/{workspace.id}/setup")
    empty = b'{"openapi": "3.0.0", "info": {"title": "Empty", "version": "1"}, "paths": {}}'

    tab.page.locator("#upload input").set_input_files(
        {"name": "a.json", "mimeType": "text/plain", "buffer": empty}
    )
    tab.sees("add all of it as a zip", within="#upload")
    assert "tinsmith" not in tab.page.locator("#upload").inner_text()
    workspace.configure(model="openai/theirs")
    tab.press("Save model")
    tab.follow("Reload the page")
    tab.sees("openai/theirs", within="#model")
    tab.was_refused(422, 412)


def test_only_an_admin_is_offered_the_settings(server):
    error = {"code": "steps", "message": "It stopped.", "hint": "Raise limits.steps in tinsmith.toml."}
    asked = [http.post("/ui/advice?ref=shop", json=error).text for http in (server.http, Person(server).http)]

    assert ["/ui/w/shop/files/tinsmith.toml?edit=1" in answer for answer in asked] == [True, False]
