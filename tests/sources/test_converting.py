"""Postman collections, HAR files, curl commands and discovery documents, as OpenAPI."""

import base64
import copy
import json
import random
import string
from contextlib import suppress

import pytest
from openapi_spec_validator import validate

from tinsmith.errors import TinsmithError
from tinsmith.sources.converted.formats import as_description
from tinsmith.sources.converted.values import is_name
from tinsmith.sources.kinds import load_description, source_of
from tinsmith.sources.openapi.spec import Spec

CURL = r"""# Bob's notes
export BASE=https://ann:hunter2pass@shop.test/api
curl -sS "$BASE/v2/orders/81723?expand=true&api_key=hunter2key" \
  -H 'X-Tenant: hunter2corp' -b 'sid=hunter2' | jq .
{"id": 81723, "total": 1.5, "note": null, "by": {"hunter2@shop.test": {"seen": true}}}
curl -XPOST ${BASE}/v2/orders \
  -H "Authorization: token hunter2token" -H 'Cookie: a=hunter2' \
  --data-raw $'{"item": "hunter2\'s", "count": 2}'
curl -u ann:hunter2pass -F file=@hunter2.png -F title=hunter2 "$BASE/v2/orders/$ORDER/photos" -o out.json
"""
POSTMAN = {
    "info": {
        "name": "Shop",
        "schema": "https://schema.getpostman.com/json/collection/v2.1.0/collection.json",
    },
    "auth": {
        "type": "apikey",
        "apikey": [{"key": "key", "value": "X-Shop"}, {"key": "value", "value": "hunter2"}],
    },
    "variable": [
        {"key": "base", "value": "https://{{host}}/{{version}}"},
        {"key": "host", "value": "shop.test"},
        {"key": "version", "value": "v2"},
        {"key": "store", "value": "hunter2store"},
        {"key": "password", "value": "hunter2pass"},
    ],
    "item": [
        {
            "name": "Orders",
            "item": [
                {
                    "name": "Change an order",
                    "request": {
                        "method": "PUT",
                        "description": "Sign in with hunter2pass. For example:\n```\nhunter2\n```",
                        "url": {
                            "host": ["{{base}}"],
                            "path": ["{{store}}", "orders", ":id"],
                            "query": [
                                {"key": "dry", "value": "true", "disabled": True, "description": "Try"}
                            ],
                            "variable": [{"key": "id", "value": "hunter2"}],
                        },
                        "body": {"mode": "raw", "raw": '{"count": {{n}}, // many\n"url": "http://hunter2"}'},
                    },
                    "response": [{"code": 201, "body": '{"token": "hunter2"}'}],
                }
            ],
        },
        {"name": "Log in", "request": "{{sso}}/login"},
    ],
}
DISCOVERY = {
    "kind": "discovery#restDescription",
    "name": "shop",
    "version": "v1",
    "rootUrl": "https://shop.test/",
    "servicePath": "",
    "schemas": {
        "Order": {"type": "object", "properties": {"parts": {"type": "array", "items": {"$ref": "Order"}}}}
    },
    "resources": {
        kind: {
            "methods": {
                "get": {
                    "httpMethod": "GET",
                    "path": "v1/{+name}",
                    "flatPath": f"v1/{kind}/{{{kind}Id}}",
                    "parameters": {
                        "name": {"location": "path", "type": "string", "required": True},
                        "size": {"location": "query", "type": "integer", "maximum": "50", "repeated": True},
                    },
                    "response": {"$ref": "Order"},
                }
            }
        }
        for kind in ("orders", "carts")
    },
}


def entry(url, answer, media_type="application/json", status=200):
    headers = [
        {"name": name, "value": "hunter2"} for name in (":authority", "Cookie", "sec-ch-ua", "X-CSRF-Token")
    ]
    content = {
        "mimeType": media_type,
        "encoding": "base64",
        "text": base64.b64encode(answer.encode()).decode(),
    }
    request = {
        "method": "GET",
        "url": url,
        "headers": headers,
        "cookies": [{"name": "a", "value": "hunter2"}],
    }
    return {"request": request, "response": {"status": status, "content": content}}


HAR = {
    "log": {
        "entries": [
            entry("https://www.shop.test/", "<html>", "text/html"),
            *[entry("https://ads.test/bid", "{}")] * 9,
            entry("https://api.shop.test/users/hunter2", '{"login": "hunter2"}'),
            entry("https://api.shop.test/teams/hunter2/keys", "[]"),
            entry("https://api.shop.test/teams/web/keys?page=2", '[{"id": 1}]'),
            entry("https://api.shop.test/status/flags", '{"data": 1}'),
            entry("https://api.shop.test/status/config", '{"data": 1}'),
            entry("https://api.shop.test/typo", "{}", status=404),
        ]
    }
}


