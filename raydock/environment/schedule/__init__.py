"""The `schedule` key: the times at which a service changes its size."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache
from itertools import pairwise
from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field

from raydock.environment.fields import Section
from raydock.environment.instances import ScheduledInstances, as_range
from raydock.environment.schedule.cron import Cron
from raydock.environment.schedule.zones import canonical_zone

HOURS_A_MONTH = 730
# A fixed year of 365 days, so that no result depends on the day that it is asked for.
YEAR = 2025


def _readable(text: str) -> str:
    Cron.parse(text)
    return text


class Change(Section):
    """A size that holds from each of its times until another entry's time."""

    cron: Annotated[str, AfterValidator(_readable)] = Field(
        description="Minute, hour, day, month and weekday, such as `0 8 * * MON-FRI`."
    )
    timezone: Annotated[str, AfterValidator(canonical_zone)] = Field(
        "UTC", description="The IANA name of the clock's zone, such as Europe/Paris."
    )
    instances: Annotated[
        ScheduledInstances,
        BeforeValidator(as_range(least=0), json_schema_input_type=int | ScheduledInstances),
    ] = Field(description="A number, or {min, max} to scale. 0 turns the service off.")

    @property
    def when(self) -> Cron:
        return Cron.parse(self.cron)

    def times(self, year: int = YEAR) -> tuple[datetime, ...]:
        """In UTC, in order."""
        return _times(self.cron, self.timezone, year)


def monthly_hours(schedule: Sequence[Change]) -> dict[tuple[int, int], float]:
    """The hours of an average month at each (min, max), once every entry has run."""
    start, end = (datetime(year, 1, 1, tzinfo=UTC) for year in (YEAR, YEAR + 1))
    runs = sorted(
        (time, (change.instances.min, change.instances.max))
        for change in schedule
        for year in (YEAR - 1, YEAR, YEAR + 1)
        for time in change.times(year)
    )
    hours: dict[tuple[int, int], float] = {}
    for (since, size), (until, _) in pairwise(runs):
        if (share := (min(until, end) - max(since, start)) / (end - start)) > 0:
            hours[size] = hours.get(size, 0) + share * HOURS_A_MONTH
    return {size: round(total, 6) for size, total in hours.items()}


@cache
def _times(cron: str, zone: str, year: int) -> tuple[datetime, ...]:
    return tuple(Cron.parse(cron).times(year, ZoneInfo(zone)))
