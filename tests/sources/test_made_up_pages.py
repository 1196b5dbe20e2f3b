"""A made-up answer has no next page, so code that pages through one comes to an end."""

import json

import pytest

from tests.sources.test_mcp import connected
from tinsmith.sources.messages import Message
from tinsmith.sources.paging.ending import as_last_page


def ended(answer, query="", body=b""):
    message = Message("POST", f"https://shop.test/search?{query}", body)
    return json.loads(as_last_page((200, [], json.dumps(answer).encode()), message)[2])


@pytest.mark.parametrize(
    ("made_up", "last"),
    [
        ({"nextPageToken": "string"}, {"nextPageToken": None}),
        ({"has_more": True, "next_cursor": "x"}, {"has_more": False, "next_cursor": None}),
        ({"links": {"next": "https://example.com/"}}, {"links": {"next": None}}),
        ({"isLast": False, "total": 70019999}, {"isLast": True, "total": 1}),
        ({"page": 1, "total_pages": 9}, {"page": 1, "total_pages": 1}),
    ],
)
def test_each_sign_of_a_next_page_is_taken_away(made_up, last):
    assert ended({"results": [{"id": 1}]} | made_up) == {"results": [{"id": 1}]} | last


def test_a_later_page_is_empty_and_a_record_is_left_alone():
    assert ended([1], "page=1") == [1]
    assert ended([1], "page=2") == ended([1], body=b'{"params": {"arguments": {"offset": 1}}}') == []
    for record in {"cursor": "string", "more": True}, {"lines": [{"id": 1}], "id": 1, "total": 25}:
        assert ended(record) == record


def test_a_plan_lists_one_page_of_a_tool_that_is_not_known_to_read(server, tracker):
    workspace = connected(server, tracker)
    code = """
      const issues = await api.tracker.list_issues.all();
      await api.tracker.create_issue({ title: "One" });
      await api.tracker.create_issue({ title: "Two" });
    """
    plan = "tracker: list_issues; tracker: create_issue (2 times)"

    first = server.cli("call", workspace.id, "execute_code", json.dumps({"code": code}))
    [approval] = server.http.get("/approvals", params={"workspace": workspace.id}).json()
    assert approval["summary"] == plan
    assert "If POST" in first.stderr and "#list_issues only reads, add --read" in first.stderr

    # The next look ahead imitates the real first page, which has a cursor.
    second = server.decide(approval, "once")["approval"]
    assert second["summary"] == plan

    third = server.cli("approve", second["id"], "--read")
    assert "It plans: tracker: create_issue (2 times)." in third.stderr
