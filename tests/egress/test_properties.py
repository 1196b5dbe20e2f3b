"""Rule matching and scrubbing, against simple models of what they promise."""

import base64
import json
import posixpath
import re
from contextlib import suppress
from itertools import pairwise
from urllib.parse import quote, unquote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tinsmith.egress.rules import grants, parse_rule, spell_rule
from tinsmith.egress.scrub import Scrubber, StreamScrubber
from tinsmith.egress.target import parse_target
from tinsmith.errors import Invalid

seeded = settings(derandomize=True, max_examples=200, deadline=None, database=None)

GLOBS = st.lists(st.sampled_from(["a", "b", "*", "**", "a*", "*b", "a*a"]), min_size=1, max_size=4)
PLAIN = st.lists(st.sampled_from(["a", "b", "ab", "aa"]), min_size=1, max_size=4)
PIECES = [
    "a",
    "b",
    "/",
    "/",
    ".",
    "..",
    "%2F",
    "%2e",
    "%252F",
    "%5C",
    "\\",
    ";",
    "%3F",
    "%",
    "*",
    "é",
    " ",
    "{",
]
TRICKY = st.lists(st.sampled_from(PIECES), max_size=7).map("".join)


def model(globs):
    parts = ("(/[^/]+)*" if glob == "**" else "/" + glob.replace("*", "[^/]*") for glob in globs)
    return re.compile("".join(parts))


@seeded
@given(GLOBS, PLAIN)
def test_stars_match_as_a_regular_expression_would(globs, segments):
    path = "/" + "/".join(segments)
    matched = parse_rule(f"POST api.test/{'/'.join(globs)}").matches("POST", f"https://api.test{path}")
    assert matched == bool(model(globs).fullmatch(path))


@settings(seeded, max_examples=600)
@given(st.sampled_from([["a", "*", "b"], ["a", "**"], ["a", "**", "b"]]), TRICKY)
def test_a_granted_path_stays_granted_however_a_server_reads_it(globs, middle):
    target = parse_target(f"https://api.test/a/{middle}/b")
    if parse_rule(f"POST api.test/{'/'.join(globs)}").matches("POST", target):
        for path in (target.path, unquote(target.path), unquote(unquote(target.path))):
            for reading in (
                path,
                path.replace("\\", "/"),
                re.sub(";[^/]*", "", path),
                path.partition("?")[0],
            ):
                assert model(globs).fullmatch(posixpath.normpath(reading))


@seeded
@given(TRICKY, st.sampled_from([None, "https://{region}.test/a/{id}", "/a/{x}{y}.json", "/{+path}"]))
def test_the_offered_rule_grants_its_request_and_urls_have_one_spelling(tail, template):
    target = parse_target(f"https://API.test.:443/a/{tail}")
    assert parse_target(target.url) == target
    rule = parse_rule(spell_rule("PUT", target, template))
    assert grants([rule], "PUT", target) and not grants([rule], "DELETE", target)


@seeded
@given(st.text("aP1 *./:#[]@?%é-\ud800", max_size=14) | st.text(max_size=14))
def test_any_text_is_a_rule_a_url_or_a_clear_error(text):
    for parse in (parse_rule, lambda host: parse_rule(parse_target(f"https://{host}").listing)):
        with suppress(Invalid):
            parse(text)


@pytest.mark.parametrize(
    ("rule", "url", "matches"),
    [
        ("API.test", "https://api.TEST.:443/x", True),
        ("https://api.test/", "https://api.test/x", True),
        ("api.test", "https://api.test:8443/", False),
        ("api.test", "https://api.test.evil.test/", False),
        ("*.api.test", "https://eu.api.test/", True),
        ("*.api.test", "https://api.test/", False),
        ("*.api.test", "https://evilapi.test/", False),
        ("bücher.test", "https://xn--bcher-kva.test/", True),
        ("[::1]:81", "http://[0:0::1]:81/", True),
        ("POST api.test/p/g%2Fp/issues", "https://api.test/p/g%2fp/issues/", True),
        ("POST api.test/p/g%2Fp/issues", "https://api.test/p/g/p/issues", False),
        ("POST api.test/" + "**/a/" * 12 + "b", "https://api.test" + "/a" * 2000, False),
    ],
    ids=lambda value: str(value)[:30],
)
def test_hosts_and_paths(rule, url, matches):
    assert parse_rule(rule).matches("POST", url) == matches


SECRETS = st.text('abcXYZ019/+=&"\\ é\n', min_size=8, max_size=24)
FILLER = st.text("#-\n", max_size=40)
ENCODINGS = [
    lambda before, value, after: (before + value + after).encode(),
    lambda before, value, after: quote(before + value + after, safe="").encode(),
    lambda before, value, after: json.dumps(before + value + after).encode(),
    lambda before, value, after: (before + value + after).encode().hex().encode(),
    lambda before, value, after: (before + value + after).encode("utf-16"),
    lambda before, value, after: base64.b64encode((before + value + after).encode()),
    lambda before, value, after: base64.urlsafe_b64encode((before + value + after).encode()),
]


@seeded
@given(SECRETS, FILLER, FILLER, st.sampled_from(ENCODINGS), st.lists(st.integers(0, 200), max_size=30))
def test_scrubbing_does_not_depend_on_where_chunks_end(value, before, after, encode, cuts):
    scrubber = Scrubber.of([("NL_A", value), ("NL_B", "another-secret")])
    data = encode(before, value, after) + b" another-secret"
    stream = StreamScrubber(scrubber)

    edges = [0, *sorted(cuts), None]
    clean = b"".join(stream.feed(data[start:end], last=end is None) for start, end in pairwise(edges))

    assert clean == scrubber.scrub(data, set())
    assert stream.found == {"NL_A", "NL_B"}
    assert not any(spelling in clean for spelling in scrubber.names)


@seeded
@given(st.lists(st.binary(max_size=30), max_size=8))
def test_bytes_with_no_secret_pass_unchanged(chunks):
    stream = StreamScrubber(Scrubber.of([("NL_A", "a-long-enough-value")]))
    chunks = [chunk + b"a-long-enough-valu!" for chunk in chunks]
    clean = b"".join(stream.feed(chunk, last=False) for chunk in chunks) + stream.feed(b"", last=True)
    assert clean == b"".join(chunks)
