"""Which requests pass, ask or are refused, seen from the API's side."""

import asyncio
from urllib.parse import quote

import pytest
from aiohttp import web

from tinsmith.egress.exchange import from_answer, key_for, to_answer
from tinsmith.egress.gate import Gate
from tinsmith.errors import Invalid
from tinsmith.runs.call import Halted
from tinsmith.runs.tape import Slot, Tape
from tinsmith.workspace.settings import parse_settings


async def test_a_read_passes_on_a_listed_host_and_no_other(way_out, api, other):
    way = await way_out(f'allow = ["{api.host}"]')

    response = await way.fetch(f"{api.url}/ok")
    error = await way.error(f"{other.url}/ok")

    assert (response.status, response.body) == (200, b'{"ok": true}')
    assert error.code == "host_not_allowed" and f'"{other.host}"' in error.hint
    assert other.requests == []
    assert way.audit == [("GET", "read", 200), ("GET", "refused", "host_not_allowed")]


async def test_the_ceiling_bounds_a_workspace_and_stands_in_for_a_missing_list(way_out, api, other):
    environ = {"TINSMITH_ALLOW": f" {api.host} ,"}
    greedy = await way_out(f'allow = ["{api.host}", "* {other.host}"]', environ)
    silent, empty = await way_out("", environ), await way_out("allow = []", environ)

    assert "TINSMITH_ALLOW" in (await greedy.error(f"{other.url}/ok")).hint
    assert greedy.gate.hosts(greedy.scope.settings) == [api.host]
    assert (await silent.fetch(f"{api.url}/ok")).status == 200
    assert (await empty.error(f"{api.url}/ok")).code == "host_not_allowed"
    assert other.requests == []


async def test_plain_http_needs_a_rule_that_says_so(way_out):
    way = await way_out('allow = ["api.test", "http://old.test"]')

    assert '"http://api.test"' in (await way.error("http://api.test/")).hint
    assert (await way.error("http://old.test/", "HEAD")).code == "connection_failed"


async def test_a_rule_for_reads_with_a_path_narrows_the_host(way_out, api):
    way = await way_out(f'allow = ["{api.host}/public/**", "POST {api.host}/ok"]')

    assert (await way.fetch(f"{api.url}/public/a/b")).status == 404
    assert (await way.error(f"{api.url}/public/..%2Fprivate")).code == "host_not_allowed"
    assert (await way.error(f"{api.url}/private")).code == "host_not_allowed"


async def test_a_write_asks_and_is_sent_once_however_often_the_call_resumes(way_out, api):
    way = await way_out(f'allow = ["{api.host}"]')
    await way.fetch(f"{api.url}/ok")
    approval = await way.question(f"{api.url}/ok", "POST", json={"a": 1})
    assert (approval.body, approval.rule, api.writes) == ('{"a": 1}', f"POST {api.host}/ok", [])

    for decided in (approval, None):
        await way.resume(decided)
        await way.fetch(f"{api.url}/ok")
        assert (await way.fetch(f"{api.url}/ok", "POST", json={"a": 1})).status == 200

    assert [request.method for request in api.requests] == ["GET", "POST"]
    assert way.audit == [("GET", "read", 200), ("POST", "asked", None), ("POST", "approved", 200)]


async def test_consent_does_not_cover_other_headers(way_out, api):
    way = await way_out(f'allow = ["{api.host}"]')
    await way.resume(await way.question(f"{api.url}/ok", "DELETE", {"x-tenant": "test"}))

    with pytest.raises(Halted, match="another way"):
        await way.fetch(f"{api.url}/ok", "DELETE", {"x-tenant": "production"})
    assert api.requests == []


async def test_a_denied_or_since_revoked_write_is_not_sent(way_out, api):
    way = await way_out(f'allow = ["{api.host}"]')
    await way.resume(await way.question(f"{api.url}/ok", "PUT"), "deny")
    assert (await way.error(f"{api.url}/ok", "PUT")).code == "denied"

    await way.resume(await way.question(f"{api.url}/other", "PUT"))
    way.scope.settings = parse_settings("allow = []")
    assert (await way.error(f"{api.url}/other", "PUT")).code == "host_not_allowed"
    assert api.requests == []


