"""The demo's story, played on a real Gitea whose monorepo belongs to "acme"."""

from tests.support.model import raw_call, say
from tests.support.server import Workspace
from tinsmith.demo.replay import TASK, next_message


def forge_tools(server, gitea):
    """Makes the workspace as a user would, and has the agent do the task. The server needs NL_FORGE_TOKEN."""
    spec = f"{gitea.url}/swagger.v1.json"
    created = server.cli("new", "owners", "--spec", spec, "--allow", gitea.host, "--secret", "NL_FORGE_TOKEN")
    assert created.returncode == 0, created.stderr
    workspace = Workspace(server, "owners")
    workspace.write({"tinsmith.toml": f'model = "{workspace.model.name}"\n{workspace.read("tinsmith.toml")}'})

    def respond(request):
        message = next_message(request["messages"], f"{gitea.url}/api/v1")
        calls = [call["function"] for call in message.get("tool_calls", ())]
        return raw_call(calls[0]["name"], calls[0]["arguments"]) if calls else say(message["content"])

    workspace.model.respond = respond
    run = workspace.chat(TASK)
    while run["approval"]:
        run = server.decide(run["approval"], "always")
    return workspace, run
