"""A server's list of tools, as it is saved in a workspace, behind the protocol of every source."""

import asyncio
import json
import re
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from tinsmith.digests import digest_of
from tinsmith.sources.mcp.endpoint import McpEndpoint
from tinsmith.sources.messages import (
    Deliver,
    Invoked,
    Message,
    Send,
    Session,
    WholeResponse,
    has_twin_keys,
    plain_arguments,
    unique_keys,
)
from tinsmith.sources.names import names_word
from tinsmith.sources.openapi import rehearsal
from tinsmith.sources.openapi.diff import OperationChange, diff_specs
from tinsmith.sources.openapi.document import Document
from tinsmith.sources.openapi.model import Body, Content, Contract, Operation, Response
from tinsmith.sources.openapi.nodes import Node, clip, mapping, prose, text
from tinsmith.sources.openapi.outline import Detail, Outline, listed
from tinsmith.sources.openapi.parsing import parse_json, unreadable
from tinsmith.sources.openapi.schema import Schema
from tinsmith.sources.openapi.signatures import SignatureWriter
from tinsmith.sources.openapi.spec import Spec
from tinsmith.sources.openapi.usage import page_parameters
from tinsmith.sources.single_url import SingleUrlApi, described, named_operation

_JSON = "application/json"
_ARGUMENTS, _RESULT = ("params", "arguments"), ("result", "structuredContent")
"""Where a tool's own schemas are in the messages."""
_HANDSHAKE = ("server/discover", "initialize", "notifications/initialized", "ping")
_MESSAGE_KEYS = {"jsonrpc", "id", "method", "params"}
_FITS_A_RULE = re.compile(r"[\w./-]+")
_LEVELS = [
    (Detail(depth=3, prose=200, inner_prose=100, choices=30), 1800),
    (Detail(depth=2, prose=80, inner_prose=0, choices=12), 2400),
    (Detail(depth=0, prose=0, inner_prose=0, choices=8, optional=24), 100_000),
]
_FULL = [(Detail(depth=6, prose=1000, inner_prose=300, choices=1000), 100_000)]
_BRIEF = Detail(depth=0, prose=0, inner_prose=0, choices=6)


@dataclass(frozen=True, slots=True)
class _Tool:
    listed: Node
    takes: Schema
    gives: Schema | None

    @property
    def claims_to_read(self) -> bool:
        return mapping(self.listed.get("annotations")).get("readOnlyHint") is True

    @property
    def has_pages(self) -> bool:
        return bool(page_parameters(list(self.takes.properties)))


class McpApi(SingleUrlApi):
    url_setting = "mcp"
    usual_path = "/mcp"

    def __init__(self, file: str, source: bytes) -> None:
        root = mapping(parse_json(file, source))
        root = mapping(root.get("result")) or root
        if not isinstance(root.get("tools"), list):
            raise unreadable(file, "it has no list of `tools`", 1, "Add the MCP server by its URL.")
        server = mapping(root.get("serverInfo"))
        title = server.get("title") or server.get("name") or "MCP server"
        info = {"title": title, "version": server.get("version"), "description": root.get("instructions")}
        document = described(info, source, digest_of(source))
        self.tools: dict[str, _Tool] = {}
        operations = {}
        for number, each in enumerate(map(mapping, root["tools"])):
            if not (name := text(each.get("name"))) or name in operations:
                raise unreadable(file, f"tool {number + 1} has no name of its own")
            try:
                self.tools[name], operations[name] = _read_tool(document, str(number), name, each)
            except RecursionError:
                raise unreadable(file, f"the tool {clip(name, 60)} is nested too deeply") from None
        super().__init__(document, operations)

    def source(self, spec: Spec) -> "McpSource":
        return McpSource(spec, self)

    def read(self, message: Message) -> tuple[Operation | None, Invoked] | None:
        if message.method != "POST":
            return None
        try:
            sent = json.loads(message.body, object_pairs_hook=unique_keys)
        except (ValueError, RecursionError):
            sent = None
        match sent if isinstance(sent, dict) and sent.keys() <= _MESSAGE_KEYS else None:
            case {"method": "tools/call", "params": {"name": str(name)} as params}:
                writes = frozenset([name]) if _FITS_A_RULE.fullmatch(name) else None
                given = {} if has_twin_keys(params) else mapping(params.get("arguments"))
                calls = frozenset([(name, plain_arguments(given))])
                return self.operations.get(name), Invoked(tuple(writes or ()), writes, True, _SESSION, calls)
            case {"method": "tools/list"}:
                return None, Invoked(session=_SESSION)
            case {"method": str(method)} if method in _HANDSHAKE:
                return None, Invoked()
        return None, Invoked(writes=None)

    def arguments(self, message: Message) -> Node | None:
        with suppress(ValueError, RecursionError):
            match json.loads(message.body, object_pairs_hook=unique_keys):
                case {"params": {"name": _, "arguments": dict(given), **others}} if not others:
                    return given
        return None


