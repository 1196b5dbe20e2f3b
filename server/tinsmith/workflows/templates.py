"""Prompts and conditions: a part of Jinja that reads JSON, calls nothing, and has a budget."""

import operator
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache, wraps
from typing import Any

import orjson
from jinja2 import StrictUndefined, Template, TemplateError, TemplateSyntaxError, Undefined, nodes
from jinja2.parser import Parser
from jinja2.runtime import Context, LoopContext
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer

from tinsmith.errors import Invalid, did_you_mean

MAX_PROMPT_CHARS = 1_000_000
MAX_WORKING_CHARS = 32_000_000
CPU_SECONDS = 2.0

_NODES = (
    *(nodes.Template, nodes.Output, nodes.TemplateData, nodes.If, nodes.For, nodes.CondExpr),
    *(nodes.Const, nodes.List, nodes.Tuple, nodes.Name, nodes.Getattr, nodes.Getitem, nodes.Slice),
    *(nodes.Filter, nodes.Test, nodes.Keyword, nodes.Compare, nodes.Operand, nodes.And, nodes.Or, nodes.Not),
    *(nodes.Neg, nodes.Add, nodes.Sub, nodes.Mul, nodes.Div, nodes.FloorDiv, nodes.Mod),
)
_FILTERS = "abs count default first float int items last length lower trim truncate upper"
_LIST_FILTERS = "list map max min reject rejectattr reverse select selectattr sort unique"
_TESTS = (
    "boolean defined eq equalto even false ge gt in le lt mapping ne none number odd string true undefined"
)
_LOOP_FIELDS = ("index", "index0", "first", "last", "length")
_ONLY_READS = "Templates only read the context. Compute the value in a tool state."


class _Budget:
    def __init__(self) -> None:
        self.deadline = time.thread_time() + CPU_SECONDS
        self.chars = MAX_WORKING_CHARS


_budget: ContextVar[_Budget] = ContextVar("budget")


def render(template: str, values: Mapping[str, Any]) -> str:
    with _budgeted():
        pieces, size = [], 0
        for piece in _template(template).generate(values):
            pieces.append(piece)
            size += len(piece)
            if size > MAX_PROMPT_CHARS:
                hint = "Use `each`, or keep the bulk in a tool state and give the model a summary."
                raise Invalid("bad_template", f"the prompt is over {MAX_PROMPT_CHARS:,} characters", hint)
        return "".join(pieces)


def evaluate(expression: str, values: Mapping[str, Any]) -> Any:
    """The value of an expression. A field that the context lacks gives None."""
    with _budgeted():
        value = _expression(expression).make_module(dict(values)).result  # type: ignore[attr-defined]
        return None if isinstance(value, Undefined) else value


def check(source: str, *, expression: bool = False) -> None:
    """Raise Invalid if a template or an expression cannot be used, with the `line` within the source."""
    with _budgeted():
        _expression(source) if expression else _template(source)


@contextmanager
def _budgeted() -> Iterator[None]:
    _budget.set(_Budget())
    try:
        yield
    except TemplateSyntaxError as error:
        raise Invalid("bad_template", str(error.message).rstrip("."), line=error.lineno) from None
    except (RecursionError, SyntaxError):
        raise Invalid("bad_template", "it is nested too deeply", _ONLY_READS) from None
    except (TemplateError, TypeError, ValueError, ArithmeticError, LookupError, AttributeError) as error:
        raise Invalid("bad_template", str(error)[:300].rstrip(".")) from None


def _spend(value: Any) -> Any:
    budget = _budget.get()
    budget.chars -= len(value) if isinstance(value, str | list) else 0
    if budget.chars < 0 or time.thread_time() > budget.deadline:
        raise Invalid("bad_template", "it takes too much time or memory", _ONLY_READS)
    return value


def _tick(value: Any) -> Any:
    _spend(None)
    return value


def _paced(items: Iterable[Any]) -> Iterator[Any]:
    return map(_tick, items)


def _plain(value: Any) -> Any:
    if isinstance(value, Undefined):
        value._fail_with_undefined_error()
    raise TypeError


def _to_json(value: Any, indent: int | None = None) -> str:
    try:
        return orjson.dumps(value, _plain, orjson.OPT_INDENT_2 if indent else 0).decode()
    except TypeError as error:
        raise error.__cause__ if isinstance(error.__cause__, TemplateError) else error from None


def _text(value: Any) -> str:
    if type(value) is Undefined:  # an inline `if` with no `else`
        return ""
    return value if isinstance(value, str) else _to_json(value)


def _join(items: Iterable[Any], separator: str = "", attribute: str | None = None) -> str:
    texts = [_spend(_text(_field(item, attribute))) for item in items]
    _budget.get().chars -= len(texts) * len(separator)
    return str(_tick(separator).join(texts))


def _sum(items: Iterable[Any], attribute: str | None = None) -> Any:
    return sum(_field(item, attribute) for item in items)


def _field(item: Any, attribute: str | None) -> Any:
    return item if attribute is None else _JINJA.getitem(item, attribute)


def _round(value: float, precision: int = 0) -> float:
    return round(float(value), precision)


