"""When a schedule is next due."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from tinsmith.workspace.loop_settings import seconds_in
from tinsmith.workspace.settings import Schedule

_LARGEST_SHIFT = 3 * 3600


def in_words(schedule: Schedule) -> str:
    """Empty for a loop with no clock. When this changes, the next tick is planned afresh."""
    if schedule.every:
        return f"every {schedule.every}"
    return f"{schedule.cron} ({schedule.timezone})" if schedule.cron else ""


def next_due(schedule: Schedule, now: float, last_due: float | None = None) -> float | None:
    """Always after `now`, which is how missed ticks collapse into one."""
    if schedule.every:
        interval = seconds_in(schedule.every)
        in_step = last_due is not None and now < last_due + interval
        return (last_due if last_due and in_step else now) + interval
    return _next_cron(schedule.cron, ZoneInfo(schedule.timezone), now) if schedule.cron else None


def planned(schedule: Schedule, now: float) -> dict[str, object]:
    """The columns of a loop whose schedule begins now."""
    return {"schedule": in_words(schedule), "planned": now, "due": next_due(schedule, now)}


def midnight(schedule: Schedule, now: float) -> float:
    local = datetime.fromtimestamp(now, ZoneInfo(schedule.timezone))
    return local.replace(hour=0, minute=0, second=0, microsecond=0, fold=0).timestamp()


def _next_cron(line: str, zone: ZoneInfo, now: float) -> float:
    """A time of day comes once on the days that clocks change. A line for every hour keeps its pace."""
    from croniter import croniter

    offsets = [
        datetime.fromtimestamp(now + step, zone).utcoffset() for step in (-_LARGEST_SHIFT, _LARGEST_SHIFT)
    ]
    # Near a change, the order of times on the wall is not the order in which they come.
    doubt = timedelta(seconds=_LARGEST_SHIFT * (offsets[0] != offsets[1]))
    wall = datetime.fromtimestamp(now, zone).replace(tzinfo=None)
    times = croniter(line, wall - doubt)
    hourly = times.expanded[1] == ["*"]
    coming: list[float] = []
    last = wall
    while not coming or last < wall + doubt:
        last = times.get_next(datetime)
        first, again = (last.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1))
        coming += [each for each in (first, max(first, again) if hourly else first) if each > now]
    return min(coming)
