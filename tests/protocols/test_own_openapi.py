import subprocess

import pytest
from openapi_spec_validator import validate

from tests.support.server import TOKEN, Server, environment

INSTALL = "uv venv .tools/schemathesis && uv pip install --python .tools/schemathesis schemathesis==4.32.5"
SETTINGS = """
[checks]
# A schema cannot say that a name must be of a file that exists, or that a spec must parse.
positive_data_acceptance.enabled = false

[[operations]]
include-path-regex = "^/workspaces/\\\\{id\\\\}"
parameters = { "path.id" = "pets" }
"""


def test_the_document_names_the_token_and_our_errors(server):
    document = server.http.get("/openapi.json").json()

    validate(document)
    assert document["components"]["securitySchemes"]["token"]["scheme"] == "bearer"
    assert "HTTPValidationError" not in document["components"]["schemas"]
    operations = {
        f"{method} {path}": each for path, item in document["paths"].items() for method, each in item.items()
    }
    guarded = {name: each for name, each in operations.items() if each.get("security") != []}
    assert "get /healthz" not in guarded
    assert [name for name, each in guarded.items() if "4XX" not in each["responses"]] == []


@pytest.mark.stress
def test_schemathesis_finds_nothing(tmp_path, installed, api):
    schemathesis = installed("schemathesis/bin/schemathesis", INSTALL)
    (tmp_path / "schemathesis.toml").write_text(SETTINGS)
    # Under this ceiling, no rule that the fuzzer makes up can reach a real host.
    with Server(tmp_path / "home", TINSMITH_ALLOW=api.host) as server:
        server.workspace({"tools.js": "export const two = () => 2;"}, id="pets", allow=[])
        options = [
            "--seed=1",
            "--max-examples=5",
            "--phases=coverage,fuzzing",
            "--max-redirects=0",
            "--no-shrink",
        ]
        done = subprocess.run(
            [
                schemathesis,
                "run",
                f"{server.url}/openapi.json",
                "-H",
                f"Authorization: Bearer {TOKEN}",
                *options,
            ],
            cwd=tmp_path,
            env=environment(),
            capture_output=True,
            text=True,
        )

    assert done.returncode == 0, done.stdout + done.stderr
    assert "Traceback" not in server.log, server.log
    assert api.requests == []


def test_a_flag_is_true_or_false_and_a_405_names_every_method(server, workspace):
    coerced = server.http.post(f"{workspace.path}/chat", json={"message": "Hello", "rehearse": "no"})

    assert (coerced.status_code, coerced.json()["error"]["message"][:9]) == (422, "rehearse:")
    assert (
        server.http.post(f"{workspace.path}/files/a.md").headers["allow"] == "GET, HEAD, PUT, PATCH, DELETE"
    )
