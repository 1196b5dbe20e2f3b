"""What counts as one change, as a citation, and as a gain."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tinsmith.errors import Invalid
from tinsmith.evals.shapes import PathFinding, TrialResult
from tinsmith.evals.summary import compare, summarise
from tinsmith.improve.changes import changes_between
from tinsmith.improve.gap import evidence_in, gap_in, spell
from tinsmith.improve.ranking import is_memorised, rank
from tinsmith.improve.shapes import Measurement

TOOLS = """import { trim } from "./text.js";
const LIMIT = 5;
function parse(text) { return trim(text).slice(0, LIMIT); }
export function count({ text }) { return parse(text).length; }
count.description = "Count.";
export const save = ({ text }) => parse(text) + own();
function own() { return 1; }
"""
FLOW = "start: a\nstates:\n  a: {run: count, next: b}\n  b: {prompt: Judge, next: c}\n  c: {run: save}\n"
CODE = {"tools.js": TOOLS, "text.js": "export let trim = (text) => text.trim();"}
BASE = CODE | {"workflows/w.yaml": FLOW}
GATE = "export function verify() { return helper(); }\nfunction helper() { return LIMIT; }\n"
GATED = FLOW.replace("next: c}", "next: g}\n  g: {gate: verify, on_reject: b, next: c}")


def changes(old, edits):
    versions = [old, old | edits]
    tools = [re.findall(r"export (?:function|const) (\w+)", each.get("tools.js", "")) for each in versions]
    return changes_between(
        *({path: text.encode() for path, text in each.items()} for each in versions), *tools
    )


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        ({"tools.js": TOOLS.replace(".length", ".size"), "tools.test.js": "// new"}, ["tool count"]),
        ({"tools.js": TOOLS.replace("Count.", "Tally.")}, ["tool count"]),
        ({"tools.js": TOOLS.replace("return 1", "return 2")}, ["tool save"]),
        ({"tools.js": TOOLS.replace("= 5", "= 6")}, ["tool count"]),
        ({"tools.js": TOOLS.replace("return 1", 'return "1"')}, ["tool save"]),
        ({"tools.js": TOOLS.replace("trim(text)", 'trim(text, "")')}, ["tool count"]),
        ({"tools.js": TOOLS.replace("LIMIT); }", "LIMIT,); }")}, []),
        ({"text.js": "export let trim = (text) => text;"}, ["tool count"]),
        (
            {"tools.js": TOOLS.replace(".length", ".size").replace("return 1", "return 2")},
            ["tool count", "tool save"],
        ),
        ({"tools.js": TOOLS + GATE, "workflows/w.yaml": GATED}, ["tool verify"]),
        ({"tools.js": TOOLS + GATE + "export const both = () => verify();"}, ["tool both", "tool verify"]),
        ({"workflows/w.yaml": FLOW.replace("Judge", "Rank")}, ["state b of w"]),
        (
            {"workflows/w.yaml": FLOW.replace("prompt: Judge", "run: verify"), "tools.js": TOOLS + GATE},
            ["tool verify"],
        ),
        (
            {"workflows/w.yaml": FLOW.replace("Judge", "Rank"), "SystemPrompt.md": "Hi"},
            ["state b of w", "prompt SystemPrompt.md"],
        ),
        ({"workflows/w.yaml": FLOW.replace("next: c", "next: [{when: x, to: c}]")}, ["wiring of w"]),
        ({"tools.js": "\ufeff// Tidy.\r\n" + TOOLS.replace(";\n", "\r\n\r\n").replace('"', "'")}, []),
        ({"workflows/w.yaml": "\ufeff# Tidy.\r\n" + FLOW.replace("\n", "\r\n")}, []),
    ],
)
def test_changes_are_counted_from_the_diff(edits, expected):
    assert changes(BASE, edits) == expected


def test_a_first_workflow_may_join_existing_tools_and_bring_one_new_thing():
    assert changes(CODE, {"workflows/w.yaml": FLOW}) == ["state b of w"]
    assert len(changes(CODE, {"workflows/w.yaml": GATED, "tools.js": TOOLS + GATE})) == 2
    assert len(changes(CODE, {"workflows/w.yaml": FLOW.replace("run: save", "prompt: More")})) == 2


MEASURED = [
    Measurement(signal="journal", name=name, value=value, meaning="")
    for name, value in {"tokens": 12345, "state.a.stalls": 1.25, "failed": 0}.items()
]


@pytest.mark.parametrize(
    "answer",
    [
        "GAP: it is slow\nEVIDENCE: tokens = 12345  (model tokens)",
        "Done.\r\n\r\n- **Gap:** it is slow\r\n- **Evidence**: `tokens` = 12,345.",
        "GAP: old\nEVIDENCE: failed = 1\n\n## GAP: it is slow\nevidence: Tokens: 12300",
    ],
)
def test_a_citation_is_read_as_models_write_it(answer):
    assert (gap_in(answer), evidence_in(answer, MEASURED)) == ("it is slow", MEASURED[0])


@pytest.mark.parametrize(
    ("evidence", "words"),
    [
        ("it is obvious", "no measurement"),
        ("speed = 3", "not measured"),
        ("tokens = 9", "12345"),
        ("failed = 0", "no gap"),
    ],
)
def test_a_citation_is_verified(evidence, words):
    with pytest.raises(Invalid, match=words):
        evidence_in(f"EVIDENCE: {evidence}", MEASURED)


def test_none_is_no_gap_unless_it_begins_a_sentence():
    assert [gap_in(f"GAP: {words}") for words in ("None.", "none - all pass")] == [None, None]
    assert gap_in("GAP: none of the pages is read") == "none of the pages is read"


@settings(derandomize=True)
@given(st.integers(1, 10**11))
def test_any_measurement_can_be_cited_as_it_is_shown(hundredths):
    measured = Measurement(signal="journal", name="state.a.tokens", value=hundredths / 100, meaning="")
    assert evidence_in(f"EVIDENCE: {spell(measured)}", [measured]) == measured


def trials(passes, tokens):
    path = dict.fromkeys(
        ("right_tools", "sensible_order", "no_repeats", "stopped_in_time"),
        PathFinding(ok=True, evidence=""),
    )
    same = {"eval": "e", "arm": "a", "status": "succeeded", "verdict": "unchecked", "path": path}
    return [
        TrialResult(
            **same, run=str(seed), seed=seed, success=seed < passes, tokens=tokens[seed % len(tokens)]
        )
        for seed in range(10)
    ]


def outcome(new, old):
    return rank(summarise(new), summarise(old), compare(new, old))[0]


@pytest.mark.parametrize(
    ("new", "old", "expected"),
    [
        ((10, [9000]), (2, [100]), "gain"),
        ((2, [1]), (10, [9000]), "regression"),
        ((7, [100]), (5, [100]), "no_gain"),
        ((8, [50]), (8, [100]), "gain"),
        ((8, [200]), (8, [100]), "regression"),
        ((7, [1]), (8, [100]), "no_gain"),
        ((0, [1]), (0, [100]), "no_gain"),
        ((8, [10, 150]), (8, [100]), "no_gain"),
        ((8, [99]), (8, [100]), "no_gain"),
    ],
)
def test_versions_are_ranked_by_correctness_then_cost_and_noise_is_no_gain(new, old, expected):
    assert outcome(trials(*new), trials(*old)) == expected


versions = st.builds(trials, st.integers(0, 10), st.lists(st.integers(0, 1000), min_size=1, max_size=3))


@settings(derandomize=True, max_examples=50, deadline=None)
@given(versions, versions)
def test_no_two_versions_are_each_a_gain_on_the_other(one, other):
    assert (outcome(one, other), outcome(other, one)) != ("gain", "gain")
    assert outcome(one, one) == "no_gain"


def test_a_little_bad_luck_on_new_inputs_is_not_memorising():
    assert [is_memorised(summarise(trials(10, [1])), summarise(trials(n, [1]))) for n in (8, 3)] == [
        False,
        True,
    ]
