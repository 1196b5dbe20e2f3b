import json
import re

import pytest

from bench._spec_search import is_answered, questions, spec_of
from tests.openapi.samples import SHARED, catalog_of, rehearsed
from tinsmith.sources.openapi import cards
from tinsmith.sources.openapi.spec import Spec, load_spec

COUNTS = SHARED / "specs" / "operations.tsv"
FILES = (
    dict(line.split("\t") for line in COUNTS.read_text().splitlines()) if COUNTS.exists() else {"absent": 0}
)


@pytest.mark.parametrize("file", FILES)
def test_every_operation_has_a_short_card_and_is_found_by_its_url(shared, file):
    spec = spec_of(file)
    assert len(spec.operations) == int(FILES[file])
    spec = Spec(spec.name, spec.api, "https://own.test/api" if spec.needs_base_url else None)
    catalog = catalog_of(spec)
    for operation in spec.operations.values():
        card = catalog.files.text(spec.card_path(operation).removeprefix("@api/"))
        assert f"\n{operation.method} {spec.url(operation)}\n" in card
        assert len(card) < 6000
        for rest in re.findall(r"cat @api/(\S+)", card):
            assert catalog.files.stat(rest)
        url = re.sub(r"\{[^}]+\}", "7", spec.url(operation))
        found = catalog.match(operation.method, url).operation
        # Some specs have two templates that differ only in the names of their variables.
        assert re.sub(r"\{[^}]+\}", "7", spec.url(found)) == url


@pytest.mark.parametrize("file", FILES)
def test_writes_are_rehearsed_and_cut_cards_lead_to_the_rest(shared, file):
    spec = spec_of(file)
    spec = Spec(spec.name, spec.api, "https://own.test/api" if spec.needs_base_url else None)
    catalog = catalog_of(spec)
    for operation in list(spec.operations.values())[:: len(spec.operations) // 12 + 1]:
        status, headers, body = rehearsed(
            catalog, operation.method, re.sub(r"\{[^}]+\}", "7", spec.url(operation)), b""
        )
        assert 200 <= status < 300
        if dict(headers).get("content-type") == "application/json":
            json.loads(body)
        full = catalog.files.text(f"{spec.name}/full/{spec.api.card_names[operation.id]}.md")
        assert all(parameter.name in full for parameter in operation.contract.parameters)
        for page in re.findall(r"cat @api/(\S+)", full)[:3]:
            assert "\nType: " in catalog.files.text(page)


def test_the_awkward_cases(shared):
    for case in json.loads((shared / "cases" / "expected.json").read_text()):
        spec = load_spec(shared / "cases" / case["file"])
        card = cards.card(spec, spec.api.operations_by_name[case["operation"]])
        assert len(spec.operations) == case["operations"], case["why"]
        assert [text for text in case["card_contains"] if text not in card] == [], case["why"]
        assert [text for text in case["card_lacks"] if text in card] == [], case["why"]


@pytest.mark.parametrize(
    ("group", "least"), [("GitHub", 26), ("tuning", 44), ("held-out", 38), ("RestBench Spotify", 52)]
)
def test_search_answers_in_its_top_five(shared, group, least):
    assert sum(is_answered(question) for question in questions() if question.group == group) >= least
