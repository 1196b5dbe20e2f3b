"""A release as other tools read it: an OpenAPI document, and an Agent Skills folder.

Both describe calls to the server and hold no code, so that secrets, approvals and the audit still apply.
"""

import re
from collections.abc import Sequence
from importlib.resources import files
from string import Template
from typing import Any

import orjson

from tinsmith.releases.permissions import ToolPermissions
from tinsmith.workspace.release import Release, Tool

Json = dict[str, Any]
SCHEMAS = "#/components/schemas/"


def openapi_document(name: str, release: Release, tools: Sequence[Tool], url: str, answer: Json) -> Json:
    """A release's tools as an OpenAPI document. `answer` is the schema of a call's result, with `$defs`."""
    shapes = {
        "CallResult": {key: value for key, value in answer.items() if key != "$defs"},
        "Failure": {"type": "object", "properties": {"error": {"$ref": SCHEMAS + "Problem"}}},
        **answer["$defs"],
    }
    arguments = {_arguments_name(tool): _rooted(tool.parameters, _arguments_name(tool)) for tool in tools}
    return {
        "openapi": "3.1.0",
        "info": {"title": name, "version": str(release.release), "x-digest": release.digest},
        "servers": [{"url": url}],
        "security": [{"token": []}],
        "paths": {f"/tools/{tool.name}": {"post": _operation(tool)} for tool in tools},
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "schemas": {**shapes, **arguments},
        },
    }


def skill_folder(document: Json, tools: Sequence[Tool], instructions: str) -> dict[str, bytes]:
    """Each file of the skill by its path, which starts with the skill's name."""
    title, url = document["info"]["title"], document["servers"][0]["url"]
    name = re.sub(r"[^a-z0-9]+", "-", title.lower()).strip("-")
    abilities = " ".join(
        f"{tool.name}: {tool.description}" if tool.description else tool.name for tool in tools
    )
    description = " ".join(f"Use for tasks that the {title} tools can do. {abilities}".split())[:1024]
    template = Template(files(__package__).joinpath("skill.md").read_text(encoding="utf-8"))
    skill = template.substitute(
        # JSON strings are YAML. Some readers end the front matter at any three dashes.
        name=_json(name),
        description=_json(description).replace("---", "--\\u002d"),
        release=document["info"]["version"],
        title=title,
        url=url,
        server=url.rpartition("/workspaces/")[0],
        tools="\n\n".join(_section(tool, document) for tool in tools) or "None.",
        instructions=f"\n## Instructions\n\n{instructions.strip()}\n" if instructions.strip() else "",
    )
    return {
        f"{name}/SKILL.md": skill.encode(),
        f"{name}/references/openapi.json": orjson.dumps(document, option=orjson.OPT_INDENT_2),
    }


def _operation(tool: Tool) -> Json:
    def content(schema: str) -> Json:
        return {"content": {"application/json": {"schema": {"$ref": SCHEMAS + schema}}}}

    return {
        "operationId": tool.name,
        "description": tool.description,
        "requestBody": {"required": True, **content(_arguments_name(tool))},
        "responses": {
            "200": {"description": "The call ended; `ok` says how", **content("CallResult")},
            "202": {"description": "The call waits for a person. Do not repeat it", **content("CallResult")},
            "default": {"description": "The request was refused", **content("Failure")},
        },
    }


def _arguments_name(tool: Tool) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", lambda mark: f".{ord(mark[0]):x}.", tool.name) + ".arguments"


def _rooted(schema: Any, name: str) -> Any:
    """A schema whose references to its own parts point to its place in the document."""
    if isinstance(schema, list):
        return [_rooted(item, name) for item in schema]
    if not isinstance(schema, dict) or isinstance(schema.get("$id"), str):
        return schema
    return {
        key: SCHEMAS + name + value[1:]
        if key == "$ref" and isinstance(value, str) and value.partition("/")[0] == "#"
        else _rooted(value, name)
        for key, value in schema.items()
    }


def with_its_writes(tool: Tool, permitted: ToolPermissions | None) -> Tool:
    """The tool, with a description that ends with what it may write."""
    rules = [write.rule for write in permitted.writes] + permitted.unmade if permitted else []
    if rules:
        writes = f"It writes: {', '.join(rules)}."
    else:
        writes = "Its tests saw it make no writes." if tool.tested else "It is not tested, and may write."
    return tool.model_copy(update={"description": f"{tool.description}\n\n{writes}".strip()})


def _section(tool: Tool, document: Json) -> str:
    about = document["paths"][f"/tools/{tool.name}"]["post"]["description"].replace("\n\n", " ")
    return f"### {tool.name}\n\n{about}\n\n```json\n{_json(tool.parameters)}\n```"


def _json(value: Any) -> str:
    return orjson.dumps(value).decode()
