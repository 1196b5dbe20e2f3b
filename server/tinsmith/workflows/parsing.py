"""From a workflow's text to its states, or to everything that is wrong with it, by line."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

import jsonschema_rs
from pydantic import BaseModel, ValidationError

from tinsmith.errors import Invalid, did_you_mean
from tinsmith.workflows import templates
from tinsmith.workflows.document import Place, YamlDocument, read_yaml
from tinsmith.workflows.shapes import Branch, State, Workflow

MAX_WORKFLOW_BYTES = 100_000
MAX_FAULTS = 20
REJECTIONS = "rejections"
"""The field in which states see why a gate has sent the run back."""
_SHAPE = "A workflow has `start` and `states`; each state has `run`, `prompt` or `gate`, and perhaps `next`."
_PLAINLY = {
    "missing": "this is missing",
    "model_type": "this must be a mapping",
    "dict_type": "this must be a mapping",
    "string_type": "this must be text; put it in quotes",
    "tuple_type": "this must be a state's name, or a list of {when, to}",
    "too_short": "this is empty",
    "string_too_short": "this is empty",
}


class Fault(BaseModel):
    line: int
    message: str
    hint: str | None = None


_TOO_LARGE = Fault(
    line=1,
    message=f"a workflow may be at most {MAX_WORKFLOW_BYTES // 1000} KB",
    hint="Keep data in files that a tool state reads.",
)


def parse_workflow(path: str, text: str, tools: Collection[str] | None = None) -> Workflow:
    """Parse and check a workflow. Given `tools`, it may use no others.

    Raises Invalid with `file`, `line` and all `faults`.
    """
    parsed, faults = (None, (_TOO_LARGE,)) if len(text.encode()) > MAX_WORKFLOW_BYTES else _parse(text)
    if parsed and tools is not None:
        faults = (*faults, *_missing_tools(*parsed, tools))
    if parsed and not faults:
        return parsed[0]
    first = sorted(faults, key=lambda fault: fault.line)[:MAX_FAULTS]
    raise Invalid(
        "bad_workflow",
        "\n".join(f"{path}:{fault.line}: {fault.message}." for fault in first),
        first[0].hint,
        file=path,
        line=first[0].line,
        faults=[fault.model_dump() for fault in first],
    )


@lru_cache(maxsize=256)
def _parse(text: str) -> tuple[tuple[Workflow, YamlDocument] | None, tuple[Fault, ...]]:
    try:
        document = read_yaml(text)
        workflow = Workflow.model_validate(document.data)
    except Invalid as error:
        return None, (Fault(line=error.details["line"], message=error.message, hint=error.hint),)
    except ValidationError as error:
        return None, tuple(_misshapen(document, detail) for detail in error.errors()[:MAX_FAULTS])
    # A misspelt name leaves its state unreachable too, which would only distract.
    wiring = [*_unknown_states(workflow, document)] or [*_dead_ends(workflow, document)]
    contents = [fault for name in workflow.states for fault in _state_faults(workflow, document, name)]
    return (workflow, document), (*wiring, *contents, *_parameter_faults(workflow, document))


def _fault(document: YamlDocument, place: Place, problem: str, hint: str | None, within: int = 0) -> Fault:
    where = ".".join(part[:60] for part in place if isinstance(part, str))
    where = where.replace(".next.to", ".next").removesuffix(".[key]")
    return Fault(line=document.line(place, within), message=f"{where or 'the file'}: {problem}", hint=hint)


def _misshapen(document: YamlDocument, detail: Mapping[str, Any]) -> Fault:
    place = detail["loc"]
    if detail["type"] == "extra_forbidden":
        keys = (Workflow if len(place) == 1 else State if len(place) == 3 else Branch).model_fields
        hint = did_you_mean(place[-1], keys) or f"The keys here are: {', '.join(keys)}."
        return _fault(document, place, "there is no such key", hint)
    problem = _PLAINLY.get(detail["type"]) or detail["msg"].removeprefix("Value error, ")
    return _fault(document, place, problem, _SHAPE)


def _unknown_states(workflow: Workflow, document: YamlDocument) -> Iterator[Fault]:
    named: dict[Place, str | None] = {("start",): workflow.start}
    for name, state in workflow.states.items():
        named["states", name, "on_reject"] = state.on_reject
        named |= {("states", name, "next", n, "to"): branch.to for n, branch in enumerate(state.next)}
    unknown = [(place, name) for place, name in named.items() if name and name not in workflow.states]
    for place, name in unknown[:MAX_FAULTS]:
        hint = did_you_mean(name, workflow.states) or "Add the state. To end the run, leave `next` out."
        yield _fault(document, place, f"unknown state {name[:60]!r}", hint)


def _dead_ends(workflow: Workflow, document: YamlDocument) -> Iterator[Fault]:
    states = workflow.states
    sources = defaultdict(list)
    for name, state in states.items():
        for target in state.targets:
            sources[target].append(name)
    reached = _closure([workflow.start], {name: state.targets for name, state in states.items()})
    ending = _closure([name for name, state in states.items() if state.may_end], sources)
    for name in states:
        if name not in reached:
            hint = "Name it in a `next` or an `on_reject`, or remove it."
            yield _fault(document, ("states", name), "this state is unreachable", hint)
        elif name not in ending:
            hint = "A run ends at a state with no `next`, or when no `when` holds."
            yield _fault(document, ("states", name), "there is no way to end from this state", hint)


def _closure(first: Iterable[str], edges: Mapping[str, list[str]]) -> set[str]:
    found, pending = set(), list(first)
    while pending:
        if (name := pending.pop()) not in found:
            found.add(name)
            pending += edges[name]
    return found


def _state_faults(workflow: Workflow, document: YamlDocument, name: str) -> Iterator[Fault]:
    state, here = workflow.states[name], ("states", name)
    sources: dict[Place, str | None] = {(*here, "prompt"): state.prompt, (*here, "each"): state.each}
    sources |= {(*here, "next", n, "when"): branch.when for n, branch in enumerate(state.next)}
    for place, source in sources.items():
        try:
            if source:
                templates.check(source, expression=place[-1] != "prompt")
        except Invalid as error:
            yield _fault(document, place, error.message, error.hint, error.details.get("line", 0))
    for n, branch in enumerate(state.next[:-1]):
        if not branch.when:
            problem = "the branch before this has no `when`, so this one is unreachable"
            yield _fault(document, (*here, "next", n + 1), problem, "Put the branch with no `when` last.")
    if state.gate and not state.on_reject and "retries" in state.model_fields_set and state.retries:
        yield _fault(document, (*here, "retries"), "there is no on_reject", "Name the state to go back to.")
    for field, schema in state.sets.items():
        if field == REJECTIONS:
            yield _fault(document, (*here, "sets", field), "this name is taken", "Choose another.")
        yield from _schema_faults(document, (*here, "sets", field), {"properties": {field: schema}})


def _parameter_faults(workflow: Workflow, document: YamlDocument) -> Iterator[Fault]:
    if workflow.parameters.get("type") != "object":
        hint = "Write it like {type: object, properties: {path: {type: string}}, required: [path]}."
        yield _fault(document, ("parameters",), "this must be the JSON Schema of an object", hint)
    else:
        yield from _schema_faults(document, ("parameters",), workflow.parameters)


def _schema_faults(document: YamlDocument, place: Place, schema: dict[str, Any]) -> Iterator[Fault]:
    try:
        jsonschema_rs.validator_for(schema, offline=True)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        cause = str(error).partition("\n")[0][:200]
        yield _fault(document, place, f"not a JSON Schema: {cause}", "Write it like {type: string}.")


def _missing_tools(workflow: Workflow, document: YamlDocument, tools: Collection[str]) -> Iterator[Fault]:
    for name, state in workflow.states.items():
        if state.tool and state.tool not in tools:
            hint = did_you_mean(state.tool, tools) or "Export it from tools.js first."
            problem = f"tools.js has no tool {state.tool[:60]!r}"
            yield _fault(document, ("states", name, state.kind), problem, hint)
