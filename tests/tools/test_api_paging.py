"""`.all()` gives the whole of a list, or throws."""

import asyncio
import json
import random

import pytest
from aiohttp import web

from tests.egress.test_paging_styles import SIZE, THINGS, TOTAL, URL, by_token, styles
from tests.tools.petshop import run
from tinsmith.errors import TinsmithError
from tinsmith.sources.endpoint import PagingFacts
from tinsmith.sources.paging.listing import Listing

NUMBER = {"type": "integer"}
ALL = "await api.things.list.all()"


def listing(server, api, handler, parameters, in_body=None, **files):
    declared = [{"name": name, "in": "query", "schema": schema} for name, schema in parameters.items()]
    operation = {"operationId": "list", "parameters": declared}
    if in_body:
        operation["requestBody"] = {"content": {"application/json": {"schema": {"properties": in_body}}}}
    paths = {"/wiki/things": {"post" if in_body else "get": operation}}
    spec = {"openapi": "3.0.0", "info": {"title": "Things"}, "servers": [{"url": api.url}], "paths": paths}
    api.route("*", "/wiki/things", handler=handler)
    return server.workspace({"things.json": spec, **files}, allow=[api.host], reads=[f"POST {api.host}/**"])


def numbered(count, cap, total=None):
    """Pages by number, as Gitea does: a size above `cap` is lowered in silence."""

    async def answer(request):
        size, page = min(int(request.query.get("limit", 10)), cap), int(request.query.get("page", 1))
        items = [{"id": number} for number in range(count)[(page - 1) * size : page * size]]
        return web.json_response(items, headers={"x-total-count": str(total or count)})

    return answer


@pytest.mark.parametrize("style", styles())
def test_every_style_is_followed_and_replays_though_no_field_is_kept(server, api, style):
    parameter, start_of, *_ = styles()[style]

    async def answer(request):
        given = {**request.query, **request.headers, **(await request.json() if style == "DynamoDB" else {})}
        start = start_of(given[parameter]) if parameter in given else 0
        end = start + SIZE
        _, _, body, *headers = styles(THINGS[start:end], start, end if end < TOTAL else None)[style]
        body, headers = json.loads(json.dumps([body, dict(*headers)]).replace(URL, f"{api.url}/wiki/things"))
        return web.json_response(body, headers=headers)

    declared = {parameter: {"type": "string"} if start_of is by_token else NUMBER}
    tools = {"tools.js": f"export const count = async () => ({ALL}).length;"}
    workspace = listing(
        server, api, answer, *([{}, declared] if style == "DynamoDB" else [declared]), **tools
    )

    assert workspace.value(ALL) == THINGS
    report = run(workspace, counts=f"assert.equal(await tools.count(), {TOTAL})")
    assert report["passed"] == 1, report


@pytest.mark.parametrize(
    ("limit", "asked"),
    [
        (NUMBER | {"maximum": 250}, "250"),
        (NUMBER | {"description": "Per page (max 1,000)."}, "1000"),
        (NUMBER, "100"),
    ],
)
def test_it_asks_for_the_largest_pages_and_is_not_fooled_by_a_lower_cap(server, api, limit, asked):
    workspace = listing(server, api, numbered(130, cap=50), {"page": NUMBER, "limit": limit})
    answer = workspace.execute(f"({ALL}).map((thing) => thing.id)")

    assert (answer["result"], answer["notes"]) == (list(range(130)), [])
    assert [request.query["limit"] for request in api.requests] == [asked] * 3


def test_a_size_that_is_refused_is_given_up(server, api):
    async def strict(request):
        return web.Response(status=400) if "limit" in request.query else await numbered(25, 10)(request)

    assert len(listing(server, api, strict, {"page": NUMBER, "limit": NUMBER}).value(ALL)) == 25


def test_pages_are_fetched_at_once_where_the_total_is_known(server, api):
    waiting, together = set(), asyncio.Event()

    async def answer(request):
        if "page" in request.query:
            waiting.add(request.query["page"])
            if len(waiting) == 4:
                together.set()
            await asyncio.wait_for(together.wait(), 30)
        return await numbered(50, 10)(request)

    assert listing(server, api, answer, {"page": NUMBER}).value(ALL) == [{"id": n} for n in range(50)]