def converted(content):
    data = (
        content
        if isinstance(content, bytes)
        else (content if isinstance(content, str) else json.dumps(content)).encode()
    )
    _, written = as_description("file", data)
    assert b"hunter2" not in written
    validate(document := json.loads(written))
    return document, document.get("x-tinsmith-warnings")


def fields(holder, media_type="application/json"):
    return holder["content"][media_type]["schema"]["properties"]


def test_names_and_descriptions_keep_no_login_query_or_password():
    basic = [{"key": "username", "value": "ann"}, {"key": "password", "value": "hunter2#word"}]
    about = "Use `hunter2#word` or hunter2bear at https://hunter2:x@shop.test/cities?near=hunter2. Ready?"
    request = {
        "url": "https://shop.test/cities",
        "description": about,
        "auth": {"type": "basic", "basic": basic},
    }
    collection = POSTMAN | {
        "variable": [{"key": "adminToken", "value": "hunter2bear"}],
        "item": [{"name": "https://shop.test/cities?q=hunter2", "request": request}],
    }

    operation = converted(collection)[0]["paths"]["/cities"]["get"]

    assert operation["operationId"] == "getCities"
    assert operation["description"] == "Use `…` or … at https://shop.test/cities Ready?"


def test_what_chooses_a_version_is_sent_again_and_no_other_value_is():
    commands = """curl 'https://shop.test/orders?api-version=2024-05-01-preview&version=3' \\
      -H 'Accept: application/vnd.shop+json; version=3' -H 'Shop-Version: 2022-06-28' -H 'X-Version: hunter2'
    curl https://shop.test/carts -H 'Accept: */*' -H 'Shop-Version: 1'
    curl https://shop.test/carts -H 'Accept: */*' -H 'Shop-Version: 2'
    """
    spec = Spec(
        "shop", load_description("shop.json", json.dumps(converted(commands)[0]).encode(), lambda _: None)
    )

    orders, carts = (source_of(spec).endpoint(each).request([], {}) for each in spec.operations.values())

    assert orders.query == "api-version=2024-05-01-preview"
    assert orders.headers == {"accept": "application/vnd.shop+json; version=3", "shop-version": "2022-06-28"}
    assert carts.headers == {}


def test_curl_commands_give_paths_schemas_and_ways_to_sign_in():
    document, _ = converted(CURL)

    assert document["servers"] == [{"url": "https://shop.test"}]
    read, create, upload = (next(iter(each.values())) for each in document["paths"].values())
    assert list(document["paths"]) == [
        "/api/v2/orders/{orderId}",
        "/api/v2/orders",
        "/api/v2/orders/{ORDER}/photos",
    ]
    assert [(p["name"], p["schema"]["type"]) for p in read["parameters"]] == [
        ("orderId", "string"),
        ("expand", "boolean"),
        ("x-tenant", "string"),
    ]
    assert fields(read["responses"]["200"]) == {
        "id": {"type": "integer"},
        "total": {"type": "number"},
        "note": {},
        "by": {
            "type": "object",
            "additionalProperties": {"type": "object", "properties": {"seen": {"type": "boolean"}}},
        },
    }
    assert fields(create["requestBody"]) == {"item": {"type": "string"}, "count": {"type": "integer"}}
    assert fields(upload["requestBody"], "multipart/form-data")["file"]["format"] == "binary"
    assert [list(each["security"][0]) for each in (read, create, upload)] == [
        ["api_key"],
        ["authorization"],
        ["basic"],
    ]


@pytest.mark.parametrize(
    "saved",
    [
        CURL.replace("\n", "\r\n").encode("utf-8-sig"),
        CURL.encode("utf-16"),
        CURL.replace(" -", "\xa0-"),
        f"Here's how:\n```sh\n{CURL}```\nThat's all.",
    ],
)
def test_commands_read_the_same_however_they_were_saved(saved):
    assert converted(saved) == converted(CURL)


