"""The templates, and the words that they have for times, sizes and states."""

import time
from contextvars import ContextVar
from typing import Any
from urllib.parse import quote, urlencode

import jinja2
from markupsafe import Markup

from tinsmith.agent.conversation import CHAT, ChatInput
from tinsmith.agent.direct import TOOL, ToolInput
from tinsmith.evals import tables
from tinsmith.evals.report import EVAL, EvalInput
from tinsmith.evals.shapes import TRIAL, TrialInput
from tinsmith.improve.shapes import IMPROVE, ImproveInput
from tinsmith.loops.shapes import EVOLVE, ITEM, TICK, LoopInput
from tinsmith.runs.kinds import Kind
from tinsmith.runs.shapes import Run
from tinsmith.service.versions import version_of
from tinsmith.web import markup
from tinsmith.web.fields import fields_of
from tinsmith.web.remedies import advise
from tinsmith.wording import SPANS, counted, dollars, duration
from tinsmith.workflows.machine import WORKFLOW, WorkflowInput

PAGE_SIZE = 50
root: ContextVar[str] = ContextVar("root", default="")
"""Where the application is mounted. Every link starts with it, also in macros, which see no request."""
_NAMED_KINDS: tuple[Kind[Any, Any], ...] = (CHAT, TOOL, WORKFLOW, TICK, ITEM, EVOLVE, EVAL, IMPROVE, TRIAL)
_TONES = {
    "good": "succeeded approved ok once always granted applied tested passed done added kept active",
    "bad": "failed rejected error deny denied refused breaking broken removed",
    "warn": "waiting_approval stopped asked open untested warned expired changed missing paused",
    "busy": "running unfinished rehearsed",
}
_TONE_OF = {word: tone for tone, words in _TONES.items() for word in words.split()}


def url(*segments: object, **query: object) -> str:
    """A path on this server. A segment may hold slashes, as a file's path does."""
    path = f"{root.get()}/" + "/".join(
        quote(str(segment), safe="/@:", errors="replace") for segment in segments
    )
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(given)}" if given else path


def utc(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(moment))


def ago(moment: float) -> Markup:
    seconds = time.time() - moment
    span = next((f"{abs(seconds) // size:.0f} {unit}" for unit, size in SPANS if abs(seconds) >= size), None)
    words = (f"{span} ago" if span else "just now") if seconds > -1 else f"in {span or 'under a minute'}"
    return Markup('<time datetime="{0}Z" title="{0} UTC">{1}</time>').format(utc(moment), words)


def size(count: int) -> str:
    return jinja2.filters.do_filesizeformat(count).replace("Bytes", "B").replace("Byte", "B")


def asked(run: Run) -> str:
    """A run's message, or the name of what it runs."""
    match next((kind.input_of(run) for kind in _NAMED_KINDS if kind.includes(run)), None):
        case (
            ChatInput(message=name)
            | ToolInput(tool=name)
            | WorkflowInput(workflow=name)
            | LoopInput(loop=name)
        ):
            return name
        case EvalInput(plan=plan):
            return ", ".join(plan.names or ())
        case ImproveInput(eval=eval_):
            return eval_.name
        case TrialInput() as trial:
            return trial.title
    return ""


def subject(run: Run) -> str:
    """What a run was about, in a line."""
    return (asked(run) or run.workspace)[:200]


def tone(state: Any) -> str:
    return _TONE_OF.get(str(state), "plain")


templates = jinja2.Environment(
    loader=jinja2.ChoiceLoader(
        [jinja2.PackageLoader("tinsmith.web"), jinja2.PackageLoader("tinsmith.evals")]  # for its charts
    ),
    autoescape=True,
    extensions=["jinja2.ext.do"],
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
templates.globals |= {"url": url, "root": root.get, "words": tables, "page_size": PAGE_SIZE}
templates.globals |= {"fields_of": fields_of, "advise": advise}
_WORDS = (utc, ago, duration, dollars, counted, size, asked, subject, tone, version_of)
_HTML = (
    markup.markdown,
    markup.code,
    markup.listing,
    markup.value,
    markup.diff,
    markup.visible,
    markup.ticked,
    markup.planned,
)
templates.filters |= {each.__name__: each for each in (*_WORDS, *_HTML)}
