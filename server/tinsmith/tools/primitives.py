"""The eight primitives: their arguments, their descriptions and what runs them."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from tinsmith.errors import Invalid
from tinsmith.tools import execute, reading, writing
from tinsmith.tools.context import Context
from tinsmith.tools.contracts import PRIMITIVE_DESCRIPTIONS
from tinsmith.workspace.release import Tool


class Arguments(BaseModel):
    """What a primitive takes.

    A default here only makes a field optional: the function's own default is used.
    """

    model_config = ConfigDict(extra="forbid")


class Path(Arguments):
    path: str


class Cat(Path):
    offset: int = Field(1, ge=0, le=2**40)
    limit: int = Field(1, ge=1)


class Find(Arguments):
    query: str = Field("", max_length=2000)
    pattern: str = Field("", max_length=2000)
    path: str = ""

    @field_validator("query", mode="before")
    @classmethod
    def _joined(cls, query: Any) -> Any:
        """Join a list into lines, since models also send several questions that way."""
        return "\n".join(map(str, query)) if isinstance(query, list) else query


class Grep(Arguments):
    pattern: str = Field(max_length=10_000)
    path: str = ""


class Tree(Arguments):
    path: str = ""
    depth: int = Field(2, ge=1)


class Write(Path):
    content: str
    append: bool = False


class SearchAndReplace(Path):
    search: str = Field(min_length=1)
    replace: str
    all: bool = False


class Code(Arguments):
    code: str
    save: bool = False


@dataclass(frozen=True)
class Primitive:
    run: Callable[..., Awaitable[Any]]
    arguments: type[Arguments]
    kind: Literal["reads", "writes", "executes"]

    @property
    def tool(self) -> Tool:
        # Only types: titles, defaults and bounds would cost tokens on every model call.
        schema = self.arguments.model_json_schema()
        properties = {name: {"type": field["type"]} for name, field in schema["properties"].items()}
        parameters = {"type": "object", "properties": properties, "required": schema.get("required", [])}
        name = self.run.__name__
        return Tool(
            name=name, description=PRIMITIVE_DESCRIPTIONS[name], parameters=parameters, primitive=True
        )

    async def call(self, context: Context, arguments: dict[str, Any]) -> Any:
        try:
            # Models often send null for what they mean to leave out.
            checked = self.arguments(
                **{name: value for name, value in arguments.items() if value is not None}
            )
        except ValidationError as error:
            problems = "; ".join(f"{str(e['loc'][0])[:100]}: {e['msg']}" for e in error.errors()[:5])
            fields = self.arguments.model_fields
            signature = ", ".join(name + "?" * (not field.is_required()) for name, field in fields.items())
            raise Invalid("bad_arguments", problems, f"{self.run.__name__} takes {signature}.") from None
        return await self.run(context, **checked.model_dump(exclude_unset=True))


PRIMITIVES = {
    primitive.run.__name__: primitive
    for primitive in (
        Primitive(reading.cat, Cat, "reads"),
        Primitive(reading.find, Find, "reads"),
        Primitive(reading.grep, Grep, "reads"),
        Primitive(reading.tree, Tree, "reads"),
        Primitive(writing.write, Write, "writes"),
        Primitive(writing.search_and_replace, SearchAndReplace, "writes"),
        Primitive(writing.mkdir, Path, "writes"),
        Primitive(execute.execute_code, Code, "executes"),
    )
}
CONTRACTS = {name: primitive.tool for name, primitive in PRIMITIVES.items()}


def changes_files(tool: str) -> bool:
    """Whether a tool is one of the primitives that change files."""
    return tool in PRIMITIVES and PRIMITIVES[tool].kind == "writes"
