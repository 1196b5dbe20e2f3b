"""The values under `[loops.NAME]` that need more than a type: durations, cron lines and time zones."""

import re
from datetime import datetime
from zoneinfo import ZoneInfo

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_PART = r"([0-9]{1,9}) ?([smhdw]) ?"


def seconds_in(duration: str) -> int:
    seconds = sum(int(count) * _UNITS[unit] for count, unit in re.findall(_PART, duration))
    if not (re.fullmatch(f"(?:{_PART})+", duration) and 0 < seconds <= 366 * _UNITS["d"]):
        raise ValueError('write a duration from a second to a year, like "90s", "30m", "1h30m" or "7d"')
    return seconds


def check_duration(duration: str) -> str:
    seconds_in(duration)
    return duration


def check_cron(line: str) -> str:
    from croniter import croniter

    # A sixth field is seconds to some programs and years to others.
    if not (len(line.split()) == 5 or line.startswith("@")):
        raise ValueError('a cron line has five fields, like "0 9 * * 1-5"')
    try:
        croniter(line, datetime.now()).get_next()
    except ValueError:
        raise ValueError(f"{line[:100]!r} is not a cron line, or names a day that never comes") from None
    return line


def check_timezone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f'{name[:100]!r} is not a time zone; write one like "Europe/Berlin"') from None
    return name