@pytest.mark.parametrize(
    "command",
    [
        'curl ^"https://shop.test/a?b=c^&d=1^" ^\n  -H ^"X-E: f^" ^\n  --data-raw ^"^{^\\^"g^\\^":1^}^"',
        'curl \u201chttps://shop.test/a?b=c&d=1\u201d -H \u2018X-E: f\u2019 --json \u2018{"g":1}\u2019',
        "R=$(curl --max-time 5 --request POST --url https://shop.test/a?b=c&d=1 -sHX-E:f -d '{\"g\":1}')",
    ],
)
def test_other_spellings_of_a_command(command):
    assert converted(command) == converted("curl 'https://shop.test/a?b=c&d=1' -H 'X-E: f' -d '{\"g\":1}'")


def test_a_command_that_is_left_out_is_named():
    _, warnings = converted("sudo curl shop.test/a\n\ncurl <host>/b\ncurl -X PROPFIND shop.test/c\ncurl /d")

    assert warnings == [
        "Requests with the method PROPFIND were left out.",
        "The command on line 3 was left out, since it has no whole URL.",
        "The command on line 5 was left out, since it has no whole URL.",
    ]


def test_a_collection_resolves_where_the_api_is_and_keeps_other_variables_as_parameters():
    document, warnings = converted(POSTMAN)

    change = document["paths"]["/v2/{store}/orders/{id}"]["put"]
    assert document["servers"] == [{"url": "https://shop.test"}]
    assert (change["operationId"], change["tags"]) == ("changeAnOrder", ["Orders"])
    assert change["parameters"][2] == {
        "name": "dry",
        "in": "query",
        "description": "Try",
        "schema": {"type": "boolean"},
    }
    assert fields(change["requestBody"]) == {"count": {}, "url": {"type": "string"}}
    assert list(change["responses"]) == ["201"]
    assert list(document["components"]["securitySchemes"].values()) == [
        {"type": "apiKey", "in": "header", "name": "X-Shop"}
    ]
    assert document["paths"]["/login"]["get"]["servers"] == [{"url": "https://sso.invalid"}]
    assert "{{sso}} has no value" in warnings[0]


def test_a_har_keeps_the_calls_that_succeeded_to_the_sites_own_api():
    document, warnings = converted(HAR)

    assert list(document["paths"]) == [
        "/users/{userId}",
        "/teams/{teamId}/keys",
        "/status/flags",
        "/status/config",
    ]
    assert [each["name"] for each in document["paths"]["/teams/{teamId}/keys"]["get"]["parameters"]] == [
        "teamId",
        "page",
    ]
    assert "components" not in document and "ads.test were left out" in warnings[0]


def test_discovery_methods_that_share_a_path_stay_apart():
    document, _ = converted(DISCOVERY)

    assert list(document["paths"]) == ["/v1/orders/{ordersId}", "/v1/carts/{cartsId}"]
    size = document["paths"]["/v1/carts/{cartsId}"]["get"]["parameters"][1]
    assert size["schema"] == {"type": "array", "items": {"type": "integer", "maximum": 50}}


def test_tokens_are_never_names():
    chance = random.Random(1)
    alphabets = (
        string.ascii_letters + string.digits,
        string.hexdigits[:16],
        string.ascii_lowercase + string.digits,
    )
    tokens = [
        "".join(chance.choices(each, k=size))
        for each in alphabets
        for size in (24, 32, 40)
        for _ in range(200)
    ]
    names = "getUserById oauth2 v1beta1 query_range sha256 ipv4Address"
    names += " numberOfEC2Instances __name__ @type match[] größe"

    assert list(filter(is_name, tokens)) == []
    assert [name for name in names.split() if not is_name(name)] == []


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ('<?xml version="1.0"?><definitions xmlns="http://schemas.xmlsoap.org/wsdl/"/>', "a WSDL file"),
        ('// Shop\nsyntax = "proto3";\nservice Shop {}', "a protobuf file"),
        ("asyncapi: 3.0.0\nx: {$ref: '#/components/schemas/A'}", "an AsyncAPI document"),
        ("#%RAML 1.0\ntitle: Shop", "a RAML file"),
        ("<!DOCTYPE html><pre>\ncurl https://shop.test</pre>", "a web page"),
        ('{"values": [], "_postman_variable_scope": "environment"}', "a Postman environment"),
        ("%PDF-1.7", "a PDF"),
        ("curl https://a.test/\ncurl 'https://a.test/", "line 2: a quote"),
        ('{"log": {"entries": []}}', "no requests"),
    ],
)
def test_anything_else_is_refused_by_its_name(workspace, content, name):
    answer = workspace.server.http.post(f"{workspace.path}/specs", params={"file": "shop"}, content=content)

    assert answer.status_code == 422 and name in answer.text, answer.text
    assert not (workspace.folder / "specs").exists()


