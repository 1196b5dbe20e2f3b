"""Whatever is done to a spec, reading it ends in a clear error or in a spec that works."""

import json
import random
import re
from copy import deepcopy
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.openapi.samples import (
    LIBRARY,
    api,
    cards,
    catalog_of,
    library,
    library_data,
    ref,
    rehearsed,
    returning,
    taking,
)
from tinsmith.errors import TinsmithError
from tinsmith.sources.openapi.diff import diff_specs
from tinsmith.sources.openapi.document import load_document
from tinsmith.sources.openapi.spec import Api, Spec, base_url_for

quick = settings(derandomize=True, database=None, deadline=None, max_examples=60)

KEYWORDS = re.findall(
    r"\S+",
    """$ref allOf oneOf anyOf type items prefixItems properties additionalProperties required enum const
    default example examples format minimum maxLength nullable schema content encoding name in style servers
    url variables security flows flow parameters requestBody responses headers consumes produces schemes host
    additionalOperations""",
)
ODDITIES = [
    *(None, True, 0, -1.5, 1e300, "", "{", "{x}", "²", "object", "array", "body", "formData", "path", "//["),
    *("#", "#/paths", "#/components/schemas/Book", {"$ref": "#"}, {"$ref": 1}, ref("Book")),
    *([], [None], [[]], {}, {"": {}}, [ref("Book"), ref("Author")], [{"const": {}}, {"const": []}]),
    *({"2xx": {}, "2": {}, "2000": {}}, {"*/*": 1}),
]


def read(content, name="api.json"):
    data = content if isinstance(content, bytes) else json.dumps(content).encode()
    return Spec("api", Api(load_document(name, data, lambda _: None)))


def exercise(spec):
    catalog = catalog_of(spec)
    assert all(isinstance(warning, str) for warning in spec.warnings + spec.hosts)
    assert all(catalog.files.read(entry.path) for entry in catalog.files.walk())
    assert all(len(card) < 8000 for card in cards(spec).values())
    catalog.search("add a book", 5)
    base_url_for(spec, "https://own.test/api.json")
    for operation in spec.operations.values():
        url = re.sub(r"\{\w+\}", "1", spec.url(operation)) + "?shelf=1&ids=2"
        catalog.advise(
            operation.method, url, [("content-type", "application/json")], b'{"author": {"books": [{}]}}'
        )
        assert 200 <= rehearsed(catalog, operation.method, url, b"{}")[0] < 300
    diff_specs(library(), spec)
    diff_specs(spec, library())


def containers(value):
    if isinstance(value, dict | list):
        yield value
        for item in value.values() if isinstance(value, dict) else value:
            yield from containers(item)


def damaged(chance):
    data = library_data()
    if chance.random() < 0.3:
        data["swagger"] = data.pop("openapi") and "2.0"
    places = [place for place in containers(data) if place]
    for place in chance.sample(places, 12):
        keys = [*place, *chance.sample(KEYWORDS, 3)] if isinstance(place, dict) else range(len(place))
        place[chance.choice(keys)] = deepcopy(chance.choice(ODDITIES))
    return data


@pytest.mark.parametrize("seed", range(3))
def test_fuzzed_structure(seed):
    chance, readable = random.Random(seed), 0
    for _ in range(60):
        try:
            spec = read(damaged(chance))
        except TinsmithError:
            continue
        exercise(spec)
        readable += 1
    assert readable > 40


def test_fuzzed_bytes():
    chance, outcomes = random.Random(1), set()
    for name, source, rounds in (
        ("a.yaml", LIBRARY.read_bytes(), 20),
        ("a.json", json.dumps(library_data()).encode(), 100),
    ):
        for _ in range(rounds):
            at, noise = (
                chance.randrange(len(source)),
                bytes(chance.choices(b'{}[]":,-&*!|#\n\t \x00\xffa1', k=2)),
            )
            try:
                exercise(read(source[:at] + chance.choice([b"", noise + source[at + 1 :]]), name))
                outcomes.add("read")
            except TinsmithError as error:
                assert error.details["file"] == name
                outcomes.add("refused")
    assert outcomes == {"read", "refused"}


names = st.sampled_from("ABCD")
schemas = st.recursive(
    names.map(ref)
    | st.sampled_from(["string", "integer", ["object", "null"]]).map(lambda name: {"type": name}),
    lambda inner: (
        st.dictionaries(st.sampled_from(["allOf", "oneOf", "anyOf"]), st.lists(inner, max_size=4), max_size=2)
        | st.dictionaries(st.sampled_from(["items", "additionalProperties"]), inner)
        | st.dictionaries(st.sampled_from(["author", "books"]), inner).map(
            lambda f: {"properties": f, "required": [*f]}
        )
    ),
    max_leaves=8,
)


@quick
@given(st.fixed_dictionaries(dict.fromkeys("ABCD", schemas)))
def test_any_tangle_of_schemas_works_and_equals_itself(tangle):
    data = api({"/a": {"post": taking(ref("A")) | returning(ref("B"))}}, components={"schemas": tangle})
    exercise(read(data))
    assert diff_specs(read(data), read(data | {"x-other": 1})) == []


@quick
@given(st.text(min_size=1))
def test_any_value_in_a_path_matches_its_template(value):
    match = catalog_of(library()).match("DELETE", f"https://library.test/v1/books/{quote(value, safe='')}")
    assert (match.operation.id, match.path_values) == ("deleteBook", {"id": value})


@quick
@given(st.text(), st.binary())
def test_any_text_can_be_a_query_a_url_or_a_body(text, body):
    catalog = catalog_of(library())
    scores = [hit.score for hit in catalog.search(text, 3)]
    assert len(scores) <= 3 and scores == sorted(scores, reverse=True)
    assert catalog.advise("GET", f"https://library.test/none/{text}", [], body)[0].startswith(
        "The library spec has no"
    )
    assert rehearsed(catalog, "POST", text, body)[0] == 200
