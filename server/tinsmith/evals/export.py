"""A report as one HTML page or as JUnit XML, and the write-up of one run."""

import re
import time
from functools import cache
from typing import TYPE_CHECKING, Any

from tinsmith.agent.outline import outline
from tinsmith.agent.trace import load_trace
from tinsmith.evals import tables
from tinsmith.evals.path import cause_of, judge_path, traced_calls
from tinsmith.evals.report import EvalReport
from tinsmith.evals.shapes import Checked, TrialEnded
from tinsmith.home import Home
from tinsmith.runs.shapes import Run

if TYPE_CHECKING:
    import jinja2

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def as_html(report: EvalReport) -> str:
    return environment().get_template("report.html").render(report=report)


def as_junit(report: EvalReport) -> str:
    return _NOT_IN_XML.sub("\ufffd", environment().get_template("junit.xml").render(report=report))


async def write_up(home: Home, run: Run) -> str:
    """A run's write-up, in Markdown. It serves for any run, whether or not it was a trial."""
    log = await home.run_store.load(run.id)
    calls = traced_calls(log)
    siblings = await home.run_store.events(run.parent, types=("trial_ended",)) if run.parent else []
    results = (event.result for event in siblings if isinstance(event, TrialEnded))
    facts = {
        "run": run,
        "cause": cause_of(run, calls) if run.error or run.verdict == "rejected" else None,
        "reasons": [reason for checked in log.of(Checked) for reason in checked.reasons],
        "path": judge_path(run, calls),
        "opinion": next((result.opinion for result in results if result.run == run.id), None),
        "trace": "\n".join(outline((await load_trace(home.run_store, run)).model_dump(), full=True)),
    }
    return environment().get_template("write_up.md").render(facts)


def _fenced(text: Any) -> str:
    """The text as a Markdown code block, whose fence is longer than any run of backticks inside it."""
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", str(text)))])
    return f"{fence}text\n{text}\n{fence}"


@cache
def environment() -> "jinja2.Environment":
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("tinsmith.evals"),
        autoescape=jinja2.select_autoescape(),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.globals["words"] = tables
    templates.filters["fenced"] = _fenced
    templates.filters["inline"] = lambda text: re.sub(r"([\\`*<\[])", r"\\\1", " ".join(text.split()))
    templates.filters["utc"] = lambda moment: time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(moment))
    return templates