FORM = {"content-type": "application/x-www-form-urlencoded"}
MULTIPART = {"content-type": "multipart/form-data; boundary=x"}
SLIPS = [
    ("POST", "/repos/a/b/pulls", {"X-HTTP-Method-Override": "DELETE"}, b""),
    ("POST", "/repos/a/b/pulls", {"x_http_method": "DELETE"}, b""),
    ("GET", "/repos/a/b", {"X-Method-Override": "DELETE"}, b""),
    ("GET", "/repos/a/b?%5Fmethod=DELETE", {}, b""),
    ("POST", "/search", FORM, b"q=1&_method=DELETE"),
    ("POST", "/search", {"content-type": "application/json"}, b'{"_method": "DELETE"}'),
    ("POST", "/search", MULTIPART, b'--x\r\nContent-Disposition: form-data; name="_method"\r\n\r\nPUT'),
    ("POST", "/repos/a/b%2Fissues/pulls", {}, b""),
    ("POST", "/repos/a/b%252Fissues/pulls", {}, b""),
    ("POST", "/repos/a/b%5Cissues/pulls", {}, b""),
    ("POST", "/repos/a/b%3F/pulls", {}, b""),
    ("POST", "/repos/a/../pulls", {}, b""),
    ("POST", "/repos/a/%2e%2E/pulls", {}, b""),
    ("POST", "/repos/a/..;/pulls", {}, b""),
    ("POST", "/repos/a//pulls", {}, b""),
    ("POST", "/repos/a/b\\c/pulls", {}, b""),
    ("POST", "/admin?/repos/a/b/pulls", {}, b""),
    ("POST", "/admin#/../repos/a/b/pulls", {}, b""),
    ("PUT", "/files/../admin", {}, b""),
    ("PUT", "/files/x/..%2F..%2Fadmin", {}, b""),
    ("PUT", "/files/%252e%252e/admin", {}, b""),
    ("delete", "/repos/a/b/pulls", {}, b""),
]


async def test_no_spelling_slips_past_a_rule(way_out, api):
    rules = f'["POST {api.host}/repos/*/*/pulls", "PUT {api.host}/files/**"]'
    way = await way_out(f'allow = {rules}\nreads = ["POST {api.host}/search"]')

    for method, path, headers, body in SLIPS:
        await way.question(api.url + path, method, headers, body)
    assert api.requests == []

    await way.fetch(f"{api.url}/x/../repos/%61/b/pulls", "POST")
    await way.fetch(f"{api.url}/search?method=list", "POST", json={"method": "list"})
    assert [request.target for request in api.requests] == ["/repos/a/b/pulls", "/search?method=list"]
    assert way.audit[-2:] == [("POST", "granted", 404), ("POST", "read", 404)]


async def test_user_info_and_forged_headers_lead_nowhere_else(way_out, api, other):
    way = await way_out(f'allow = ["{api.host}"]')

    assert (await way.error(f"http://{api.host}:hunter22@{other.host}/ok")).code == "bad_url"
    assert (await way.error(f"http://{other.host}\\@{api.host}/ok")).code == "host_not_allowed"
    assert (await way.error(f"{api.url}/ok", headers={"X-Original-URL": "/admin"})).code == "bad_header"
    assert (await way.error(f"{api.url}/ok", headers={"a": "b\r\nHost: c"})).code == "bad_header"
    assert (await way.error(f"{api.url}/ok", "CONNECT")).code == "bad_method"
    await way.fetch(f"{api.url}/ok", headers={"Host": "admin.test", "Content-Length": "9"})

    [request] = api.requests
    assert (request.headers["host"], other.requests) == (api.host, [])
    assert [decision for _, decision, _ in way.audit] == ["refused"] * 5 + ["read"]
    assert "hunter22" not in repr(way.call.log.events)


@pytest.mark.parametrize("host", ["2130706433", "0x7f.1", "0177.0.0.1", "127.0.0.1.", "[::ffff:127.0.0.1]"])
async def test_every_spelling_of_an_address_is_that_address(way_out, api, other, host):
    way = await way_out(f'allow = ["{api.host}"]')

    assert (await way.fetch(f"http://{host}:{api.port}/ok")).url == f"{api.url}/ok"
    assert (await way.error(f"http://{host}:{other.port}/ok")).code == "host_not_allowed"


async def test_graphql_queries_are_reads_and_mutations_are_granted_by_field(way_out, api):
    url = f"{api.url}/graphql"
    way = await way_out(f'allow = ["POST {api.host}/graphql#addStar"]\ngraphql = ["{api.host}/graphql"]')
    drop = "mutation { dropRepo { id } }"

    async def rule(*args, **kwargs):
        return (await way.question(*args, **kwargs)).rule.removeprefix(f"POST {api.host}/graphql")

    for document, fields in [
        ("mutation { addStar: dropRepo { id } }", "#dropRepo"),
        ("mutation { addStar { id } dropRepo { id } }", "#addStar,dropRepo"),
        ("query A { me } mutation B { ...F } fragment F on M { ... on M { dropRepo } ...F }", "#dropRepo"),
        ("mutation {", ""),
        ("{a" * 5000, ""),
    ]:
        assert await rule(url, "POST", json={"query": document}) == fields
    assert await rule(url, "POST", json=[{"query": "{ me }"}, {"query": drop}]) == "#dropRepo"
    assert await rule(f"{url}?query={quote(drop)}") == "#dropRepo"
    assert await rule(f"{url}?query={quote(drop)}", "POST", json={"query": "{ me }"}) == "#dropRepo"
    assert await rule(url, "POST", json={"query": "{ me }", "documentId": "abc"}) == ""
    twice = b'{"query": "%b", "query": "{ me }"}' % drop.encode()
    assert await rule(url, "POST", {"content-type": "application/json"}, twice) == ""
    assert api.requests == []

    await way.fetch(url, "POST", json={"query": "{ mutation } # mutation { x }", "variables": {}})
    await way.fetch(url, "POST", json={"query": "mutation { first: addStar { id } }"})
    assert way.audit[-2:] == [("POST", "read", 404), ("POST", "granted", 404)]


