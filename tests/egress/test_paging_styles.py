"""A listing in each style can be read to its end by what the table says."""

# ruff: noqa: E501

from urllib.parse import parse_qsl, urlsplit

import pytest

from tinsmith.sources.paging.pages import Page, PageRequest

URL = "https://api.test/wiki/things"
THINGS = [{"id": number + 1} for number in range(7)]
SIZE, TOTAL, PAGES = 3, 7, 3


def by_page(value):
    return (int(value) - 1) * SIZE


def by_token(value):
    return int(value.removeprefix("/t"))


# By API: the parameter that it takes, how that says where to start, and its answer. `end` is None on the last
# page, and otherwise the number of items so far.
def styles(items=(), start=0, end=None):
    page, token = start // SIZE + 1, end and f"/t{end}"
    link = end and f"{URL}?page={page + 1}"
    return {
        "GitHub": ("page", by_page, items, {"link": f'<{link}>; rel="next"' if end else '<x>; rel="prev"'}),
        "GitLab": ("page", by_page, items, {"x-next-page": str(page + 1) if end else ""}),
        "WordPress": ("page", by_page, items, {"x-wp-total": str(TOTAL), "x-wp-totalpages": str(PAGES)}),
        "Forgejo": ("page", by_page, items, {"x-total-count": str(TOTAL)}),
        "silent": ("page", by_page, items),
        "Django": ("page", by_page, {"count": TOTAL, "next": link, "previous": None, "results": items}),
        "Graph": ("$skiptoken", by_token, {"value": items, **({"@odata.nextLink": f"{URL}?$skiptoken={token}"} if end else {})}),
        "TMDB": ("page", by_page, {"page": page, "total_pages": PAGES, "results": items}),
        "Spring": ("page", lambda n: int(n) * SIZE, {"content": items, "number": page - 1, "totalPages": PAGES}),
        "Confluence": ("start", int, {"results": items, "_links": {"context": "/wiki", "next": end and f"/things?start={end}"}}),
        "Google": ("pageToken", by_token, {"files": items, **({"nextPageToken": token} if end else {})}),
        "AWS": ("NextToken", by_token, {"Stacks": items, "NextToken": token}),
        "Slack": ("cursor", by_token, {"members": items, "response_metadata": {"next_cursor": token or ""}}),
        "Notion": ("start_cursor", by_token, {"results": items, "has_more": bool(end), "next_cursor": token}),
        "Datadog": ("page[cursor]", by_token, {"data": items, "meta": {"pagination": {"cursor": start and f"/t{start}", "next_cursor": token}}}),
        "Hetzner": ("page", by_page, {"servers": items, "meta": {"pagination": {"page": page, "next_page": end and page + 1, "last_page": end and PAGES, "total_entries": None}}}),
        "Airtable": ("offset", by_token, {"records": items, **({"offset": token} if end else {})}),
        "HubSpot": ("after", int, {"results": items, **({"paging": {"next": {"after": str(end)}}} if end else {})}),
        "Kubernetes": ("continue", by_token, {"items": items, "metadata": {"continue": token}}),
        "Relay": ("after", by_token, {"data": {"things": {"nodes": items, "pageInfo": {"hasNextPage": bool(end), "endCursor": token or "/t7"}}}}),
        "Stripe": ("starting_after", int, {"object": "list", "data": items, "has_more": bool(end)}),
        "DynamoDB": ("ExclusiveStartKey", lambda key: key["id"], {"Items": items, "LastEvaluatedKey": end and {"id": end}}),
        "MediaWiki": ("apcontinue", by_token, {"query": {"allpages": items}, "continue": end and {"apcontinue": token, "continue": "-||"}}),
        "PagerDuty": ("offset", int, {"incidents": items, "offset": start, "more": bool(end), "total": None}),
        "Jira": ("startAt", int, {"issues": items, "startAt": start, "total": TOTAL}),
        "SCIM": ("startIndex", lambda n: int(n) - 1, {"schemas": ["urn:x"], "Resources": items, "totalResults": TOTAL}),
        "Cosmos": ("x-ms-continuation", by_token, {"Documents": items}, {"x-ms-continuation": token or ""}),
    }  # fmt: skip


def fetch(api, step, seen=0):
    parameter, start_of, *_ = styles()[api]
    url = step.url or URL
    assert url.partition("?")[0] == URL
    given = {**dict(parse_qsl(urlsplit(url).query)), **step.parameters, **step.headers}
    start = start_of(given[parameter]) if parameter in given else 0
    end = start + SIZE
    _, _, body, *headers = styles(THINGS[start:end], start, end if end < TOTAL else None)[api]
    declared = {parameter: "string" if start_of is by_token else "integer"}
    return Page(url, dict(*headers).items(), body, sent=step.parameters, declared=declared, seen=seen)


@pytest.mark.parametrize("api", styles())
def test_following_next_reads_every_item_once(api):
    items, step = [], PageRequest()
    for _ in range(PAGES + (api == "silent")):
        page = fetch(api, step, len(items))
        items, step = items + page.items, page.next
    assert (items, step, bool(page.more)) == (THINGS, None, False)


@pytest.mark.parametrize("api", styles())
def test_pages_can_be_asked_for_at_once_where_they_are_numbered_and_counted(api):
    first = fetch(api, PageRequest())
    rest = first.rest()
    counted = ("WordPress", "Forgejo", "Django", "TMDB", "Spring", "Hetzner", "Jira", "SCIM")
    assert (rest is not None) == (api in counted)
    assert rest is None or first.items + [item for step in rest for item in fetch(api, step).items] == THINGS


@pytest.mark.parametrize(
    ("body", "sent"),
    [
        ({"data": [1], "has_more": True}, {}),
        ({"data": [1], "next_cursor": "same"}, {"cursor": "same"}),
        ({"hits": [1], "page": 0, "nbPages": 1, "nbHits": 5000}, {}),
    ],
)
def test_a_listing_that_cannot_be_followed_never_reads_as_ended(body, sent):
    page = Page(URL, [], body, sent=sent)
    assert (page.more, page.next) == (True, None)