def test_a_converted_spec_is_called_and_a_copy_dropped_by_hand_is_named(workspace, api, tmp_path):
    api.route("GET", "/v1/orders/7", json={"parts": []})
    (tmp_path / "shop.json").write_text(json.dumps(DISCOVERY | {"rootUrl": f"http://{api.host}/"}))

    assert workspace.server.cli("spec", "add", workspace.id, tmp_path / "shop.json").returncode == 0
    assert workspace.value("await api.shop.ordersGet({ ordersId: 7 })") == {"parts": []}
    workspace.write({"specs/z.json": POSTMAN})
    assert "is a Postman collection" in workspace.get("/specs")[1]["error"]["message"]


def damaged(chance, sample):
    if isinstance(sample, str):
        pieces = [*"'\"\\$^{}\n@?&=/:[<\0", "{{", "curl ", " -d ", " -H ", "%ff", "://", "\u0663"]
        for _ in range(4):
            at = chance.randrange(len(sample))
            sample = sample[:at] + chance.choice(pieces) + sample[at + chance.randrange(4) :]
        return sample
    node = sample = copy.deepcopy(sample)
    while True:
        key = chance.choice(list(node) if isinstance(node, dict) else range(len(node)))
        if not (node[key] and isinstance(node[key], dict | list)) or chance.random() < 0.15:
            odd = [None, True, -1, 1.5, "", "{{base}}{{base}}", "{", "http://[", [], [None, []], {}, {"": {}}]
            node[key] = chance.choice(odd)
            return json.dumps(sample)
        node = node[key]


@pytest.mark.parametrize(
    "sample", [CURL, POSTMAN, HAR, DISCOVERY], ids=["curl", "postman", "har", "discovery"]
)
def test_a_damaged_file_is_converted_or_refused(sample):
    chance, read = random.Random(7), 0
    for _ in range(300):
        with suppress(TinsmithError):
            name, content = as_description("file.json", damaged(chance, sample).encode())
            read += bool(load_description(name, content, lambda _: None).operations)
    assert read > 100


def converted_text(file, content):
    return as_description(file, content.encode())[1].decode()


@pytest.mark.parametrize(
    ("command", "path"),
    [
        ("x.test/users/ann", "/users/{userId}"),
        ("x.test/users/ann.json", "/users/{userId}.json"),
        ("x.test/repos/acme/storefront/issues", "/repos/{repoId}/{id}/issues"),
        ("x.test/users/me", "/users/me"),
        ("x.test/users/search", "/users/search"),
        ("x.test/releases/latest", "/releases/latest"),
        ("x.test/analytics/funnel", "/analytics/funnel"),
        ("-X POST x.test/orders/reconcile", "/orders/reconcile"),
    ],
)
def test_a_word_after_a_collection_is_a_value_unless_apis_commonly_use_it(command, path):
    document = json.loads(converted_text("a.sh", f"curl {command}"))

    assert list(document["paths"]) == [path]
    assert ("x-tinsmith-warnings" in document) == ("{" in path)


def test_names_in_keys_path_variables_and_prose_are_not_kept():
    url = {"raw": "https://x.test/who/:login", "variable": [{"key": "login", "value": "zelda"}]}
    answer = {"body": json.dumps({"byLogin": {"quentin": {"login": "quentin"}}})}
    items = [
        {"request": {"url": url, "description": "Finds zelda. Takes a login (e.g. yorick) or an id."}},
        {"request": {"url": "https://x.test/badge/zelda"}, "response": [answer]},
    ]
    kept = converted_text("a.json", json.dumps({"info": POSTMAN["info"], "item": items}))

    assert not [name for name in ("zelda", "quentin", "yorick") if name in kept]
    assert "Takes a login or an id." in kept and "byLogin" in kept


def test_a_collection_as_people_write_and_paste_it():
    item = {"name": "Créer un élève", "request": "https://x.test/a", "response": [{"code": "201"}]}
    content = json.dumps({"info": POSTMAN["info"], "item": [item]})

    operation = json.loads(converted_text("a.json", content))["paths"]["/a"]["get"]
    assert (operation["operationId"], list(operation["responses"])) == ("creerUnEleve", ["201"])
    with pytest.raises(TinsmithError) as refused:
        converted_text("a.json", f"```json\n{content}\n```")
    assert "Remove the ``` lines" in refused.value.hint
