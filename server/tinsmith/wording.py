"""Figures as people read them, alike in the terminal and the browser."""

import time

SPANS = (("d", 86_400), ("h", 3600), ("min", 60))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def dollars(cost: float | None) -> str:
    if cost is None:
        return "price unknown"
    return f"${cost:,.2f}" if cost >= 1 or cost == 0 else f"${cost:.{4 if cost >= 0.001 else 6}f}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    for unit, size in (*SPANS, ("s", 1)):
        if seconds >= size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds * 1000:.0f} ms"


def local_time(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(moment))


def shown_status(status: str, verdict: str | None) -> str:
    """A run's status as people see it. One whose tests or gate failed has ended, but not "succeeded"."""
    return "rejected" if (status, verdict) == ("succeeded", "rejected") else status
