"""Adding a rule to a workspace's settings before any run has asked for it."""

from tinsmith.egress.rules import as_pasted, parse_rule
from tinsmith.errors import Conflict, Invalid, NotFound, did_you_mean
from tinsmith.home import Home
from tinsmith.people.caller import Caller
from tinsmith.service.binding import bind_as_specs_say
from tinsmith.service.workspaces import grant, inherited_hosts
from tinsmith.workspace.editing import add_rule, editing, table


async def allow(home: Home, caller: Caller, workspace_id: str, rule: str, tool: str | None) -> str:
    """Add a rule for the whole workspace, or for one tool of its releases. Gives the rule as it was saved."""
    caller.require("admin")
    home.workspaces.require_own(workspace_id)
    rule = as_pasted(rule)
    if tool is None:
        grant(home, caller, workspace_id, [*inherited_hosts(home, workspace_id), rule])
        return rule
    if parse_rule(rule).method is None:
        hint = f'Start it with a method, as in "POST {rule}".'
        raise Invalid("bad_rule", "A tool's own rule grants a write, and this one names none.", hint)
    release = (await home.workspaces.open(f"{workspace_id}@live")).release
    names = [each.name for each in release.tools] if release else []
    if tool not in names:
        message = f"The active release has no tool {tool[:100]!r}."
        raise NotFound("unknown_tool", message, did_you_mean(tool, names))
    with editing(home.workspaces.folder(workspace_id)) as document:
        add_rule(table(document, "tools", tool), rule)
    return rule


async def allow_hosts(
    home: Home, caller: Caller, workspace_id: str, hosts: list[str], secret: str | None
) -> None:
    """Allow hosts, and bind a new secret to them, in the place that their specs name."""
    caller.require("admin")
    if secret in home.workspaces.settings(workspace_id).secrets:
        raise Conflict("already_bound", f"{secret} is bound already.", "Change it in the list above.")
    if inherited := inherited_hosts(home, workspace_id):
        grant(home, caller, workspace_id, inherited)  # apart, so that the secret is not bound to these
    grant(home, caller, workspace_id, [*map(as_pasted, hosts)], [secret] if secret else [])
    if secret:
        await bind_as_specs_say(home, caller, workspace_id, [secret])
