"""The writes that a workspace has really made, and that none of its tests makes.

A tool that writes only what is missing passes its test with no write, once the work is done. It then looks
like a tool that only reads.
"""

from tinsmith.egress.api_moves import moves_here
from tinsmith.egress.policy import operation_for
from tinsmith.egress.rules import parse_rule, spell_rule
from tinsmith.egress.target import parse_target
from tinsmith.sources.messages import READ_METHODS
from tinsmith.store.tables.runs import audit
from tinsmith.testing.report import TestReport
from tinsmith.tools.context import Context

REQUESTS_LOOKED_AT = 5000
_MOST_NAMED = 20


async def untested_writes(context: Context, report: TestReport) -> list[str]:
    """Recent real writes that no test makes, as rules, for the hosts that the tested tools use."""
    uses = [use for tool in report.tools for use in tool.requests]
    if not uses:
        return []
    catalog = context.scope(await context.catalog()).catalog
    assert catalog
    moves = moves_here(context.workspace.settings, catalog, uses)  # the audit has the real destinations
    hosts = {moves.target(parse_target(use.url)).authority for use in uses}
    latest = audit.select().where(audit.c.workspace == context.workspace.id).order_by(audit.c.id.desc())
    recent = latest.limit(REQUESTS_LOOKED_AT).subquery()
    query = recent.select().where(
        recent.c.decision.in_(("granted", "approved")),
        recent.c.status < 400,
        recent.c.host.in_(hosts),
    )
    rows = await context.home.database.rows(query)
    caller = context.run.caller
    samples = {(row.method, row.host, row.operation or row.url, row.caller == caller): row for row in rows}
    tested = [parse_rule(rule) for rule in moves.rules({use.rule for use in uses})]
    found = set()
    for row in samples.values():
        target = parse_target(row.url)
        method = "POST" if row.method in READ_METHODS else row.method  # as rules name a GET that writes
        match = operation_for(catalog, row.method, row.url)
        # Where operations share a URL, a test of one says nothing of the others.
        names = {row.operation} & match.spec.operations.keys() if match and match.invoked else set()
        fitting = [rule for rule in tested if not rule.fields or names <= rule.fields]
        if not any(rule.matches(each, target) for rule in fitting for each in {method, row.method}):
            is_named = (
                match or row.caller == caller
            )  # with no template for it, another person's URL is theirs
            if is_named:
                found.add(spell_rule(method, target, match.url_template if match else None, names))
    return sorted(found)[:_MOST_NAMED]
