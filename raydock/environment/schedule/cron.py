"""Five-field cron: its meaning, and its spelling for each of AWS's two schedulers."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from itertools import groupby
from typing import Self
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_FORM = 'write minute, hour, day, month and weekday, such as "0 8 * * MON-FRI"'
# What every cron reads alike. L, W, # and ? are extensions.
_TERM = r"(\*|(\d\d?|[A-Z]{3})(-(\d\d?|[A-Z]{3}))?)(/\d\d?)?"
_FIELD = re.compile(rf"{_TERM}(,{_TERM}){{,30}}", re.ASCII)
_COMMON_YEAR = 2025


@dataclass(frozen=True)
class Cron:
    minute: int
    hours: tuple[int, ...]
    days: tuple[int, ...]
    months: tuple[int, ...]
    # Sunday is 0.
    weekdays: tuple[int, ...]

    @classmethod
    def parse(cls, text: str) -> Self:
        fields = text.upper().split()
        if len(fields) != 5 or not all(map(_FIELD.fullmatch, fields)):
            raise ValueError(f"{text!r} is not five-field cron; {_FORM}")
        if "*" not in (fields[2], fields[4]):
            raise ValueError(
                f"{text!r} has both a day of the month and a weekday, which cron programs read "
                "differently; make one of them *"
            )
        # Sunday also ends a week, as in SAT-SUN.
        fields[4] = re.sub(r"(?<!SUN)(?<!0)-SUN", "-7", fields[4])
        try:
            read = CronSim(" ".join(fields), datetime(_COMMON_YEAR, 1, 1))
        except CronSimError as error:
            raise ValueError(f"{text!r} has a {str(error).lower()}; {_FORM}") from None
        if len(read.minutes) > 1:
            raise ValueError(f"{text!r} runs several times an hour; give one minute, such as 0")
        weekdays = {day % 7 for day in read.weekdays if isinstance(day, int)}
        sets = (read.hours, read.days, read.months, weekdays)
        cron = cls(*read.minutes, *(tuple(sorted(values)) for values in sets))  # type: ignore
        if not any(cron.clock_times(_COMMON_YEAR)):
            raise ValueError(f"{text!r} runs only in a leap year; choose another day")
        return cron

    @property
    def for_ec2(self) -> str:
        return f"{self._start} {_field(self.days, 31)} {self._months} {_field(self.weekdays, 7)}"

    @property
    def for_sagemaker(self) -> str:
        """It counts Sunday as 1, so weekdays go by name, and needs ? in one day field."""
        days, weekdays = _field(self.days, 31), _field(self.weekdays, 7, _WEEKDAYS)
        days, weekdays = (days, "?") if weekdays == "*" else ("?", weekdays)
        return f"cron({self._start} {days} {self._months} {weekdays} *)"

    @property
    def words(self) -> str:
        """Such as: at 08:00 on Monday through Friday."""
        return "a" + CronSim(self.for_ec2, datetime(_COMMON_YEAR, 1, 1)).explain()[1:]

    def clock_times(self, year: int) -> Iterator[datetime]:
        """What a wall clock shows at each run."""
        day = date(year, 1, 1)
        while day.year == year:
            weekday = day.isoweekday() % 7
            if day.month in self.months and day.day in self.days and weekday in self.weekdays:
                yield from (datetime(year, day.month, day.day, h, self.minute) for h in self.hours)
            day += timedelta(days=1)

    def times(self, year: int, zone: ZoneInfo) -> Iterator[datetime]:
        """In UTC. A time that the clocks skip is left out, and one that they repeat comes once."""
        for shown in self.clock_times(year):
            if not is_skipped(shown, zone):
                yield shown.replace(tzinfo=zone).astimezone(UTC)

    @property
    def _start(self) -> str:
        return f"{self.minute} {_field(self.hours, 24)}"

    @property
    def _months(self) -> str:
        return _field(self.months, 12)


def is_skipped(shown: datetime, zone: ZoneInfo) -> bool:
    """Whether the clocks jump over this time when daylight saving starts."""
    return shown.replace(tzinfo=zone).astimezone(UTC).astimezone(zone).replace(tzinfo=None) != shown


def _field(values: Sequence[int], of: int, names: Sequence[str] = ()) -> str:
    """Only lists and ranges, since the schedulers start a step from different places."""
    if len(values) == of:
        return "*"
    terms = []
    for _, pairs in groupby(enumerate(values), lambda pair: pair[1] - pair[0]):
        run = [names[value] if names else str(value) for _, value in pairs]
        terms.append(f"{run[0]}-{run[-1]}" if len(run) > 2 else ",".join(run))
    return ",".join(terms)
