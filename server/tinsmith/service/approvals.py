"""Answering what a run has asked."""

import asyncio
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from tinsmith.agent.conversation import CHAT
from tinsmith.egress.plans.steps import STEPS, plan_key
from tinsmith.egress.rules import parse_rule
from tinsmith.egress.scrub import PLACEHOLDER
from tinsmith.errors import Conflict, Forbidden, Invalid, TinsmithError
from tinsmith.home import Home
from tinsmith.loops.shapes import ITEM
from tinsmith.people.caller import Caller
from tinsmith.people.values import holdings
from tinsmith.runs.approvals import already_decided, no_such_approval
from tinsmith.runs.shapes import Approval, PlannedWrite
from tinsmith.service.runs import filters
from tinsmith.service.workspaces import inherited_hosts
from tinsmith.testing.formats import Fields
from tinsmith.tools.context import workspace_of
from tinsmith.wording import counted
from tinsmith.workspace.editing import add_rule, bind_secret, editing, table

Decision = Literal["once", "always", "plan", "read", "deny"]
_CREDENTIAL_FIELDS = ("password", "secret", "client_secret", "token", "api_key", "apiKey", "private_key")


@dataclass(frozen=True)
class Origin:
    """Where a question comes from."""

    message: str | None
    """What the caller had asked of the agent."""
    credentials: dict[str, str]
    """Whose value each secret that it sends has."""
    revoked: bool


async def list_approvals(
    home: Home, caller: Caller, *, limit: int, before: str | None = None, **equal: str | None
) -> list[Approval]:
    """Those that still wait."""
    return await home.run_store.approvals.pending(limit=limit, before=before, **filters(caller, equal))


async def oldest_approvals(home: Home, caller: Caller, *, limit: int, after: str | None) -> list[Approval]:
    """Those that have waited longest, and so expire first."""
    caller.require("admin", "approver")
    return await home.run_store.approvals.oldest(limit, after or "")


async def get_approval(home: Home, caller: Caller, approval_id: str) -> Approval:
    approval = await home.run_store.approvals.get(approval_id)
    if caller.only_own not in (None, approval.caller):
        raise no_such_approval(approval_id)
    return await with_before(home, caller, approval)


async def origin_of(home: Home, approval: Approval) -> Origin:
    run = await home.run_store.get(approval.run)
    requests: list[Approval | PlannedWrite] = [approval, *approval.plan]
    texts = {f"{each.url} {each.headers} {each.body}" for each in requests}
    names = sorted({name for text in texts for name in PLACEHOLDER.findall(text) if name.startswith("NL_")})
    own = set()
    with suppress(TinsmithError):  # the workspace may be gone, or its settings broken
        held = await holdings(home, await workspace_of(home, run), run.caller)
        own = {name for name, (key, _) in held.items() if key.caller == run.caller}
    return Origin(
        next((kind.input_of(run).message for kind in (CHAT, ITEM) if kind.includes(run)), None),
        {name: f"{run.caller}'s own" if name in own else "the server's" for name in names},
        await home.people.tokens.has_lost_access(run.caller),
    )


def may_answer(caller: Caller, approval: Approval) -> bool:
    return caller.role == "admin" or (caller.role == "approver" and caller.name != approval.caller)


def may_allow(caller: Caller, approval: Approval) -> bool:
    """An approver may deny a package, and only an admin may add one."""
    return may_answer(caller, approval) and (approval.kind != "package" or caller.role == "admin")


async def with_before(home: Home, caller: Caller, approval: Approval) -> Approval:
    """Add to a plan what its records held, for those who may answer. Only the call's tape has that."""
    if approval.call is None or not may_answer(caller, approval):
        return approval
    stored = await home.run_store.tapes.find(
        approval.workspace, approval.run, approval.call, plan_key(approval.id)
    )
    try:
        masked = [*home.workspaces.settings(approval.workspace).mask, *_CREDENTIAL_FIELDS]
    except TinsmithError:  # nothing says what must be masked
        return approval
    if stored:
        await asyncio.to_thread(_add_before, approval, stored.answer.body, Fields(masked, lambda _: "masked"))
    return approval


def _add_before(approval: Approval, steps: bytes, masking: Fields) -> None:
    for write, step in zip(approval.plan, STEPS.validate_json(steps), strict=True):
        if step.before:
            write.before = masking.in_data(step.before.value)
            write.creates = not step.before.exists


