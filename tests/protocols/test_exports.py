import re
import subprocess

import jsonschema_rs
from openapi_spec_validator import validate
from ruamel.yaml import YAML

from tests.support.server import environment


def test_a_releases_document_is_valid_and_true(server, shop, new_caller):
    with server.client(new_caller()) as http:
        document = http.get(f"{shop.path}/openapi.json").json()
        answer = http.post(document["servers"][0]["url"] + "/tools/listPets", json={}).json()

    def fits(schema, value):
        return jsonschema_rs.is_valid({**document, "$ref": f"#/components/schemas/{schema}"}, value)

    validate(document)
    assert document["paths"].keys() == {"/tools/listPets", "/tools/addPet", "/tools/total"}
    assert answer["result"] == ["Rex"]
    assert fits("CallResult", answer)
    assert fits("addPet.arguments", {"name": "Tom"})
    assert not fits("addPet.arguments", {"name": 7})


def test_a_draft_has_nothing_to_export(server, workspace):
    assert server.http.get(f"{workspace.path}/skill").json()["error"]["hint"] == "Freeze it first."


def test_a_skills_own_command_calls_its_tool(server, shop, new_caller, tmp_path):
    done = server.cli("export", "skill", shop.id, tmp_path)

    assert done.returncode == 0, done.stderr
    _, front, body = (tmp_path / shop.id / "SKILL.md").read_text().split("---", 2)
    about = YAML(typ="safe").load(front)
    assert about["name"] == shop.id
    assert "List the pets." in about["description"]
    assert "Be kind to pets." in body
    command = re.search(r"curl .*TOOL.*", body)[0].replace("TOOL", "listPets")
    called = subprocess.check_output(command, shell=True, env=environment(TINSMITH_TOKEN=new_caller()))
    assert b'"result":["Rex"]' in called
