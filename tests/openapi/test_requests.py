"""Searching for an operation, matching a request to one, advising on it and rehearsing it."""

import json

import pytest

from tests.openapi.samples import STRING, api, catalog_of, library, rehearsed, returning, taking

BASE = "https://library.test/v1"
JSON = [("Content-Type", "application/json; charset=utf-8")]
FORM = [("content-type", "application/x-www-form-urlencoded")]
BOOKS = "/books?shelf=science&pages[least]=1"


@pytest.fixture
def catalog():
    return catalog_of(library())


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("get rid of a book", "deleteBook"),
        ("how do I add a book", "addBook"),
        ("which books are there", "listBooks"),
        ("most recent book", "newestBook"),
        ("uplaod", "putScan"),
        ("getBook", "getBook"),
        ("POST /loans", "borrow"),
    ],
)
def test_search(catalog, query, expected):
    assert catalog.search(query, 1)[0].operation.id == expected


def test_search_across_specs_prefers_the_one_that_is_named(spec_from):
    shop = spec_from(api({"/books": {"get": {"summary": "List books"}}}), "shop.json")
    catalog = catalog_of(library(), shop)
    assert [catalog.search(f"list {name} books", 1)[0].spec.name for name in ("shop", "library")] == [
        "shop",
        "library",
    ]
    assert {hit.spec.name for hit in catalog.search("books", 9, "shop")} == {"shop"}
    assert len(catalog.search("", 100)) == 8
    assert catalog.search("zeppelin", 5) == []


@pytest.mark.parametrize(
    ("method", "url", "template"),
    [
        ("GET", f"{BASE}/books/7?x=1", "/books/{id}"),
        ("get", "https://LIBRARY.test:443/v1/books/", "/books"),
        ("GET", f"{BASE}/books/newest", "/books/newest"),
        ("DELETE", f"{BASE}/books/newest", "/books/{id}"),
        ("GET", f"{BASE}/books/a%2Fb", "/books/{id}"),
        ("PUT", f"{BASE}/books/7/scans/front/cover.png", "/books/{id}/scans/{path}"),
        ("GET", f"{BASE}/books/7/8", None),
        ("PATCH", f"{BASE}/books/7", None),
        ("GET", f"{BASE}1/books", None),
        ("GET", "https://library.test:8443/v1/books", None),
        ("GET", "https://other.test/v1/books", None),
    ],
)
def test_match(catalog, method, url, template):
    match = catalog.match(method, url)
    assert (match and match.url_template) == (template and BASE + template)


def test_match_tells_apart_suffixes_and_fixed_queries(spec_from):
    paths = ["/a?beta=true", "/a", "/a/{id}", "/a/{id}.json", "/a/{from}...{to}", "/b?only=1"]
    catalog = catalog_of(spec_from(api({path: {"get": {}} for path in paths})))
    urls = ["/a?x=1&beta=true", "/a?beta=false", "/a/1", "/a/1.json", "/a/x...y", "/b"]
    assert [catalog.match("GET", f"https://api.test{url}").operation.path for url in urls] == paths


@pytest.mark.parametrize(
    ("method", "path", "headers", "body", "note"),
    [
        ("GET", "/book/7", [], b"", "no such path. Nearest: GET /v1/books/{id} (@api/library/getBook.md)"),
        ("PATCH", "/books/7", [], b"", "only GET, DELETE"),
        ("GET", "/books/seven", [], b"", "path parameter 'id' must be of type integer"),
        ("GET", "/books?pages[least]=1", [], b"", "required query parameter 'shelf' is missing"),
        ("GET", "/books?shelf=x&pages[least]=1", [], b"", 'must be one of "fiction", "science"'),
        ("GET", f"{BOOKS}&ids=1,b", [], b"", "'ids' must be of type integer"),
        ("GET", f"{BOOKS}&perpage=5", [], b"", "Did you mean per_page"),
        ("POST", "/books", JSON, b"", "needs a body"),
        ("POST", "/books", JSON, b"{'title': 1}", "not valid JSON"),
        ("POST", "/books", [("content-type", "text/plain")], b'{"title": ""}', "must be application/json"),
        ("POST", "/books", JSON, b"{}", "required field body.title is missing"),
        (
            "POST",
            "/books",
            JSON,
            b'{"title": "", "author": {"name": 1}}',
            "author.name must be of type string",
        ),
        ("POST", "/loans", FORM, b"member=1&books=2", "required header parameter 'X-Branch' is missing"),
        ("POST", "/loans", [*FORM, ("x-branch", "1")], b"books=2", "required form field 'member' is missing"),
    ],
)
def test_advice_names_the_fault(catalog, method, path, headers, body, note):
    (advice,) = catalog.advise(method, BASE + path, headers, body)
    assert note in advice


def test_a_sound_request_or_an_unknown_host_gets_no_advice(catalog):
    assert catalog.advise("GET", f"{BASE}{BOOKS}&ids=1,2&floors=1|2&years=1&years=2", [], b"") == []
    assert catalog.advise("POST", f"{BASE}/books", JSON, b'{"title": "Emma", "extra": 1}') == []
    assert catalog.advise("HEAD", f"{BASE}/books/1", [], b"") == []
    assert catalog.advise("GET", "https://other.test/v1/nothing", [], b"") == []


def test_advice_follows_the_closest_alternative(spec_from):
    options = [STRING, {"type": "object", "required": ["a", "b"]}, {"type": "object", "required": ["c"]}]
    catalog = catalog_of(spec_from(api({"/a": {"post": taking({"oneOf": options})}})))

    def advice(body):
        return " ".join(catalog.advise("POST", "https://api.test/a", JSON, body))

    assert advice(b'"x"') == advice(b'{"c": 1}') == ""
    assert "body.c is missing" in advice(b"{}")
    assert "must be of type string or object, not integer" in advice(b"1")


def test_rehearsal_answers_from_the_example_or_the_schema_and_says_so(catalog):
    status, headers, body = rehearsed(catalog, "POST", f"{BASE}/loans", b"member=1")
    assert (status, json.loads(body)) == (201, {"id": 7, "due": "2031-05-04"})
    assert dict(headers) == {"content-type": "application/json", "x-tinsmith-rehearsed": "true"}
    book = json.loads(rehearsed(catalog, "POST", f"{BASE}/books", b'{"title": "Emma", "id": "x"}')[2])
    assert (book["id"], book["title"], book["binding"], book["author"]["name"]) == (
        1,
        "Emma",
        "hard",
        "string",
    )
    assert rehearsed(catalog, "DELETE", f"{BASE}/books/1", b"") == (
        204,
        [("x-tinsmith-rehearsed", "true")],
        b"",
    )
    assert rehearsed(catalog, "POST", "https://other.test/", b"") == (200, headers, b"{}")


def test_rehearsal_passes_over_a_mistaken_example(spec_from):
    schema = {"type": "object", "properties": {"a": STRING}, "example": ["wrong"]}
    catalog = catalog_of(spec_from(api({"/a": {"post": returning(schema)}})))
    assert json.loads(rehearsed(catalog, "POST", "https://api.test/a", b"")[2]) == {"a": "string"}
