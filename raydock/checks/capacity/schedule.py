"""A schedule in words, and what it does that its writer may not mean."""

from collections.abc import Iterator
from itertools import combinations
from zoneinfo import ZoneInfo

from raydock.checks.problems import Problem
from raydock.environment import Service
from raydock.environment.schedule import HOURS_A_MONTH, YEAR, Change
from raydock.environment.schedule.cron import is_skipped
from raydock_runtime.codes import Code

_KEY = ("schedule",)
# Off for more than this share of the time is more likely a slip than a plan.
_NEARLY_ALWAYS = 0.98


def schedule_problems(service: Service) -> Iterator[Problem]:
    if not service.schedule:
        return
    hours = service.monthly_hours()
    for index, change in enumerate(service.schedule):
        size = change.instances
        message = f"{size.words}, starting {_when(change)}"
        spent = (
            f"It has that size for {hours.get((size.min, size.max), 0):.0f} of a month's 730 hours."
        )
        yield Problem(Code.SCHEDULE, (*_KEY, index), message, spent, "note")
        yield from _skipped(index, change)
    clashes = list(_clashes(service))
    yield from clashes or _one_way(service, hours)


def _when(change: Change) -> str:
    return f"{change.when.words} ({change.timezone})"


def _skipped(index: int, change: Change) -> Iterator[Problem]:
    zone, cron = ZoneInfo(change.timezone), change.when
    # On the day that the clocks change, its weekday is the same in every year, and its date is not.
    skipped = next((time for time in cron.clock_times(YEAR) if is_skipped(time, zone)), None)
    if skipped and len(cron.hours) < 24:
        message = f"{change.timezone} has no {skipped:%H:%M} on the day that daylight saving starts"
        remedy = "The entry may not run on that day. Choose another hour."
        yield Problem(Code.SCHEDULE_SKIPS_A_DAY, (*_KEY, index), message, remedy, "warning")


def _clashes(service: Service) -> Iterator[Problem]:
    for (_, earlier), (index, later) in combinations(enumerate(service.schedule), 2):
        if shared := set(earlier.times()) & set(later.times()):
            time = min(shared).astimezone(ZoneInfo(later.timezone))
            message = f"{earlier.cron!r} and {later.cron!r} both run at {time:%H:%M on some %As}"
            remedy = "AWS takes one change at a time. Move the one that should win a minute later."
            yield Problem(Code.SCHEDULE_CLASH, (*_KEY, index), message, remedy)


def _one_way(service: Service, hours: dict[tuple[int, int], float]) -> Iterator[Problem]:
    """`instances` holds only from a deploy until the first entry runs."""
    usual, last = service.instances, service.schedule[-1].instances
    remedy = "Nothing returns to `instances` by itself. Add an entry that does."
    if set(hours) == {(0, 0)}:
        message = "the schedule turns the service off, and it never comes back up"
        yield Problem(Code.SCHEDULE_NEVER_RETURNS, _KEY, message, remedy)
    elif (off := hours.get((0, 0), 0)) > _NEARLY_ALWAYS * HOURS_A_MONTH:
        message = f"the service is up for only {HOURS_A_MONTH - off:.1f} hours a month"
        remedy = "An entry holds until the next one runs. See that the times are as you meant."
        yield Problem(Code.SCHEDULE_NEVER_RETURNS, _KEY, message, remedy, "warning")
    elif all(low < usual.min or high < usual.max for low, high in hours):
        message = f"once the schedule has run, it never comes back up to {usual.words}"
        yield Problem(Code.SCHEDULE_NEVER_RETURNS, _KEY, message, remedy, "warning")
    elif len(hours) == 1:
        message = f"once the schedule has run, it stays at {last.words}"
        remedy = "An entry holds until the next one runs. Add one with another size."
        yield Problem(Code.SCHEDULE_NEVER_RETURNS, _KEY, message, remedy, "warning")