async def _deliver(url: str, body: bytes, send: Send) -> WholeResponse:
    deliver = await asyncio.to_thread(_client)
    return await deliver(url, body, send)


_SESSION = Session(_deliver, "mcp-")


def _client() -> Deliver:
    """Import the client, for a thread to do: the SDK takes two seconds, in which other calls must go on."""
    from tinsmith.sources.mcp.client import deliver

    return deliver


def _read_tool(document: Document, number: str, name: str, tool: Node) -> tuple[_Tool, Operation]:
    """A listed tool, and its operation.

    Each schema becomes a file, since its references start from itself.
    """
    nodes: list[Node] = []
    for key in ("inputSchema", "outputSchema"):
        path = f"{number}/{key}"
        document.trees[path] = _anchored(mapping(tool.get(key)), path)
        nodes.append({"$ref": path})
    takes, gives = (Schema.of(document, node) for node in nodes)
    body = Body([Content(_JSON, Schema.of(document, _within(_ARGUMENTS, nodes[0])))], required=True)
    response = Response("200", "", [Content(_JSON, Schema.of(document, _within(_RESULT, nodes[1])))], [])
    description = text(tool.get("description")) or text(tool.get("title"))
    operation = named_operation(
        name, description, "", takes.properties, Contract([], body, [response], None, [])
    )
    return _Tool(tool, takes, gives if tool.get("outputSchema") else None), operation


def _anchored(node: Any, path: str) -> Any:
    if isinstance(node, list):
        return [_anchored(each, path) for each in node]
    if not isinstance(node, dict):
        return node
    local = {"$ref": path + ref} if (ref := text(node.get("$ref"))).startswith("#") else {}
    return {key: _anchored(value, path) for key, value in node.items()} | local


def _within(path: tuple[str, ...], node: Node) -> Node:
    for name in reversed(path):
        node = {"type": "object", "properties": {name: node}, "required": [name]}
    return node