async def test_a_frozen_tool_makes_only_the_writes_that_it_was_seen_to_make(way_out, api):
    settings = f'allow = ["POST {api.host}/**"]\n[tools.execute_code]\nallow = ["PUT {api.host}/own"]'
    way = await way_out(settings, seen=frozenset({f"POST {api.host}/pets/*", f"DELETE {api.host}/pets/*"}))

    await way.fetch(f"{api.url}/pets/1", "POST")
    await way.fetch(f"{api.url}/own", "PUT")
    assert (await way.question(f"{api.url}/users/1", "POST")).rule_tool == "execute_code"
    await way.question(f"{api.url}/pets/1", "DELETE")
    await way.new_call(tool="another")
    await way.question(f"{api.url}/own", "PUT")

    assert [request.path for request in api.requests] == ["/pets/1", "/own"]


async def test_code_that_may_only_read_cannot_make_a_granted_write(way_out, api):
    way = await way_out(f'allow = ["* {api.host}"]', writes="refuse")

    assert (await way.error(f"{api.url}/ok", "POST")).code == "write_refused"
    assert (api.requests, way.audit) == ([], [("POST", "refused", "write_refused")])


async def test_a_rehearsed_write_is_marked_planned_and_not_sent(way_out, api):
    way = await way_out(f'allow = ["* {api.host}"]', writes="rehearse")

    response = await way.fetch(f"{api.url}/ok", "POST", json={"a": 1})
    await way.resume()
    await way.fetch(f"{api.url}/ok", "POST", json={"a": 1})

    assert ("x-tinsmith-rehearsed", "true") in response.headers
    assert [(step.method, step.body) for step in way.call.log.run.plan] == [("POST", '{"a": 1}')]
    assert (api.requests, way.audit, way.notes()) == ([], [("POST", "rehearsed", 200)], ["rehearsed"])


async def test_a_sealed_tape_answers_with_no_settings_network_or_audit(way_out, api):
    live = await way_out(f'allow = ["* {api.host}"]')
    await live.fetch(f"{api.url}/ok")
    await live.fetch(f"{api.url}/ok", "POST", body=b"\xff")
    exchanges = [from_answer(slot.answer) for slot in live.call.tape.slots]
    assert [(e.write, e.rule, e.request_body) for e in exchanges] == [
        (False, f"GET {api.host}/ok", b""),
        (True, f"POST {api.host}/ok", b"\xff"),
    ]

    slots = [Slot(0, key_for(e.method, e.url, e.request_body), "answered", to_answer(e)) for e in exchanges]
    way = await way_out(tape=Tape(slots, sealed=True))

    assert (await way.fetch(f"{api.url}/ok", "POST", body=b"\xff")).body == b'{"ok": true}'
    assert (await way.fetch(f"{api.url}/ok")).time == exchanges[0].time
    assert (await way.error(f"{api.url}/new")).code == "not_recorded"
    assert (len(api.requests), way.audit) == (2, [])


async def test_reads_that_differ_only_in_headers_replay_to_the_right_asker(way_out, api):
    second_answered = asyncio.Event()

    async def by_tenant(request):
        tenant = request.headers["tenant"]
        if tenant == "a":
            await second_answered.wait()
            await asyncio.sleep(0.05)
        second_answered.set()
        return web.Response(text=tenant)

    api.route("GET", "/who", handler=by_tenant)
    way = await way_out(f'allow = ["{api.host}"]')
    for _ in range(2):
        answers = await asyncio.gather(*(way.fetch(f"{api.url}/who", headers={"tenant": t}) for t in "ab"))
        assert [answer.body for answer in answers] == [b"a", b"b"]
        await way.resume()
    assert len(api.requests) == 2


async def test_the_request_limit_counts_refusals_and_cannot_be_caught(way_out, api):
    way = await way_out(f'allow = ["{api.host}"]\nlimits.requests = 2')
    await way.fetch(f"{api.url}/ok")
    await way.error("https://unlisted.test/")

    with pytest.raises(Halted, match="its 2 requests"):
        await way.fetch(f"{api.url}/ok")
    assert (len(api.requests), way.audit[-1]) == (1, ("GET", "refused", "request_limit"))


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ('allow = ["PSOT api.test/x"]', "allow: 'PSOT api.test/x'"),
        ('allow = ["POST api.test/pets/{id}"]', "write *"),
        ('reads = ["api.test"]', "needs a method"),
        ('tools.a.allow = ["POST"," "]', "tools.a.allow"),
        ('secrets.NL_A = ["api.test/v1"]', "secrets.NL_A"),
        ('secrets.NL_SHORT = ["api.test"]', "NL_SHORT cannot be bound"),
        ('hosts."api.test".client_cert = "me.pem"', "absolute"),
    ],
)
def test_settings_that_would_not_do_what_they_say_are_refused(settings, named):
    with pytest.raises(Invalid) as caught:
        Gate({"NL_SHORT": "abc"}).check(parse_settings(settings))
    assert named in caught.value.message