def always(body, **options):
    async def answer(_request):
        return web.json_response(body, **options)

    return answer


async def fails_later(request):
    return web.Response(status=404) if request.query.get("page") == "3" else await numbered(50, 10)(request)


async def errs_later(request):
    later = {"ok": False, "error": "invalid_cursor"}
    return web.json_response(later if "cursor" in request.query else {"members": [1], "next_cursor": "a"})


@pytest.mark.parametrize(
    ("handler", "parameters", "code"),
    [
        (numbered(30, 10, total=45), ["page"], "incomplete_list"),
        (always([{"id": 1}]), ["page"], "incomplete_list"),
        (always({"data": [1], "has_more": True}), [], "incomplete_list"),
        (always(list(range(100))), ["limit"], "incomplete_list"),
        (always([{"id": 1}]), ["limit", "after"], "incomplete_list"),
        (always({"id": 1}), [], "not_a_list"),
        (always({"cats": [{}], "dogs": [{}]}), [], "not_a_list"),
        (fails_later, ["page"], "api_error"),
        (errs_later, ["cursor"], "not_a_list"),
    ],
)
def test_part_of_a_list_is_never_returned(server, api, handler, parameters, code):
    answer = listing(server, api, handler, dict.fromkeys(parameters, NUMBER)).execute(ALL)
    assert answer["error"]["code"] == code


@pytest.mark.parametrize(
    ("body", "parameters", "count"),
    [
        ([1, 2], [], 2),
        ([1, 2], ["limit"], 2),
        ({}, ["pageToken"], 0),
        (list(range(150)), ["page", "limit"], 150),
    ],
)
def test_a_list_that_comes_whole_takes_one_request(server, api, body, parameters, count):
    assert len(listing(server, api, always(body), dict.fromkeys(parameters, NUMBER)).value(ALL)) == count
    assert len(api.requests) == 1


def test_a_link_to_the_same_listing_keeps_to_the_base_url(server, api):
    async def behind_a_proxy(request):
        link = (
            {} if "page" in request.query else {"link": '<http://localhost:1/wiki/things?page=2>; rel="next"'}
        )
        return web.json_response([len(request.query)], headers=link)

    assert listing(server, api, behind_a_proxy, {}).value(ALL)[:2] == [0, 1]


@pytest.mark.parametrize("seed", range(300))
def test_any_listing_comes_whole_whatever_the_cap_and_what_the_api_says(seed):
    chance = random.Random(seed)
    things, cap = (
        list(range(chance.choice([0, 1, 50, 100, chance.randrange(400)]))),
        chance.choice([7, 50, 500]),
    )
    position, first = chance.choice([("page", 1), ("page", 0), ("offset", 0)])
    says, largest = chance.choice(["total", "flag", "nothing"]), chance.choice([None, 50, 200])
    facts = PagingFacts({position: "integer", "limit": "integer"}, {}, {position: first}, largest)
    pages, items = Listing(facts), []
    try:
        while steps := pages.steps():
            for step in steps:
                size, at = min(step.parameters["limit"], cap), step.parameters.get(position, first) - first
                start = at * size if position == "page" else at
                said = {
                    "total": {"total_count": len(things)},
                    "flag": {"has_more": start + size < len(things)},
                }
                items += pages.read(
                    URL, [], {"data": things[start : start + size], **said.get(says, {})}
                ).items
    except TinsmithError as error:
        pytest.fail(f"{error.message} {position=} {first=} {says=} {cap=}")
    assert items == things


def test_a_listing_in_xml_throws_and_does_not_give_its_first_page(server, api):
    async def answer(_request):
        return web.Response(
            text="<List><Key>a</Key><IsTruncated>true</IsTruncated></List>", content_type="text/xml"
        )

    assert listing(server, api, answer, {}).execute(ALL)["error"]["code"] == "not_a_list"
