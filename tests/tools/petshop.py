"""A workspace whose tools call a small pet shop."""

SPEC = {
    "openapi": "3.0.0",
    "info": {"title": "Pets", "version": "1"},
    "paths": {
        "/pets": {
            "get": {"operationId": "listPets", "summary": "List pets", "responses": {}},
            "post": {
                "operationId": "addPet",
                "responses": {
                    "201": {
                        "description": "The pet",
                        "content": {
                            "application/json": {
                                "schema": {
                                    "type": "object",
                                    "properties": {"id": {"type": "integer"}, "name": {"type": "string"}},
                                }
                            }
                        },
                    }
                },
            },
        },
        "/pets/{id}": {"delete": {"operationId": "removePet", "responses": {}}},
    },
}
PETS = [{"id": 1, "name": "Rex", "kind": "dog"}, {"id": 2, "name": "Tom", "kind": "cat"}]
TOOLS = """
const API = "URL";
async function shop(method, path, body) {
  const headers = { Authorization: `Bearer ${Deno.env.get("NL_TOKEN")}` };
  const response = await fetch(API + path, { method, headers, body: body && JSON.stringify(body) });
  if (!response.ok) throw new Error(`${response.status} from the shop`);
  return response.json();
}
export async function listPets({ kind }) {
  return shop("GET", kind ? `/pets?kind=${kind}` : "/pets");
}
listPets.description = "List the pets in the shop.";
listPets.parameters = { type: "object", properties: { kind: { type: "string" } } };
export const addPet = async (pet) => shop("POST", "/pets", pet);
"""
LISTS = "assert.equal((await tools.listPets({}))[0].name, 'Rex')"


def open_shop(server, api, more_tools="", **settings):
    api.route("GET", "/pets", json=PETS)
    api.route("POST", "/pets", json={"id": 77, "name": "Kit"}, status=201)
    files = {
        "pets.json": SPEC | {"servers": [{"url": api.url}]},
        "tools.js": TOOLS.replace("URL", api.url) + more_tools,
    }
    return server.workspace(files, **{"allow": [api.host], "secrets": {"NL_TOKEN": [api.host]}, **settings})


def suite_of(**tests):
    head = 'import assert from "node:assert/strict";\nimport * as tools from "./tools.js";\n'
    return head + "".join(f'Deno.test("{name}", async () => {{ {body} }});\n' for name, body in tests.items())


def run(workspace, options=None, **tests):
    """Runs these tests, or with none, those that are there."""
    if tests:
        workspace.write({"tools.test.js": suite_of(**tests)})
    return workspace.post("/test", options)


def evidence(report, name):
    return next(tool for tool in report["tools"] if tool["name"] == name)


def error_of(report):
    [error] = [test["error"] for test in report["tests"] if not test["ok"]]
    return error
