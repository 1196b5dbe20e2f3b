"""People with tokens of their own, and a release for them to use."""

import uuid

TOOLS = """
export async function ask({ url, method = "GET", secret = "NL_TOKEN" }) {
  const response = await fetch(url, { method, headers: { Authorization: `Bearer ${Deno.env.get(secret)}` } });
  return { status: response.status, body: await response.text(), saw: Deno.env.get(secret) };
}
ask.description = "Make a request with a secret.";
ask.parameters = { type: "object", properties: { url: { type: "string" } }, required: ["url"] };

export function add({ a, b }) { return a + b; }
add.description = "Add two numbers.";
add.parameters = { type: "object", properties: { a: { type: "number" }, b: { type: "number" } } };
"""


def released(server, files=None, **settings):
    workspace = server.workspace({"tools.js": TOOLS, **(files or {})}, **settings)
    workspace.freeze()
    return workspace


def code_of(response):
    return response.status_code, response.json()["error"]["code"]


class Person:
    def __init__(self, server, workspace=None, role="caller", name=None, **more):
        self.name = name or f"{role}-{uuid.uuid4().hex[:8]}"
        self.workspace = workspace
        workspaces = [] if role == "admin" else [workspace.id if workspace else "*"]
        request = {"name": self.name, "role": role, "workspaces": workspaces, **more}
        created = server.http.post("/tokens", json=request).raise_for_status().json()
        self.token, self.token_id = created["token"], created["id"]
        self.http = server.client(self.token)

    def post(self, path, body=None, **options):
        return self.http.post(self.workspace.path + path, json=body, **options)

    def add(self, **options):
        return self.post("/tools/add", {"a": 1, "b": 2}, **options)

    def ask(self, url, **arguments):
        return self.post("/tools/ask", {"url": url, **arguments}).raise_for_status().json()

    def chat(self, message="Hello", **options):
        return self.post("/chat", {"message": message}, **options)

    def store(self, value, name="NL_TOKEN"):
        return self.http.put(f"{self.workspace.path}/secrets/{name}", json={"value": value})

    def state(self, name="NL_TOKEN"):
        secrets = self.http.get(f"{self.workspace.path}/secrets").raise_for_status().json()
        return next(secret["state"] for secret in secrets if secret["name"] == name)

    def sign_in_link(self, name="NL_TOKEN"):
        return self.post(f"/secrets/{name}/sign-in").raise_for_status().json()["url"]