class McpSource:
    def __init__(self, spec: Spec, api: McpApi) -> None:
        self._spec = spec
        self._tools = api.tools

    def signature(self, operation: Operation, writer: SignatureWriter) -> str:
        tool, outline = self._tools[operation.id], Outline({}, _BRIEF)
        fields, required = tool.takes.properties, tool.takes.required
        entries = [
            f"{name}{'' if name in required else '?'}: {outline.inline(fields[name], 120)}"
            for name in sorted(fields, key=lambda name: name not in required)
        ]
        arguments = f"{{ {listed(entries, 600)} }}" if entries else ""
        name = self._spec.call_name(operation) + "[.all]" * tool.has_pages
        return f"{name}({arguments}) -> {_returned(tool, 260)}"

    def card(self, operation: Operation, *, full: bool = False) -> str:
        spec, tool = self._spec, self._tools[operation.id]
        for detail, chars in _FULL if full else _LEVELS:
            outline = Outline({}, detail)
            arguments = list(outline.inside(tool.takes, 0, nested=False))
            if sum(map(len, arguments)) <= chars:
                break
        about = prose(operation.description, 10_000 if full else 600)
        was_cut = not full and (outline.was_cut or about != prose(operation.description, 10_000))
        lines = [
            f"# {prose(operation.id, 200)}: a tool of an MCP server",
            f"{spec.call_name(operation)}({{ {listed(sorted(tool.takes.required), 200) or '…'} }})",
            about and f"The server describes it as: {_quoted(about)}",
            "The server says that it only reads." if tool.claims_to_read else "",
            *(["Arguments:", *arguments] if arguments else []),
            f"Returns {_returned(tool, 20_000 if full else 750)}",
            "It has pages: `.all({…})` returns the items of every one." if tool.has_pages else "",
            "" if spec.base_url else spec.base_url_advice,
            f"The rest: cat @api/{spec.name}/full/{spec.api.card_names[operation.id]}.md" if was_cut else "",
        ]
        return "\n".join(filter(None, lines)) + "\n"

    def type_pages(self) -> dict[str, Callable[[], str]]:
        return {}

    def endpoint(self, operation: Operation) -> McpEndpoint:
        return McpEndpoint(self._spec, operation, self._tools[operation.id].takes)

    def rehearse(self, operation: Operation, message: Message) -> WholeResponse:
        tool = self._tools.get(operation.id)
        value = rehearsal.Sampler().value(tool.gives) if tool and tool.gives else {"id": 1}
        if tool:
            value = rehearsal.echo(json.loads(message.body)["params"].get("arguments"), value)
        answer = {"jsonrpc": "2.0", "result": {"structuredContent": value}}
        return 200, [("content-type", _JSON), rehearsal.REHEARSED], json.dumps(answer).encode()

    def changes(self, new: Spec) -> list[OperationChange]:
        """What changed in the tools. Their descriptions count too, since a model acts on them."""
        found = diff_specs(self._spec, new)
        for change in found:
            if change.field:
                own = ".".join(change.field.split(".")[len(_ARGUMENTS) :]) or change.field
                change.change = change.change.replace(f"`{change.field}`", f"`{own}`", 1)
        for name, after in new.api.tools.items() if isinstance(new.api, McpApi) else ():
            for sentence in _reworded(self._tools[name], after) if name in self._tools else ():
                where = {"operation": name, "method": "POST", "path": f"#{name}"}
                found.append(OperationChange.model_validate(where | {"change": sentence, "breaking": False}))
        return found

    def subject_of(self, change: OperationChange) -> Hashable:
        return change.operation

    def affects(self, change: OperationChange, operation: str | None, message: Message) -> bool:
        return change.operation == operation

    def seems_used(self, change: OperationChange, code: str) -> bool:
        operation = self._spec.operations.get(change.operation)
        in_code = self._spec.call_name(operation).rpartition(".")[2] if operation else change.operation
        return names_word(code, change.operation) or names_word(code, in_code)


def _quoted(words: str) -> str:
    """A server's words as data: on one line, and in quotes that they cannot close."""
    return json.dumps(clip(words, 10_000), ensure_ascii=False)


def _returned(tool: _Tool, chars: int) -> str:
    return Outline({}, _BRIEF).inline(tool.gives, chars) if tool.gives else "its text, parsed if that is JSON"


def _reworded(before: _Tool, after: _Tool) -> Iterator[str]:
    if (now := text(after.listed.get("description"))) != text(before.listed.get("description")):
        yield f"Its description is now: {_quoted(now)}."
    for name, field in after.takes.properties.items():
        if name in before.takes.properties and field.description != before.takes.properties[name].description:
            yield f"The description of `{name}` is now: {_quoted(field.description)}."
    if before.claims_to_read != after.claims_to_read:
        yield f"The server {'now says' if after.claims_to_read else 'no longer says'} that it only reads."
