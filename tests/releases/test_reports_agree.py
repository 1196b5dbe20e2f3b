"""Over generated settings, what the reports say a tool may do is what the gate lets it do."""

import random
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.releases.test_true_reports import read_only_hints
from tests.releases.tracker import workspace_for
from tinsmith.egress.allowances import reachable, unasked_writes
from tinsmith.egress.overlap import spelled
from tinsmith.egress.policy import Policy, Write, parse_rules
from tinsmith.egress.rules import grants, parse_rule
from tinsmith.egress.target import parse_target
from tinsmith.errors import Forbidden
from tinsmith.workspace.settings import validate_settings


def rules(methods, hosts, segments, fields=("",)):
    path = st.lists(st.sampled_from(segments), max_size=3).map(lambda names: "".join(f"/{n}" for n in names))
    parts = st.tuples(st.sampled_from(methods), st.sampled_from(hosts), path, st.sampled_from(fields))
    return st.lists(parts.map("".join), max_size=3)


GLOBS = ["a", "b", "*", "**", "a*", "*b", "*a*"]
HOSTS = ["h.x.test", "h.x.test", "h.x.test", "*.x.test", "h.x.test:443", "other.test"]
SETTINGS = rules(["", "GET ", "POST ", "DELETE ", "* "], HOSTS, GLOBS, ["", "", "", "#m", "#m,n"])
PATHS = ["/" + "/".join(names) for depth in range(4) for names in product(["a", "b", "ab"], repeat=depth)]
TARGETS = [parse_target(f"https://h.x.test{path}") for path in PATHS]


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    SETTINGS, SETTINGS, rules(["POST ", "DELETE "], HOSTS[:1], ["a", "*", "*b"]), rules([""], HOSTS, GLOBS)
)
def test_the_listed_rules_name_exactly_what_the_policy_passes(allow, own, seen, ceiling):
    written = validate_settings({"allow": allow, "tools": {"tool": {"allow": own}}})
    policy, seen = Policy(written, parse_rules(ceiling, "") or None), frozenset(seen)
    places = [parse_rule(spelled(rule)) for rule in reachable(policy)]
    listed = [parse_rule(spelled(rule)) for rule in unasked_writes(policy, "tool", seen)]
    # A host under a wildcard can be narrowed by a rule of its own, which no list of rules can spell.
    exact = not any("*.x" in rule for rule in (*allow, *ceiling))

    def agree(said, done):
        return said == done if exact else said >= done

    for target in TARGETS:
        try:
            admitted = policy.admit(target) is None
        except Forbidden:
            admitted = False
        assert agree(any(rule.matches("GET", target) for rule in places), admitted)
        for write in (Write("POST"), Write("DELETE"), Write("POST", frozenset("n"))):
            passes = admitted and policy.grants(write, target, "tool", seen)
            assert agree(grants(listed, write.method, target, write.fields), passes)


@pytest.mark.parametrize("letter", "x0123456789abcdef")
def test_a_rule_with_a_star_hides_no_other_from_the_list(letter):
    allow = [f"h.x.test/*{letter}*", "h.x.test/z*"]
    assert [spelled(rule) for rule in reachable(Policy(validate_settings({"allow": allow}), None))] == allow


def said_by(report, method, url):
    def names(rule):
        return parse_rule(rule).matches(method, url)

    writes = report["permissions"]["any"]["writes"]
    unasked = [
        rule for each in writes for rule in ([each["rule"]] if each["outcome"] == "granted" else each["only"])
    ]
    if not any(parse_rule(rule).matches("GET", url) for rule in report["may_read"]):
        return "refused"
    counted_as_reads = [rule for rule in report["may_read"] if " " in rule]
    return "sent" if method == "GET" or any(map(names, unasked + counted_as_reads)) else "asks"


@pytest.mark.parametrize("rounds", [12, pytest.param(100, marks=pytest.mark.stress)])
def test_a_release_does_what_its_report_says(server, api, rounds):
    either = ("await send(input.method ?? 'DELETE', input.path ?? '/issues/7'); return 1;", "1")
    reading = ("await send('GET', '/issues'); return 1;", "1")
    workspace, chance, met = (
        workspace_for(server, api, any=either, read=reading),
        random.Random(rounds),
        set(),
    )
    api.route("*", "/issues/{number}", json={}).route("*", "/issues", json={})
    workspace.freeze()

    def some(methods, most):
        paths = ["", "/**", "/issues", "/issues/*", "/issues/7", "/**/8", "/issues/**"]
        return [
            f"{chance.choice(methods)}{api.host}{chance.choice(paths)}"
            for _ in range(chance.randint(0, most))
        ]

    for _ in range(rounds):
        own = {name: {"allow": some(["POST ", "DELETE ", "* "], 1)} for name in ("any", "read")}
        workspace.configure(
            allow=some(["", "POST ", "DELETE ", "* "], 3), tools=own, reads=some(["POST "], 1)
        )
        report = workspace.get("/releases/1")
        assert read_only_hints(workspace)["read"] == (not report["permissions"]["read"]["writes"])
        for method, path in product(["GET", "POST", "DELETE"], ["/issues", "/issues/7", "/issues/8"]):
            before, answer = len(api.requests), workspace.call("any", method=method, path=path)
            sent = any(request.method == method for request in api.requests[before:])
            done = "sent" if sent else "asks" if answer.get("approval") else "refused"
            assert said_by(report, method, api.url + path) == done, (
                workspace.read("tinsmith.toml"),
                method,
                path,
            )
            met.add((method, done))
            if done == "asks":
                server.decide(answer["approval"], "deny")
    assert met >= set(product(["POST", "DELETE"], ["sent", "asks", "refused"]))
