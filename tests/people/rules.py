"""Who may use each route. A route with no line here fails test_every_route.py.

In a path or a body, $workspace is a release that the callers may use, whose draft has since been edited;
$spare is another, for routes that change it; $run, $conversation and $approval are the owner's.
A path's {parameter} is filled from PARAMETERS, unless the rule has a `path` of its own.
"""

from typing import Any, NamedTuple

ADMIN = {"admin"}
APPROVERS = ADMIN | {"approver"}
OWNER = ADMIN | {"owner"}
OWNER_AND_APPROVERS = OWNER | APPROVERS
USERS = OWNER_AND_APPROVERS | {"colleague", "gateway"}  # all who were given the workspace
SIGNED_IN = USERS | {"outsider"}
PUBLIC = SIGNED_IN | {"stranger"}
NO_TOKEN_WILL_DO: set[str] = set()  # it takes a signature


class Rule(NamedTuple):
    allowed: set[str]
    body: Any = None
    path: str | None = None


PARAMETERS = {
    "/workspaces/{id}/conversations": "/workspaces/$workspace@live/conversations",
    "/workspaces/{id}": "/workspaces/$workspace",
    "/runs/{id}": "/runs/$run",
    "/approvals/{id}": "/approvals/$approval",
    "/tools/{name}": "/tools/add",
    "/secrets/{name}": "/secrets/NL_TOKEN",
    "/hooks/{id}/{name}": "/hooks/$workspace/none",
    "/loops/{name}": "/loops/none",
    "/notify/{name}": "/notify/none",
    "/workflows/{name}": "/workflows/sum",
    "{conversation}": "$conversation",
    "{model}": "$workspace",
    "{path:path}": "data/note.txt",
    "{n}": "1",
    "{number}": "1",
    "{seq}": "1",
    "{ref}": "$workspace",
}

STALE = {"version": ""}
HELLO = [{"id": "1", "role": "user", "content": "Hello"}]
MCP_CALL = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "add", "arguments": {}}}

