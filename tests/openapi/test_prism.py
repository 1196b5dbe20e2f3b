"""Requests built from cards, by hand and by `api`, are accepted by Prism, a mock that validates them."""

import json
import re
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from tests.openapi.card_reader import arguments_from, request_from
from tests.openapi.samples import LIBRARY, save
from tinsmith.sources.openapi import cards
from tinsmith.sources.openapi.endpoint import OpenApiEndpoint
from tinsmith.sources.openapi.spec import load_spec
from tinsmith.tools.api_credentials import with_credentials

PRISM = Path(__file__).resolve().parents[2] / ".tools" / "node_modules" / ".bin" / "prism"
pytestmark = pytest.mark.skipif(
    not PRISM.exists(), reason="Run: npm install --prefix .tools @stoplight/prism-cli"
)

# Prism takes seconds to start, so each mock serves several specs of one version.
SPREADS = {
    "OpenAPI 3": {
        "specs/petstore.yaml": 1,
        "specs/museum.yaml": 1,
        "specs/twilio.yaml": 6,
        "specs/github.json.gz": 30,
        "cases/allof-body.yaml": 1,
        "cases/deep-object-query.yaml": 1,
        "cases/multipart-body.yaml": 1,
        "cases/path-level-parameters.yaml": 1,
    },
    "Swagger 2": {
        "specs/alertmanager.yaml": 1,
        "specs/forgejo.json": 20,
        "specs/slack.json": 10,
        "cases/swagger2-form-and-body.yaml": 1,
    },
}


@contextmanager
def prism(file):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [PRISM, "mock", "--host", "127.0.0.1", "--port", str(port), "--multiprocess=false", file]
    log = file.with_suffix(".log")
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            while "Prism is listening" not in log.read_text():
                assert process.poll() is None, log.read_text()
                time.sleep(0.1)
            with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client:
                yield client
        finally:
            process.kill()


def add_to_mock(mock, spec, step):
    """Mounts every `step`th path under the spec's name, less its responses, which slow Prism down."""
    root = json.loads(json.dumps(spec.api.document.root).replace('"#/', f'"#/x-specs/{spec.name}/'))
    paths = dict(list(root.pop("paths").items())[::step])
    for path, item in paths.items():
        for method in item.keys() & {"get", "put", "post", "patch", "delete"}:
            inherited = {key: root[key] for key in ("security", "consumes") if key in root}
            item[method] = inherited | item[method] | {"responses": {"200": {"description": "Accepted"}}}
        mock["paths"][f"/{spec.name}{path}"] = item
    mock["x-specs"][spec.name] = only_reachable(root, spec.name, paths)
    mock["securityDefinitions"] |= root.get("securityDefinitions", {})
    mock["components"]["securitySchemes"] |= root.get("components", {}).get("securitySchemes", {})
    return [operation for operation in spec.operations.values() if operation.path in paths]


def only_reachable(root, name, paths):
    kept, pending, seen = {}, [paths], set()
    while pending:
        for pointer in set(re.findall(rf'"#/x-specs/{name}/([^"]+)"', json.dumps(pending.pop()))) - seen:
            seen.add(pointer)
            *folders, last = pointer.split("/")
            source, target = root, kept
            for folder in folders:
                source, target = source[folder], target.setdefault(folder, {})
            target[last] = source[last]
            pending.append(source[last])
    return kept


def through_api(spec, operation):
    endpoint = OpenApiEndpoint(spec, operation)
    built = endpoint.request([arguments_from(cards.card(spec, operation))], {})
    way = next(iter(endpoint.credential_places), [])
    built = with_credentials(built, [(each.place, each.name, f"{each.scheme} YTpi".strip()) for each in way])
    url = f"/{spec.name}{built.url.removeprefix(built.server)}"
    # The mock has no responses to offer.
    return {
        "method": built.method,
        "url": url,
        "headers": built.headers | {"accept": "*/*"},
        "content": built.body,
    }


@pytest.mark.stress
@pytest.mark.parametrize("version", SPREADS)
def test_requests_built_from_cards_are_accepted(shared, tmp_path, version):
    mock = {"openapi": "3.0.3"} if version == "OpenAPI 3" else {"swagger": "2.0"}
    mock |= {"info": {"title": "Mock", "version": "1"}, "paths": {}, "x-specs": {}}
    mock |= {"securityDefinitions": {}, "components": {"securitySchemes": {}}}
    sources = {shared / file: step for file, step in SPREADS[version].items()}
    requests = {}
    for path, step in (sources | ({LIBRARY: 1} if "openapi" in mock else {})).items():
        spec = load_spec(path)
        for operation in add_to_mock(mock, spec, step):
            request = request_from(cards.card(spec, operation))
            request["url"] = f"/{spec.name}" + request["url"].removeprefix(spec.servers(operation)[0])
            requests[spec.name, operation.id] = request
            requests[spec.name, operation.id, "api"] = through_api(spec, operation)

    with prism(save(tmp_path / "mock.json", mock)) as client:
        answers = {key: client.request(**request) for key, request in requests.items()}
        refused = {
            key: (requests[key], answer.text) for key, answer in answers.items() if answer.status_code != 200
        }
        assert not refused, str(refused)
        assert len(answers) > 50
        for key, right, wrong in MISTAKES[version]:  # the mock does look
            request = {
                name: part.replace(right, wrong) if isinstance(part, str) else part
                for name, part in requests[key].items()
            }
            assert client.request(**request).status_code == 422, request


MISTAKES = {
    "OpenAPI 3": [
        (("library", "listBooks"), "floors=1|1", "floors=1,1"),
        (("library", "listBooks"), "pages[least]", "least"),
        (("library", "borrow"), "member=", "person="),
        (("library", "addBook"), '"title"', '"name"'),
    ],
    "Swagger 2": [(("swagger2-form-and-body", "joinWaitingList"), "householdRef", "household")],
}