def _metered(function: Callable[..., Any], *, for_lists: bool) -> Callable[..., Any]:
    # Jinja hands some filters a context first; `wraps` copies the mark that asks for it.
    subject = 1 if hasattr(function, "jinja_pass_arg") else 0

    @wraps(function)
    def metered(*args: Any, **kwargs: Any) -> Any:
        if for_lists and isinstance(args[subject], str):
            raise TypeError("a filter for lists was given text")
        value = function(*args, **kwargs)
        return _spend(list(_paced(value)) if isinstance(value, Iterator) else value)

    return metered


class _Missing(StrictUndefined):
    """A field that is not set. `if` may ask about it, and any other use is an error."""

    def __bool__(self) -> bool:  # type: ignore[override]
        return False


class _Jinja(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(("+", "*", "%"))

    def __init__(self) -> None:
        super().__init__(undefined=_Missing, finalize=_text, optimized=False, trim_blocks=True)
        simple: dict[str, Any] = {name: self.filters[name] for name in _FILTERS.split()}
        simple |= {"tojson": _to_json, "string": _text, "round": _round}
        listy: dict[str, Any] = {name: self.filters[name] for name in _LIST_FILTERS.split()}
        listy |= {"join": _join, "sum": _sum}
        self.filters = {name: _metered(f, for_lists=name in listy) for name, f in (simple | listy).items()}
        self.filters |= {"_tick": _tick, "_paced": _paced}
        self.tests = {name: self.tests[name] for name in (*_TESTS.split(), "==", "!=", "<", "<=", ">", ">=")}
        self.globals.clear()

    def getitem(self, obj: Any, argument: Any) -> Any:
        """Look up data only: `page.items` is the field, never Python's method."""
        _tick(obj)
        if isinstance(obj, LoopContext) and argument in _LOOP_FIELDS:
            return getattr(obj, argument)
        if isinstance(obj, Undefined):
            return obj
        try:
            return obj[argument]
        except (TypeError, LookupError):
            return self.undefined(f"there is no field {argument!r}")

    getattr = getitem  # type: ignore[assignment]

    def call_binop(self, context: Context, symbol: str, left: Any, right: Any) -> Any:
        for operand in (left, right):
            if not isinstance(operand, int | float):
                raise TypeError(f"{symbol} takes numbers, not {_to_json(operand)[:50]}")
        return {"+": operator.add, "*": operator.mul, "%": operator.mod}[symbol](left, right)


_JINJA = _Jinja()


class _Restrict(NodeTransformer):
    """Refuses what is not listed, and has every name and every turn of a loop look at the clock."""

    def generic_visit(self, node: nodes.Node, *_: Any, **__: Any) -> nodes.Node:
        _require_allowed(node)
        super().generic_visit(node)
        if isinstance(node, nodes.For):
            node.iter = _through("_paced", node.iter)
        return _through("_tick", node) if isinstance(node, nodes.Name) and node.ctx == "load" else node


def _through(name: str, node: nodes.Node) -> nodes.Filter:
    return nodes.Filter(node, name, [], [], None, None, lineno=node.lineno, environment=_JINJA)


def _require_allowed(node: nodes.Node) -> None:
    problem, hint = None, _ONLY_READS
    if isinstance(node, nodes.Call):
        problem, hint = "templates cannot call anything", "Use a filter, like `row | items`, or a tool state."
    elif not isinstance(node, _NODES) or (isinstance(node, nodes.For) and node.recursive):
        problem = f"templates cannot use Jinja's {type(node).__name__}"
    elif isinstance(node, nodes.Getattr) and node.attr.startswith("__"):
        problem = f"templates cannot reach {node.attr}"
    elif isinstance(node, nodes.List | nodes.Tuple):
        if not (getattr(node, "ctx", "") == "store" or all(isinstance(x, nodes.Const) for x in node.items)):
            problem = "a list that is written out holds only text and numbers"
    elif isinstance(node, nodes.Filter | nodes.Test):
        table = _JINJA.filters if isinstance(node, nodes.Filter) else _JINJA.tests
        known = sorted(name for name in table if name[0].isalpha())
        if node.name not in known:
            problem = f"there is no {type(node).__name__.lower()} {node.name!r}"
            hint = did_you_mean(node.name, known) or f"There are: {', '.join(known)}."
    if problem:
        raise Invalid("bad_template", problem, hint, line=node.lineno)


@lru_cache(maxsize=512)
def _template(source: str) -> Template:
    return _JINJA.from_string(_Restrict().visit(_JINJA.parse(source)))


@lru_cache(maxsize=512)
def _expression(source: str) -> Template:
    if source.lstrip().startswith("{{"):
        raise Invalid("bad_template", "this is an expression, not a template", "Leave out the {{ }}.")
    parser = Parser(_JINJA, source, state="variable")
    value = _Restrict().visit(parser.parse_expression())
    if not parser.stream.eos:
        parser.fail(f"unexpected {parser.stream.current.value!r}")
    tree = nodes.Template([nodes.Assign(nodes.Name("result", "store"), value, lineno=1)], lineno=1)
    return _JINJA.from_string(tree.set_environment(_JINJA))  # type: ignore[arg-type]
