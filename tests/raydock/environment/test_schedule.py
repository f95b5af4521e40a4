import re
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from zoneinfo import ZoneInfo

import pytest
from croniter import croniter
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from raydock.environment import Ec2Service
from raydock.environment.schedule import Change
from raydock.environment.schedule.cron import Cron
from tests.entries import hosts

WEEKDAYS = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"]
MONTHS = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"]
# A zone, and a day of 2025 on which its clocks change.
CHANGES = [
    ("Europe/Paris", 3, 30),
    ("Europe/Paris", 10, 26),
    ("America/New_York", 3, 9),
    ("America/New_York", 11, 2),
    ("Australia/Sydney", 4, 6),
    ("Australia/Sydney", 10, 5),
]


def field(low, high, names=()):
    def spelt(value, by_name):
        return names[value - low] if names and by_name else str(value)

    value = st.integers(low, high)
    pair = st.lists(value, min_size=2, max_size=2, unique=True).map(sorted)
    term = st.one_of(
        st.builds(spelt, value, st.booleans()),
        st.builds(lambda ends, named: "-".join(spelt(v, named) for v in ends), pair, st.booleans()),
        st.builds(lambda ends, step: f"{ends[0]}-{ends[1]}/{step}", pair, st.integers(2, 4)),
    )
    listed = st.lists(term, min_size=1, max_size=3).map(",".join)
    return st.just("*") | st.integers(2, 5).map("*/{}".format) | listed


days = st.tuples(field(1, 28), st.just("*")) | st.tuples(st.just("*"), field(0, 6, WEEKDAYS))
crons = st.builds(
    lambda minute, hour, day, month: f"{minute} {hour} {day[0]} {month} {day[1]}",
    st.integers(0, 59),
    field(0, 23),
    days,
    st.just("*") | field(1, 12, MONTHS),
)


def five_fields(sagemaker):
    """By the rules of Application Auto Scaling, where a weekday's number would mean another day."""
    minute, hour, day, month, weekday, year = re.fullmatch(r"cron\((.*)\)", sagemaker)[1].split()
    assert (year, [day, weekday].count("?")) == ("*", 1)
    assert not re.search(r"\d", weekday)
    return f"{minute} {hour} {day} {month} {weekday}".replace("?", "*")


@settings(max_examples=60, derandomize=True, deadline=None)
@given(crons, st.sampled_from(CHANGES))
def test_both_of_awss_spellings_run_when_croniter_says_across_daylight_saving(text, change):
    zone, cron = ZoneInfo(change[0]), Cron.parse(text)
    start = datetime(2025, *change[1:], tzinfo=zone) - timedelta(days=4, seconds=1)
    end = start + timedelta(days=8)

    def plain(time):
        """Schedulers differ on the hour that the clocks skip or repeat."""
        local = time.astimezone(zone)
        return (local.month, local.day) != change[1:] or not 1 <= local.hour <= 3

    def runs(spelling):
        times = takewhile(lambda time: time < end, croniter(spelling, start).all_next(datetime))
        return [time.astimezone(UTC) for time in times if plain(time)]

    ours = [time for time in cron.times(2025, zone) if start < time < end and plain(time)]
    assert ours == runs(text) == runs(cron.for_ec2) == runs(five_fields(cron.for_sagemaker))


def test_a_skipped_time_does_not_run_and_a_repeated_one_runs_once():
    days = [t.date() for t in Cron.parse("30 2 * * *").times(2025, ZoneInfo("Europe/Paris"))]
    assert len(days) == len(set(days)) == 364
    assert datetime(2025, 3, 30).date() not in days


@pytest.mark.parametrize(
    ("text", "ec2", "sagemaker"),
    [
        ("0 8 * * 1-5", "0 8 * * 1-5", "cron(0 8 ? * MON-FRI *)"),
        (" 0  20\t* * * ", "0 20 * * *", "cron(0 20 * * ? *)"),
        ("0 8 * * sat-sun", "0 8 * * 0,6", "cron(0 8 ? * SUN,SAT *)"),
        ("0 8 * * 7", "0 8 * * 0", "cron(0 8 ? * SUN *)"),
        ("05 */12 1 jan *", "5 0,12 1 1 *", "cron(5 0,12 1 1 ? *)"),
    ],
)
def test_each_scheduler_gets_its_own_spelling(text, ec2, sagemaker):
    assert (Cron.parse(text).for_ec2, Cron.parse(text).for_sagemaker) == (ec2, sagemaker)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.text("0123456789*/,-?LMONSU", min_size=1, max_size=4), min_size=4, max_size=6))
def test_any_text_is_read_or_refused_in_words(fields):
    try:
        said = Cron.parse(" ".join(fields)).words
    except ValueError as error:
        said = str(error)
    assert said.startswith(("at ", "'"))


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"cron": "cron(0 8 ? * MON-FRI *)"}, "is not five-field cron"),
        ({"cron": "0 8 ? * MON"}, "is not five-field cron"),
        ({"cron": "0 24 * * *"}, "has a bad hour"),
        ({"cron": "0 8 * * */0"}, "has a bad day-of-week"),
        ({"cron": "0 8 30 2 *"}, "has a bad day-of-month"),
        ({"cron": "0 8 29 2 *"}, "only in a leap year"),
        ({"cron": "* 8 * * *"}, "several times an hour"),
        ({"cron": "0 8 1 * MON"}, "make one of them *"),
        ({"timezone": "Paris"}, "did you mean Europe/Paris?"),
        ({"timezone": "america/new york"}, "did you mean America/New_York?"),
        ({"timezone": "US/Pacific"}, "did you mean America/Los_Angeles?"),
        ({"timezone": "EST"}, "write one such as Europe/Paris"),
        ({"timezone": "../zone.tab"}, "not a time zone's name"),
        ({"instances": False}, "write 0 for off"),
        ({"instances": -1}, "neither a count from 0 up"),
    ],
)
def test_an_entry_that_aws_would_refuse_or_misread_is_refused(keys, expected):
    with pytest.raises(ValidationError, match=re.escape(expected)):
        Change(**{"cron": "0 8 * * *", "instances": 1} | keys)


def scheduled(*entries, timezone="UTC"):
    schedule = [{"cron": c, "timezone": timezone, "instances": size} for c, size in entries]
    return Ec2Service(**hosts(schedule=schedule))


def test_a_month_is_shared_between_the_sizes():
    office = [("0 8 * * MON-FRI", {"min": 2, "max": 4}), ("0 20 * * *", 0)]
    # The year has 261 weekdays.
    hours = scheduled(*office, timezone="Europe/Amsterdam").monthly_hours()
    assert hours == {(2, 4): 261, (0, 0): 469}
    assert scheduled().monthly_hours() == {(1, 1): 730}


def test_a_size_holds_over_the_new_year():
    hours = scheduled(("0 0 1 12 *", 3), ("0 0 1 2 *", 1)).monthly_hours()
    assert hours == {(3, 3): 62 * 2, (1, 1): 303 * 2}


def test_hosts_may_be_off_but_not_left_to_wake():
    service = scheduled(("0 8 * * *", 2), ("0 20 * * *", {"max": 0}))
    assert service.turns_off
    assert service.balanced
    with pytest.raises(ValidationError, match="no request could wake"):
        scheduled(("0 20 * * *", {"min": 0, "max": 2}))
