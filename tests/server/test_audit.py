import time

import pytest

from tests.people.staff import Person
from tests.support.api import MockApi


@pytest.fixture(scope="module")
def audited(server):
    """Record 123 is read, changed, and kept from a DELETE. Other records are changed too."""
    with MockApi() as api:
        api.route("*", "/records/{id}", json={})
        workspace = server.workspace(allow=[api.host, f"PUT {api.host}/records/*"])
        grace = Person(server, workspace, "approver")

        def send(method, record, decision=None, url=api.url):
            answer = workspace.execute(f"await fetch('{url}/records/{record}', {{ method: '{method}' }})")
            if decision:
                path = f"/approvals/{answer['approval']['id']}"
                grace.http.post(path, json={"decision": decision}).raise_for_status()
                server.settled(answer["approval"]["run"])

        send("GET", 123)
        send("PATCH", 123, "always")
        send("DELETE", 123, "deny")
        send("PUT", "Ada Lovelace")
        send("PUT", "1_3")
        workspace.configure(allow=[])
        send("GET", 9)
        send("POST", 9)
        yield workspace, grace


def search(workspace, **query):
    rows = workspace.server.http.get("/audit", params={"workspace": workspace.id, **query}).raise_for_status()
    return [(row["method"], row["decision"], row["decided_by"], row["answer"]) for row in rows.json()]


def test_one_search_says_who_changed_a_record(audited):
    workspace, grace = audited
    assert search(workspace, q="records/123", writes=True) == [
        ("DELETE", "denied", grace.name, "deny"),
        ("DELETE", "asked", None, None),
        ("PATCH", "approved", grace.name, "always"),
        ("PATCH", "asked", None, None),
    ]
    assert len(search(workspace, q="records/123")) == 5
    assert len(search(workspace, decided_by=grace.name)) == 2


def test_a_granted_write_names_its_rule(server, audited):
    workspace, _ = audited
    rows = server.http.get("/audit", params={"workspace": workspace.id}).json()
    named = {(row["decision"], row["rule"]) for row in rows if row["rule"] or row["decision"] == "granted"}
    assert named == {("granted", f"PUT {rows[0]['host']}/records/*")}


def test_the_text_of_a_search_is_taken_as_typed(audited):
    workspace, _ = audited
    for text in ("ada lovelace", "/1_3"):
        assert search(workspace, q=text) == [("PUT", "granted", None, None)]
    assert search(workspace, q="rec%123") == []
    assert search(workspace, q="records/9", writes=True) == [("POST", "refused", None, None)]


def test_the_audit_is_searched_by_caller_and_by_date(server, audited):
    workspace, grace = audited
    rows = server.http.get("/audit", params={"workspace": workspace.id}).json()
    first, last = (time.strftime("%Y-%m-%d", time.gmtime(row["time"])) for row in (rows[-1], rows[0]))

    assert len(search(workspace, caller="admin", since=first, until=last)) == len(rows) == 9
    assert search(workspace, caller=grace.name) == []
    assert search(workspace, until="2020-01-01") == search(workspace, since="2999-01-01T08:00+02:00") == []
    assert server.http.get("/audit", params={"since": "last week"}).status_code == 422
    assert Person(server, workspace).http.get("/audit", params={"caller": "admin"}).json() == []


def test_the_command_searches_too(server, audited):
    workspace, grace = audited
    shown = server.cli("audit", "records/123", "--writes", "--workspace", workspace.id).stdout
    assert grace.name in shown and "always" in shown and "GET" not in shown and "PUT" not in shown
    assert (
        "newest 2. Raise --limit" in server.cli("audit", "--limit", "2", "--workspace", workspace.id).stderr
    )


def test_a_rehearsed_write_is_not_among_the_writes(server, workspace, api):
    code = {"code": f"await fetch('{api.url}/records/1', {{ method: 'PUT' }})"}
    server.http.post(f"{workspace.path}/tools/execute_code?rehearse=true", json=code).raise_for_status()

    assert search(workspace, writes=True) == []
    assert search(workspace, decision="rehearsed") == [("PUT", "rehearsed", None, None)]
    assert server.http.get("/audit", params={"workspace": workspace.id}).json()[0]["status"] is None


def test_a_person_who_denies_a_plan_is_told_once_what_came_of_it(server, workspace, api):
    asked = workspace.execute(f"for (const id of [1, 2]) await fetch('{api.url}/' + id, {{ method: 'PUT' }})")
    done = server.cli("approve", asked["approval"]["id"], "--deny", "Not today.")

    assert done.returncode == 0
    assert done.stderr == "Denied 2 writes.\nThe run has stopped. A person denied this: Not today.\n"


def test_each_write_of_a_plan_names_the_person_who_allowed_or_skipped_it(server, workspace, api):
    api.route("PUT", "/records/{id}", json={})
    put = f"await fetch('{api.url}/records/' + id, {{ method: 'PUT' }}).catch(() => {{}})"
    server.decide(workspace.execute(f"for (const id of [1, 2, 3]) {put};")["approval"], "plan", skip=[1])

    assert search(workspace, decided_by="admin") == [
        ("PUT", decision, "admin", "plan") for decision in ("approved", "denied", "approved")
    ]
