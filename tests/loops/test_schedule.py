"""When a schedule is next due."""

from datetime import datetime
from itertools import count
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tinsmith.loops.schedule import next_due
from tinsmith.workspace.settings import Schedule

DAY = 86_400
# Days on which the clocks change: by an hour, by half an hour, and at midnight.
CHANGES = [
    ("Europe/Berlin", "2027-03-28"),
    ("Europe/Berlin", "2027-10-31"),
    ("Australia/Lord_Howe", "2027-04-04"),
    ("Australia/Lord_Howe", "2027-10-03"),
    ("America/Havana", "2027-03-14"),
    ("America/Havana", "2027-11-07"),
]


@pytest.mark.parametrize(
    ("cron", "now", "expected"),
    [
        ("30 2 * * *", "2027-03-28T01:00+01:00", "2027-03-28T03:30+02:00"),
        ("30 2 * * *", "2027-10-31T02:30+02:00", "2027-11-01T02:30+01:00"),
        ("*/30 * * * *", "2027-10-31T02:30+02:00", "2027-10-31T02:00+01:00"),
        ("0 9 * * *", "2027-03-27T09:00+01:00", "2027-03-28T09:00+02:00"),
    ],
)
def test_cron_when_clocks_change(cron, now, expected):
    now, expected = (datetime.fromisoformat(text).timestamp() for text in (now, expected))
    assert next_due(Schedule(cron=cron, timezone="Europe/Berlin"), now) == expected


@settings(derandomize=True, deadline=None)
@given(st.sampled_from(CHANGES), st.integers(0, 4), st.integers(0, 59))
def test_a_time_of_day_comes_once_a_day(change, hour, minute):
    zone, day = ZoneInfo(change[0]), datetime.fromisoformat(change[1])
    schedule = Schedule(cron=f"{minute} {hour} * * *", timezone=change[0])
    now, days = day.replace(tzinfo=zone).timestamp() - 1.5 * DAY, []
    for _ in range(4):
        now = next_due(schedule, now)
        days.append((datetime.fromtimestamp(now, zone).date() - day.date()).days)
    assert days == [-1, 0, 1, 2]


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.sampled_from(CHANGES), st.integers(0, 5 * 3600), st.sampled_from([10, 15, 30]))
def test_a_line_for_every_hour_keeps_its_pace(change, seconds, minutes):
    now = datetime.fromisoformat(change[1]).replace(tzinfo=ZoneInfo(change[0])).timestamp() - 3600 + seconds
    expected = next(moment for moment in count(now + 1) if moment % (60 * minutes) == 0)
    assert next_due(Schedule(cron=f"*/{minutes} * * * *", timezone=change[0]), now) == expected


@settings(derandomize=True, deadline=None)
@given(st.integers(1, DAY), st.integers(0, 3 * DAY))
def test_an_interval_does_not_drift_and_makes_up_for_nothing(interval, late):
    was_due = 1_800_000_000
    due = next_due(Schedule(every=f"{interval}s"), was_due + late, was_due)
    assert due == was_due + interval + (0 if late < interval else late)
