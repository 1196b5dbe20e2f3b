"""Two users of a real Gitea share one frozen tool."""

import re
import sqlite3
from contextlib import closing

import httpx
import pytest

from tests.people.providers import come_back, form_in, oauth_spec
from tests.people.staff import Person, released
from tests.support.gitea import Gitea
from tests.support.server import eventually

USERS = ("ann", "bob")
TOOLS = """
export async function myRepositories() {
  const headers = { Authorization: `Bearer ${Deno.env.get("NL_TOKEN")}` };
  const response = await fetch("GITEA/api/v1/user/repos", { headers });
  if (!response.ok) throw new Error(`Gitea answered ${response.status}`);
  return (await response.json()).map((repository) => repository.full_name);
}
myRepositories.description = "List my repositories.";
myRepositories.parameters = { type: "object", properties: {} };
"""


@pytest.fixture(scope="module")
def gitea():
    with Gitea() as gitea:
        gitea.tokens = {user: gitea.user(user) for user in USERS}
        for token in gitea.tokens.values():
            gitea.api(token).post("/user/repos", json={"name": "diary", "private": True}).raise_for_status()
        yield gitea


def people_of(server, gitea, files=None, **secret):
    files = {"tools.js": TOOLS.replace("GITEA", gitea.url), **(files or {})}
    release = released(
        server, files, allow=[gitea.host], secrets={"NL_TOKEN": {"hosts": [gitea.host], **secret}}
    )
    return {user: Person(server, release) for user in USERS}


def repositories(person):
    answer = person.post("/tools/myRepositories").json()
    return answer["result"] if answer["ok"] else answer["error"]["code"]


def browser_of(gitea, user):
    browser = httpx.Client(base_url=gitea.url, trust_env=False, verify=False, timeout=60)
    form = form_in(browser.get("/user/login"))
    browser.post("/user/login", data={**form, "user_name": user, "password": gitea.password})
    return browser


def consent(browser, link):
    form = form_in(browser.get(link).raise_for_status())
    back = browser.post("/login/oauth/grant", data={**form, "granted": "true"}).headers["Location"]
    return dict(httpx.URL(back).params)


def test_with_their_own_tokens(server, gitea):
    people = people_of(server, gitea, per_caller=True)
    for user, person in people.items():
        person.store(gitea.tokens[user]).raise_for_status()

    assert [repositories(person) for person in people.values()] == [["ann/diary"], ["bob/diary"]]


def test_signed_in_with_oauth(server, gitea):
    application = {"name": "Tinsmith", "redirect_uris": [f"{server.url}/oauth/callback"]}
    client = gitea.api(gitea.admin_token).post("/user/applications/oauth2", json=application).json()
    flow = {
        "authorizationUrl": "/login/oauth/authorize",
        "tokenUrl": "/login/oauth/access_token",
        "scopes": {},
    }
    spec = oauth_spec(f"{gitea.url}/api/v1", {"authorizationCode": flow})
    oauth = {"flow": "authorization_code", "client_id": client["client_id"]}
    people = people_of(server, gitea, {"gitea.json": spec}, oauth=oauth)
    ann, bob = people.values()
    assert repositories(ann) == "sign_in_required"

    for user, person in people.items():
        come_back(server, consent(browser_of(gitea, user), person.sign_in_link())).raise_for_status()
    assert [repositories(ann), repositories(bob)] == [["ann/diary"], ["bob/diary"]]

    def change(statement):
        with (
            closing(sqlite3.connect(server.home / ".tinsmith/tinsmith.db", timeout=60)) as database,
            database,
        ):
            return database.execute(f"{statement} WHERE caller = ?", [ann.name]).fetchone()

    # Gitea's tokens last an hour, so that hour is taken off the stored one.
    change("UPDATE secrets SET expires = expires - 3600")
    before = change("SELECT expires FROM secrets")
    eventually(lambda: repositories(ann) == ["ann/diary"] and change("SELECT expires FROM secrets") > before)

    browser = browser_of(gitea, "ann")
    page = browser.get("/user/settings/applications")
    browser.post(re.search(r'"(/user/[^"]+/revoke/\d+)"', page.text)[1], data=form_in(page))
    repositories(ann)  # which learns of it from a 401
    assert (repositories(ann), ann.state()) == ("sign_in_again", "sign_in_again")
    assert repositories(bob) == ["bob/diary"]