async def decide(
    home: Home,
    caller: Caller,
    approval_id: str,
    decision: Decision,
    reason: str | None = None,
    rule: str | None = None,
    skip: Collection[int] = (),
) -> Approval:
    """The run goes on by itself. With "always", `rule` replaces the one that the approval proposes."""
    caller.require("admin", "approver")
    approvals = home.run_store.approvals
    approval = await approvals.get(approval_id)
    if caller.role != "admin" and approval.caller == caller.name:
        raise Forbidden("own_approval", "You cannot answer for a run of your own.", "Ask another approver.")
    if decision != "deny" and not may_allow(caller, approval):
        raise Forbidden("forbidden", "Only an admin can add a package.", "Ask an admin, or deny it.")
    if approval.decision is None and approval.expires < time.time():
        approval = await approvals.decide(approval, "expired", None)
        await home.runner.wake(approval.run)
    if approval.decision:
        raise already_decided(approval)
    if decision != "deny" and await home.people.tokens.has_lost_access(approval.caller):
        message = (
            f"The token of {approval.caller} has been revoked or has expired, so this cannot be allowed."
        )
        raise Conflict("caller_revoked", message, "Deny it.")
    approval.skip = _checked_skips(approval, decision, skip)
    if decision == "read":
        _offer_as_read(home, caller, approval)
        decision = "always"
    else:
        approval.read_rule = None
    if decision == "always" and not approval.read_rule:
        proposed, approval.rule = approval.rule, rule or approval.rule
        _check_lasting(home, approval)
        if caller.role != "admin":
            _check_within_question(approval, proposed)
    approval = await approvals.decide(approval, decision, caller.name, reason)
    try:
        if decision == "always":
            _grant_for_good(home, approval)
    finally:
        await home.runner.wake(approval.run)
    return approval


def _checked_skips(approval: Approval, decision: Decision, skip: Collection[int]) -> list[int]:
    if skip and decision != "plan":
        raise Invalid("bad_request", '`skip` goes only with the decision "plan".')
    if wrong := [index for index in skip if not 0 <= index < len(approval.plan)]:
        message = f"The plan has {counted(len(approval.plan), 'write')}, and none with the index {wrong[0]}."
        raise Invalid("bad_request", message, "Indexes start at 0.")
    return sorted(set(skip))


def _offer_as_read(home: Home, caller: Caller, approval: Approval) -> None:
    """It is kept as "always", with the rule for `reads` in the place of all else that this would add."""
    if not approval.read_rule:
        raise Invalid("no_rule", "Only the tool of an MCP server can be marked as a read here.")
    if caller.role != "admin":  # tests and rehearsals really send a read
        raise Forbidden("forbidden", "Only an admin can say that a tool only reads.", "Answer once or deny.")
    _check_lasting(home, approval)
    approval.rule, approval.rule_tool, approval.plain, approval.bind = None, None, [], {}


def _check_lasting(home: Home, approval: Approval) -> None:
    if approval.kind != "request" or not (approval.rule or approval.plain or approval.bind):
        raise Invalid("no_rule", "No rule can grant this for good.", "Answer once or deny.")
    home.workspaces.require_own(approval.workspace, "Answer once or deny, and grant it in its tinsmith.toml.")
    home.workspaces.settings(approval.workspace)  # broken settings cannot take a rule
    if approval.rule:
        parse_rule(approval.rule)


def _check_within_question(approval: Approval, proposed: str | None) -> None:
    """Refuse an approver's answer that grants more than was asked, such as a secret or another host."""
    if approval.plain or approval.bind:
        message = "Only an admin can bind a variable or mark it plain."
        raise Forbidden("forbidden", message, "Answer once or deny.")
    if approval.rule != proposed and not (
        approval.rule and proposed and _reach(approval.rule) == _reach(proposed)
    ):
        message = "An approver may edit a rule's path, but not its method or host."
        raise Forbidden("forbidden", message, "Ask an admin.")


def _reach(text: str) -> tuple[object, ...]:
    rule = parse_rule(text)
    return rule.method, rule.host, rule.subdomains, rule.port, rule.plain_http


def _grant_for_good(home: Home, approval: Approval) -> None:
    with editing(home.workspaces.folder(approval.workspace)) as document:
        if approval.read_rule:
            add_rule(document, approval.read_rule, "reads")
        elif approval.rule and approval.rule_tool:
            add_rule(table(document, "tools", approval.rule_tool), approval.rule)
        elif approval.rule:
            for rule in [*inherited_hosts(home, approval.workspace), approval.rule]:
                add_rule(document, rule)
        for name in approval.plain:
            table(document, "secrets").setdefault(name, "plain")
        for name, binding in approval.bind.items():
            bind_secret(document, name, **binding.model_dump(exclude_none=True))
