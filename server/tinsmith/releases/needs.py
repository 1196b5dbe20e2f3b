"""What a release needs of the settings: stating it, finding what is missing, and adopting it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from tinsmith.egress.overlap import common, sample
from tinsmith.egress.rules import grants, parse_rule
from tinsmith.egress.target import parse_target
from tinsmith.errors import Invalid
from tinsmith.files.base import Files
from tinsmith.files.snapshot import Snapshot
from tinsmith.home import Home
from tinsmith.sources.messages import READ_METHODS
from tinsmith.sources.names import mentions_api
from tinsmith.tools.access import CODE_SUFFIXES
from tinsmith.tools.api_credentials import secrets_for
from tinsmith.workspace.editing import add_rule, editing, table
from tinsmith.workspace.release import Needs, ReleasedTool
from tinsmith.workspace.secret_settings import GoogleSigning, Secret
from tinsmith.workspace.settings import Schedule, Settings, validate_settings


def state_needs(home: Home, settings: Settings, snapshot: Snapshot, tools: Sequence[ReleasedTool]) -> Needs:
    code = code_of(snapshot)
    seen = {use.host for tool in tools for use in tool.operations}
    # Nothing shows where an untested tool goes, so it may need any host that it was allowed.
    blind = not all(tool.tested for tool in tools)
    hosts = [
        host
        for host in home.gate.hosts(settings)
        if blind
        or parse_rule(host).host in code
        or any(covers([f"* {host}"], f"GET {each}") for each in seen)
    ]
    keys = _keys_that_sign(settings, hosts)
    google = [key.sign for key in keys.values() if isinstance(key.sign, GoogleSigning)]
    token_hosts = [f"GET {parse_target(each.token_url).listing}" for each in google]
    hosts += [
        host for host in home.gate.hosts(settings) if any(covers([f"* {host}"], each) for each in token_hosts)
    ]
    variables = (
        keys.keys()
        | variables_named(snapshot)
        | (_sent_by_api(settings, hosts, tools) if mentions_api(code) else set())
    )
    written = settings.model_dump(mode="json", exclude_defaults=True)
    secrets, loops = written.get("secrets", {}), written.get("loops", {})
    # A tool that was switched off must not come back elsewhere with its grants.
    tools = [tool for tool in tools if tool.name not in settings.tools or settings.tools[tool.name].enabled]
    return Needs(
        hosts=sorted({rule for host in hosts for rule in _reading_rules(settings.allow or (), host)}),
        writes=granted_part(settings.allow or (), [write for tool in tools for write in tool.writes]),
        tool_writes={
            tool.name: granted
            for tool in tools
            if (granted := granted_part(_own_rules(settings, tool), tool.writes))
        },
        reads=_on_hosts(settings.reads, hosts),
        writing_gets=_on_hosts(settings.writes, hosts),
        graphql=_on_hosts(settings.graphql, hosts),
        secrets={name: secrets[name] for name in sorted(secrets) if name in variables},
        base_urls=settings.base_urls,
        # When a loop wakes and what it runs: its budget, `notify` and `auto_apply` are each operator's own.
        schedules={
            name: {key: loop[key] for key in loop if key in Schedule.model_fields}
            for name, loop in sorted(loops.items())
            if snapshot.stat(f"loops/{name}") or "run" in loop
        },
    )


def _keys_that_sign(settings: Settings, hosts: list[str]) -> dict[str, Secret]:
    """The signing keys that are bound to these hosts. The gate uses them, so code need not name them."""
    reached = [parse_rule(host) for host in hosts]
    return {
        name: secret
        for name, secret in settings.bound_secrets.items()
        if secret.sign and common(reached, [parse_rule(host) for host in secret.hosts])
    }


def variables_named(snapshot: Snapshot) -> set[str]:
    return set(re.findall(r"\bNL_\w+", code_of(snapshot), re.ASCII))


def _sent_by_api(settings: Settings, hosts: list[str], tools: Sequence[ReleasedTool]) -> set[str]:
    """The secrets that `api` would choose. Code need not name them."""
    used = {(use.host, use.spec or "") for tool in tools for use in tool.operations}
    used |= {(host, "") for host in set(hosts) - {host for host, _ in used} if "*" not in host}
    targets = ((parse_target(host if "://" in host else f"https://{host}"), spec) for host, spec in used)
    return {name for target, spec in targets for name in secrets_for(settings, spec, target)}


def require_modest(needs: Needs, tools: Sequence[ReleasedTool]) -> None:
    """Raise if a bundle asks to be granted a write that none of its tests makes."""
    seen = {tool.name: tool.writes for tool in tools}
    every_write = [write for writes in seen.values() for write in writes]
    excess = [rule for rule in needs.hosts if parse_rule(rule).method not in (None, *READ_METHODS)]
    excess += [rule for rule in needs.writes if not covers(every_write, rule)]
    for name, rules in needs.tool_writes.items():
        excess += [rule for rule in rules if not covers(seen.get(name, ()), rule)]
    if excess:
        message = f"The bundle asks for {excess[0][:200]!r}, a write that none of its tests makes."
        raise Invalid("bad_bundle", message, "Ask its author for a fresh export.")


def missing(home: Home, settings: Settings, needs: Needs) -> Needs:
    """The needs that the settings do not meet."""
    allow, reachable = settings.allow or (), [f"* {host}" for host in home.gate.hosts(settings)]

    def lacking(tool: str, rules: list[str]) -> list[str]:
        own = settings.tools[tool].allow if tool in settings.tools else ()
        return [rule for rule in rules if not covers([*allow, *own], rule)]

    return Needs(
        hosts=[host for host in needs.hosts if not covers(reachable, f"GET {parse_rule(host).listing}")],
        writes=lacking("", needs.writes),
        tool_writes={
            name: rest for name, rules in needs.tool_writes.items() if (rest := lacking(name, rules))
        },
        reads=[rule for rule in needs.reads if rule not in settings.reads],
        writing_gets=[rule for rule in needs.writing_gets if rule not in settings.writes],
        graphql=[rule for rule in needs.graphql if rule not in settings.graphql],
        secrets=_without(needs.secrets, settings.secrets),
        base_urls=_without(needs.base_urls, settings.base_urls),
        schedules=_without(needs.schedules, settings.loops),
    )


def as_settings(needs: Needs) -> Settings:
    """The settings that give exactly these needs. Raises Invalid if no settings could hold them."""
    return validate_settings(
        {
            "apis": {name: {"base_url": url} for name, url in needs.base_urls.items()},
            "reads": needs.reads,
            "writes": needs.writing_gets,
            "graphql": needs.graphql,
            "allow": needs.hosts + needs.writes,
            "tools": {name: {"allow": rules} for name, rules in needs.tool_writes.items()},
            "secrets": needs.secrets,
            "loops": needs.schedules,
        }
    )


def adopt(home: Home, workspace_id: str, needs: Needs) -> None:
    """Add what is missing to the settings. Whatever the operator has set already stays as it is."""
    settings = home.workspaces.settings(workspace_id)
    lacking = missing(home, settings, needs)
    with editing(home.workspaces.folder(workspace_id)) as document:
        if rules := lacking.hosts + lacking.writes:
            # A first rule ends the default of TINSMITH_ALLOW, so the hosts from there are written out.
            for rule in [*(home.gate.hosts(settings) if settings.allow is None else ()), *rules]:
                add_rule(document, rule)
        lists = {"reads": lacking.reads, "writes": lacking.writing_gets, "graphql": lacking.graphql}
        for key, added in lists.items():
            if added:
                document[key] = [*getattr(settings, key), *added]
        for name, rules in lacking.tool_writes.items():
            for rule in rules:
                add_rule(table(document, "tools", name), rule)
        for name, binding in lacking.secrets.items():
            only_hosts = isinstance(binding, dict) and list(binding) == ["hosts"]
            table(document, "secrets")[name] = binding["hosts"] if only_hosts else binding
        for name, url in lacking.base_urls.items():
            table(document, "apis", name)["base_url"] = url
        for name, schedule in lacking.schedules.items():
            table(document, "loops")[name] = schedule


def covers(rules: Iterable[str], narrow: str) -> bool:
    """Whether `rules` grant every request that the rule `narrow` names."""
    rule = parse_rule(narrow)
    return rule.method is not None and grants(map(parse_rule, rules), rule.method, sample(rule), rule.fields)


def code_of(snapshot: Files) -> str:
    assert isinstance(snapshot, Snapshot)
    return "\n".join(snapshot.text(path) for path in snapshot.contents if path.endswith(CODE_SUFFIXES))


def granted_part(rules: Sequence[str], seen: Iterable[str]) -> list[str]:
    """What the rules grant of the seen writes, and no more."""
    granted: set[str] = set()
    for write in seen:
        whole = covers(rules, write)
        granted.update([write] if whole else (part for part in _parts(write, rules) if covers(rules, part)))
    return sorted(granted)


def _parts(write: str, rules: Sequence[str]) -> Iterator[str]:
    """The write with its variables fixed as each rule fixes them, like `/repos/acme/*/issues`."""
    segments = _path(write).split("/")
    for rule in rules:
        fixed = dict(enumerate(_path(rule).partition("/**")[0].split("/")))
        narrowed = [
            fixed.get(at) or "*" if segment == "*" else segment for at, segment in enumerate(segments)
        ]
        yield write.replace(_path(write), "/".join(narrowed), 1)


def _path(rule: str) -> str:
    _, slash, path = rule.split()[-1].partition("#")[0].split("://", 1)[-1].partition("/")
    return slash + path


def _reading_rules(allow: Sequence[str], host: str) -> list[str]:
    """The rules that let a host be read. One that the settings narrow to some paths stays narrowed."""
    own = [rule for rule in _on_hosts(allow, [host]) if parse_rule(rule).method in (None, *READ_METHODS)]
    return own or [host]


def _on_hosts(rules: Iterable[str], hosts: Sequence[str]) -> list[str]:
    bare = {host.removeprefix("http://") for host in hosts}
    return sorted(rule for rule in rules if parse_rule(rule).listing.removeprefix("http://") in bare)


def _own_rules(settings: Settings, tool: ReleasedTool) -> Sequence[str]:
    return settings.tools[tool.name].allow if tool.name in settings.tools else ()


def _without(wanted: dict[str, Any], present: Iterable[str]) -> dict[str, Any]:
    return {name: value for name, value in wanted.items() if name not in present}