RULES = {
    "GET /healthz": Rule(PUBLIC),
    "GET /openapi.json": Rule(SIGNED_IN),
    "GET /metrics": Rule(APPROVERS),
    "POST /doctor": Rule(ADMIN),
    "POST /workspaces/{id}/rules": Rule(ADMIN, {"rule": "a.test"}, path="/workspaces/$spare/rules"),
    # Pages
    "GET /": Rule(SIGNED_IN),
    "GET /ui/login": Rule(PUBLIC),
    "GET /ui/static/{name}": Rule(PUBLIC, path="/ui/static/style.css"),
    "GET /ui/{rest:path}": Rule(SIGNED_IN),
    "GET /ui/w/{ref}": Rule(USERS),
    "GET /ui/w/{ref}/chat/{conversation}": Rule(OWNER),
    "GET /ui/w/{ref}/chat/{conversation}/files": Rule(OWNER),
    "GET /ui/w/{ref}/conversations": Rule(USERS),
    "GET /ui/w/{ref}/secrets": Rule(USERS),
    "GET /ui/w/{ref}/setup": Rule(ADMIN),
    "GET /ui/runs/{id}/turn": Rule(OWNER_AND_APPROVERS),
    "POST /ui/w/{ref}/chat": Rule(USERS, {"message": "Hello"}),
    "POST /ui/w/{ref}/grants": Rule(ADMIN),
    "POST /ui/w/{ref}/notify/{name}/test": Rule(ADMIN),
    "DELETE /ui/w/{ref}/grants": Rule(ADMIN, path="/ui/w/$spare/grants?rule=absent.test"),
    "PUT /ui/w/{ref}/sharing": Rule(ADMIN, path="/ui/w/$spare/sharing"),
    "DELETE /ui/w/{ref}/sharing": Rule(ADMIN, path="/ui/w/$spare/sharing"),
    "PUT /ui/w/{ref}/model": Rule(ADMIN, STALE, "/ui/w/$spare/model"),
    "PUT /ui/w/{ref}/mappings": Rule(ADMIN, {"host": "absent.test", **STALE}, "/ui/w/$spare/mappings"),
    "PUT /ui/w/{ref}/apis/{name}/url": Rule(ADMIN, STALE, "/ui/w/$spare/apis/absent/url"),
    "PUT /ui/w/{ref}/bindings/{name}": Rule(
        ADMIN, {"scheme": "token", **STALE}, "/ui/w/$spare/bindings/NL_ABSENT"
    ),
    "DELETE /ui/w/{ref}/bindings/{name}": Rule(ADMIN, path="/ui/w/$spare/bindings/NL_ABSENT"),
    "POST /ui/w/{ref}/repair": Rule(ADMIN, path="/ui/w/$spare/repair"),
    "POST /ui/w/{ref}/workflows/{name}": Rule(USERS),
    "GET /ui/w/{ref}/files": Rule(ADMIN),
    "GET /ui/w/{ref}/files/{path:path}": Rule(ADMIN),
    "GET /ui/w/{ref}/history": Rule(ADMIN),
    "GET /ui/w/{ref}/history/{number}": Rule(ADMIN),
    "GET /ui/w/{ref}/operations": Rule(ADMIN),
    "GET /ui/w/{ref}/tools": Rule(ADMIN),
    "GET /ui/w/{ref}/tests": Rule(ADMIN),
    "POST /ui/advice": Rule(SIGNED_IN, {"code": "frozen", "message": "It is frozen."}),
    "GET /ui/w/{ref}/library": Rule(ADMIN),
    "GET /ui/w/{ref}/packages": Rule(ADMIN),
    "GET /ui/w/{ref}/releases": Rule(ADMIN),
    "GET /ui/w/{ref}/releases/{n}": Rule(ADMIN),
    "GET /ui/w/{ref}/releases/{n}/diff": Rule(ADMIN),
    "GET /ui/w/{ref}/drift": Rule(ADMIN),
    "GET /ui/w/{ref}/evals": Rule(ADMIN),
    "GET /ui/w/{ref}/workflows": Rule(ADMIN),
    "GET /ui/w/{ref}/loops": Rule(ADMIN),
    "GET /ui/w/{ref}/loops/{name}": Rule(ADMIN),
    "GET /ui/w/{ref}/loops/{name}/settings": Rule(ADMIN),
    "POST /ui/w/{ref}/loops/{name}/settings": Rule(ADMIN, STALE),
    "POST /ui/w/{ref}/evals": Rule(ADMIN, {"name": "no name", "task": "Walk.", "wanted": "Walked."}),
    "DELETE /ui/w/{ref}/evals/{name}": Rule(ADMIN, path="/ui/w/$spare/evals/absent"),
    "POST /ui/w/{ref}/workflows": Rule(ADMIN, {"name": "no name"}),
    "GET /ui/tokens": Rule(ADMIN),
    "POST /ui/tokens/{id}": Rule(ADMIN, STALE, "/ui/tokens/absent"),
    "GET /ui/inbox": Rule(APPROVERS),
    "GET /ui/proposals/{id}": Rule(ADMIN),
    "GET /ui/audit": Rule(APPROVERS),
    "GET /ui/approvals/{id}": Rule(OWNER_AND_APPROVERS),
    "GET /ui/approvals/{id}/steps/{number}": Rule(OWNER_AND_APPROVERS),
    "GET /ui/runs": Rule(APPROVERS),
    "GET /ui/runs/{id}": Rule(APPROVERS),
    "GET /ui/runs/{id}/outcome": Rule(APPROVERS),
    "GET /ui/runs/{id}/steps/{seq}": Rule(APPROVERS),
    "GET /ui/runs/{id}/prompts/{seq}": Rule(APPROVERS, path="/ui/runs/$run/prompts/$model_call"),
    "GET /ui/runs/{id}/rounds/{number}": Rule(ADMIN),
    # Loops
    "GET /loops": Rule(APPROVERS),
    "POST /hooks/{id}/{name}": Rule(NO_TOKEN_WILL_DO),
    "GET /workspaces/{id}/loops": Rule(APPROVERS),
    "POST /workspaces/{id}/loops": Rule(ADMIN, {"name": "walker", "goal": "Walk."}),
    "GET /workspaces/{id}/loops/{name}": Rule(APPROVERS),
    "DELETE /workspaces/{id}/loops/{name}": Rule(ADMIN),
    "GET /workspaces/{id}/loops/{name}/history": Rule(APPROVERS),
    "GET /workspaces/{id}/loops/{name}/days": Rule(APPROVERS),
    "GET /workspaces/{id}/loops/{name}/changes": Rule(APPROVERS),
    "GET /workspaces/{id}/loops/{name}/items": Rule(APPROVERS),
    "POST /workspaces/{id}/loops/{name}/tick": Rule(ADMIN),
    "POST /workspaces/{id}/loops/{name}/evolve": Rule(ADMIN),
    "POST /workspaces/{id}/loops/{name}/pause": Rule(ADMIN),
    "POST /workspaces/{id}/loops/{name}/resume": Rule(ADMIN),
    "POST /workspaces/{id}/loops/{name}/retry": Rule(ADMIN),
    # People
    "POST /ui/login": Rule(PUBLIC),
    "POST /ui/logout": Rule(PUBLIC),
    "GET /oauth/callback": Rule(PUBLIC),
    "POST /oauth/callback": Rule(PUBLIC),
    "GET /ui/login/oidc": Rule(PUBLIC),
    "GET /ui/login/callback": Rule(PUBLIC),
    "GET /.well-known/oauth-protected-resource": Rule(PUBLIC),
    "GET /.well-known/oauth-protected-resource/workspaces/{id}/mcp": Rule(PUBLIC),
    "GET /me": Rule(SIGNED_IN),
    "GET /tokens": Rule(ADMIN),
    "POST /tokens": Rule(ADMIN, {"name": "walker", "role": "admin"}),
    "DELETE /tokens/{id}": Rule(ADMIN, path="/tokens/walker"),
    "DELETE /secrets": Rule(ADMIN, path="/secrets?caller=nobody"),
    "POST /workspaces/{id}/bindings": Rule(ADMIN, {"secrets": []}),
    "GET /workspaces/{id}/secrets": Rule(USERS),
    "PUT /workspaces/{id}/secrets/{name}": Rule(USERS, {"value": "a-value-of-my-own"}),
    "DELETE /workspaces/{id}/secrets/{name}": Rule(USERS),
    "POST /workspaces/{id}/secrets/{name}/sign-in": Rule(USERS),
    # Using a release
    "GET /workspaces": Rule(SIGNED_IN),
    "GET /workspaces/{id}": Rule(USERS),
    "GET /workspaces/{id}/tools": Rule(USERS),
    "GET /workspaces/{id}/prompt": Rule(USERS),
    "GET /workspaces/{id}/openapi.json": Rule(USERS),
    "GET /workspaces/{id}/skill": Rule(USERS),
    "GET /workspaces/{id}/workflows": Rule(USERS),
    "GET /workspaces/{id}/workflows/{name}": Rule(USERS),
    "GET /v1/models": Rule(SIGNED_IN),
    "GET /v1/models/{model}": Rule(USERS),
    "POST /workspaces/{id}/tools/{name}": Rule(USERS),
    "POST /workspaces/{id}/chat": Rule(USERS, {"message": "Hello"}),
    "POST /workspaces/{id}/workflows/{name}": Rule(USERS),
    "POST /workspaces/{id}/mcp": Rule(USERS, MCP_CALL),
    "POST /workspaces/{id}/ag-ui": Rule(USERS, {"threadId": "$fresh", "runId": "1", "messages": HELLO}),
    "POST /v1/chat/completions": Rule(USERS, {"model": "$workspace", "messages": HELLO}),
    # Conversations and runs
    "GET /workspaces/{id}/conversations": Rule(USERS),
    "GET /workspaces/{id}/conversations/{conversation}/files": Rule(OWNER),
    "GET /workspaces/{id}/conversations/{conversation}/files/{path:path}": Rule(OWNER),
    "PUT /workspaces/{id}/conversations/{conversation}/files/{path:path}": Rule(
        USERS, "Mine", "/workspaces/$workspace@live/conversations/$fresh/files/note.txt"
    ),
    "DELETE /workspaces/{id}/conversations/{conversation}/files/{path:path}": Rule(
        OWNER, path="/workspaces/$workspace@live/conversations/emptied/files/data/note.txt"
    ),
    "DELETE /workspaces/{id}/conversations/{conversation}/files": Rule(
        OWNER, path="/workspaces/$workspace/conversations/emptied/files"
    ),
    "GET /runs": Rule(SIGNED_IN),
    "GET /runs/{id}": Rule(OWNER_AND_APPROVERS),
    "GET /runs/{id}/events": Rule(OWNER_AND_APPROVERS),
    "GET /runs/{id}/trace": Rule(OWNER_AND_APPROVERS),
    "GET /runs/{id}/prompts/{seq}": Rule(OWNER_AND_APPROVERS, path="/runs/$run/prompts/$model_call"),
    "GET /runs/{id}/journal": Rule(OWNER_AND_APPROVERS, path="/runs/$workflow_run/journal"),
    "GET /runs/{id}/write-up": Rule(ADMIN),
    "GET /runs/{id}/files/{path:path}": Rule(OWNER, path="/runs/$writing_run/files/data/note.txt"),
    "POST /runs/{id}/cancel": Rule(OWNER),
    "GET /approvals": Rule(SIGNED_IN),
    "GET /approvals/{id}": Rule(OWNER_AND_APPROVERS),
    "POST /approvals/{id}": Rule(APPROVERS, {"decision": "deny"}),
    "GET /audit": Rule(SIGNED_IN),
    # Authoring
    "POST /workspaces": Rule(ADMIN, {"id": "$spare"}),
    "GET /workspaces/{id}/files": Rule(ADMIN),
    "GET /workspaces/{id}/files/{path:path}": Rule(ADMIN),
    "PUT /workspaces/{id}/files/{path:path}": Rule(ADMIN),
    "GET /ui/w/{ref}/deletion": Rule(ADMIN),
    "GET /workspaces/{id}/deletion": Rule(ADMIN),
    "DELETE /workspaces/{id}": Rule(ADMIN),
    "DELETE /workspaces/{id}/releases/{n}": Rule(ADMIN),
    "DELETE /workspaces/{id}/pins/{name}": Rule(ADMIN),
    "PATCH /workspaces/{id}/conversations/{conversation}": Rule(OWNER, {"title": "$private"}),
    "DELETE /workspaces/{id}/conversations/{conversation}": Rule(
        SIGNED_IN, path="/workspaces/$workspace@live/conversations/absent"
    ),
    "PATCH /workspaces/{id}/files/{path:path}": Rule(
        ADMIN, {"to": "b.md"}, "/workspaces/$workspace/files/a.md"
    ),
    "DELETE /workspaces/{id}/files/{path:path}": Rule(ADMIN),
    "GET /workspaces/{id}/specs": Rule(ADMIN),
    "POST /workspaces/{id}/specs": Rule(ADMIN, path="/workspaces/$spare/specs?file=api.json"),
    "POST /workspaces/{id}/apis": Rule(ADMIN, body={"url": "https://no:login@127.0.0.1/mcp"}),
    "POST /workspaces/{id}/recorded-spec": Rule(ADMIN),
    "POST /workspaces/{id}/specs/{name}/update": Rule(ADMIN),
    "PUT /workspaces/{id}/specs/{name}": Rule(ADMIN, path="/workspaces/$spare/specs/absent?file=api.json"),
    "DELETE /workspaces/{id}/specs/{name}": Rule(ADMIN, path="/workspaces/$spare/specs/absent"),
    "GET /workspaces/{id}/specs/{name}/operations": Rule(ADMIN),
    "GET /workspaces/{id}/operations": Rule(ADMIN, path="/workspaces/$workspace/operations?q=me"),
    "POST /workspaces/{id}/test": Rule(ADMIN),
    "POST /workspaces/{id}/test/live": Rule(ADMIN),
    "GET /workspaces/{id}/library": Rule(ADMIN),
    "POST /workspaces/{id}/library/update": Rule(ADMIN),
    "GET /workspaces/{id}/library/{name}/versions": Rule(ADMIN),
    "GET /workspaces/{id}/notify": Rule(ADMIN),
    "POST /workspaces/{id}/notify": Rule(ADMIN, {"destination": "not a destination"}),
    "POST /workspaces/{id}/notify/signing/secret": Rule(ADMIN),
    "PUT /workspaces/{id}/notify/{name}": Rule(ADMIN, {"destination": "HOOK_TEAM"}),
    "DELETE /workspaces/{id}/notify/{name}": Rule(ADMIN),
    "POST /workspaces/{id}/notify/{name}/test": Rule(ADMIN),
    "GET /workspaces/{id}/packages": Rule(ADMIN),
    "POST /workspaces/{id}/packages": Rule(ADMIN, {"package": "not a package"}),
    "DELETE /workspaces/{id}/packages/{name:path}": Rule(ADMIN, path="/workspaces/$spare/packages/npm:none"),
    "GET /workspaces/{id}/history": Rule(ADMIN),
    "GET /workspaces/{id}/history/{number}": Rule(ADMIN),
    "POST /workspaces/{id}/history/{number}/restore": Rule(ADMIN),
    # Releases
    "POST /workspaces/{id}/freeze": Rule(ADMIN, path="/workspaces/$spare/freeze"),
    "POST /workspaces/{id}/unfreeze": Rule(ADMIN, path="/workspaces/$spare/unfreeze"),
    "GET /workspaces/{id}/releases": Rule(ADMIN),
    "POST /workspaces/{id}/releases": Rule(ADMIN),
    "GET /workspaces/{id}/releases/{n}": Rule(ADMIN),
    "GET /workspaces/{id}/releases/{n}/diff": Rule(ADMIN),
    "GET /workspaces/{id}/releases/{n}/bundle": Rule(ADMIN),
    "POST /workspaces/{id}/releases/{n}/activate": Rule(ADMIN, path="/workspaces/$spare/releases/1/activate"),
    "POST /releases": Rule(ADMIN),
    "POST /releases/preview": Rule(ADMIN),
    "GET /workspaces/{id}/drift": Rule(ADMIN),
    "POST /workspaces/{id}/repair": Rule(ADMIN, path="/workspaces/$spare/repair"),
    "GET /proposals": Rule(ADMIN),
    "GET /proposals/{id}": Rule(ADMIN),
    "POST /proposals/{id}/apply": Rule(ADMIN),
    "POST /proposals/{id}/discard": Rule(ADMIN),
    "POST /proposals/{id}/revert": Rule(ADMIN),
    # Evals
    "GET /workspaces/{id}/evals": Rule(ADMIN),
    "POST /workspaces/{id}/evals": Rule(ADMIN),
    "GET /evals": Rule(ADMIN),
    "GET /evals/{id}": Rule(ADMIN),
    "POST /evals/{id}/resume": Rule(ADMIN),
    # Improve
    "POST /workspaces/{id}/improve": Rule(ADMIN, {"eval": "none"}),
    "GET /improvements": Rule(ADMIN),
    "GET /improvements/{id}": Rule(ADMIN, path="/improvements/none"),
    "GET /improvements/{id}/rounds/{number}": Rule(ADMIN, path="/improvements/none/rounds/0"),
    "POST /improvements/{id}/resume": Rule(ADMIN, path="/improvements/none/resume"),
}
