"""From the tests that ran to what is known of each tool."""

from tinsmith.egress.exchange import Exchange
from tinsmith.testing.execution import TestExecution
from tinsmith.testing.proof import checks_refusal, checks_result
from tinsmith.testing.report import ToolEvidence, Use
from tinsmith.testing.tested_calls import TestedCall
from tinsmith.tools.access import TESTS_FILE


async def evidence_for(tool: str, executions: list[TestExecution]) -> ToolEvidence:
    """What the tests show about a tool. `executions` are those that called it."""
    passed = [execution for execution in executions if execution.error is None]
    requests = uses([call for execution in passed for call in execution.calls_of(tool)])
    reason = await _doubt(tool, executions)
    return ToolEvidence(
        name=tool,
        tested=reason is None,
        reason=reason,
        tests=[execution.recording.test for execution in executions],
        requests=requests,
        writes=sorted({use.rule for use in requests if use.write}),
    )


def uses(calls: list[TestedCall]) -> list[Use]:
    exchanges = [exchange for call in calls for exchange in call.exchanges]
    return list(
        {(each.method, each.url, each.rule, each.rehearsed): _use(each) for each in exchanges}.values()
    )


async def _doubt(tool: str, executions: list[TestExecution]) -> str | None:
    """Why the tool does not count as tested, if it does not."""
    if not executions:
        return f"No test calls it. Import it from ./tools.js in {TESTS_FILE}, and assert on its result."
    if failed := next((execution for execution in executions if execution.error), None):
        return f"Its test {failed.recording.test!r} fails."
    honest = [execution for execution in executions if not execution.replaced_fetch]
    if not honest:
        return "Its test or its code replaces fetch, which proves nothing. Leave it: requests are recorded."
    returning = [
        execution for execution in honest if any(not call.error for call in execution.calls_of(tool))
    ]
    if not returning:
        return "Its tests only see it throw. Add one in which it succeeds."
    for execution in returning:
        if await checks_result(execution, tool):
            return None
    # A gate returns nothing, so all that there is to check is when it throws.
    if all(call.value is None for execution in honest for call in execution.calls_of(tool)):
        for execution in honest:
            thrown = {call.error.code for call in execution.calls_of(tool) if call.error} - {"bad_arguments"}
            if thrown and await checks_refusal(execution, tool):
                return None
        return "It returns nothing that a test could check. Return what it did, and assert on that."
    return (
        "No assertion fails when its result is altered. Assert on exact values that it returns, "
        "not on types, on presence, or only on files that it writes."
    )


def _use(exchange: Exchange) -> Use:
    return Use(**{name: getattr(exchange, name) for name in Use.model_fields})
