"""The gap that a builder names, and the measurement that it cites."""

import math
import re
from collections.abc import Sequence

from tinsmith.errors import Invalid, did_you_mean
from tinsmith.improve.shapes import Measurement

_MAX_GAP_CHARS = 1000
_ROUNDING = 0.02
_CITATION = re.compile(r"([^\s=]+?)\s*[=:]\s*(\d{1,15}(?:,\d{3}){0,4}(?:\.\d+)?)")
_FORM = "End with two lines, such as `GAP: totals are guessed` and `EVIDENCE: failed = 7`."


def gap_in(answer: str) -> str | None:
    """The gap that a builder's answer names. None if it says that there is none."""
    gap = _line(answer, "gap")
    if not gap:
        raise Invalid("no_gap", "It named no gap.", _FORM)
    return None if re.fullmatch(r"none\W*|none\s*[.,;:(–—-].*", gap, re.IGNORECASE) else gap[:_MAX_GAP_CHARS]


def evidence_in(answer: str, measurements: Sequence[Measurement]) -> Measurement:
    cited = _CITATION.search(_line(answer, "evidence")[:_MAX_GAP_CHARS])
    if not cited:
        raise Invalid("no_gap", "It cited no measurement.", _FORM)
    by_name = {each.name.lower(): each for each in measurements}
    name, value = cited[1].lower(), float(cited[2].replace(",", ""))
    if name not in by_name:
        raise Invalid("no_gap", f"It cited {name}, which was not measured.", did_you_mean(name, by_name))
    found = by_name[name]
    if not math.isclose(value, found.value, rel_tol=_ROUNDING):
        raise Invalid("no_gap", f"It cited {name} = {cited[2]}, but the measurement is {spell(found)}.")
    if not found.value:
        raise Invalid("no_gap", f"{spell(found)} shows no gap.", "Cite a measurement above zero.")
    return found


def spell(measurement: Measurement) -> str:
    return f"{measurement.name} = {measurement.value:.12g}"


def _line(answer: str, label: str) -> str:
    """The last line with this label, however Markdown has dressed it."""
    bare = (re.sub(r"[*`]", "", line).lstrip(" \t#>-") for line in reversed(answer.splitlines()))
    parts = (line.partition(":") for line in bare)
    return next((rest.strip() for head, _, rest in parts if head.strip().lower() == label), "")
