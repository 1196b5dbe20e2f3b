"""Small specs to test with."""

import json
from functools import cache
from pathlib import Path

from tinsmith.sources.kinds import rehearse
from tinsmith.sources.messages import Message
from tinsmith.sources.openapi.cards import card
from tinsmith.sources.openapi.spec import load_spec
from tinsmith.workspace.catalog import Catalog

SHARED = Path(__file__).resolve().parents[3] / "shared"
LIBRARY = Path(__file__).with_name("library.yaml")
STRING, INTEGER = {"type": "string"}, {"type": "integer"}


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    content = content if isinstance(content, str | bytes) else json.dumps(content, indent=1)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def load(path, content, **options):
    return load_spec(save(path, content), **options)


@cache
def library():
    return load_spec(LIBRARY)


def library_data():
    return json.loads(json.dumps(library().api.document.root))


def api(paths, **fields):
    info = {"title": "Test", "version": "1"}
    return {
        "openapi": "3.1.0",
        "info": info,
        "servers": [{"url": "https://api.test"}],
        "paths": paths,
        **fields,
    }


def returning(schema, **fields):
    return {
        "responses": {"200": {"description": "", "content": {"application/json": {"schema": schema}}}},
        **fields,
    }


def taking(schema, **fields):
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}, **fields}


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def cards(spec):
    return {name: card(spec, operation) for name, operation in spec.operations.items()}


def only_card(spec):
    (only,) = cards(spec).values()
    return only


def catalog_of(*specs):
    return Catalog({spec.name: spec for spec in specs}, {}, {})


def rehearsed(catalog, method, url, body):
    return rehearse(catalog.match(method, url, body), Message(method, url, body))
