"""The `instances` key: how many instances a service has."""

from collections.abc import Callable
from typing import Self

from pydantic import Field, model_validator

from raydock.environment.fields import Section


class Instances(Section):
    """The size of a fleet. It scales where `max` is above `min`."""

    min: int = Field(1, ge=0, strict=True, description="The fewest instances.")
    max: int = Field(ge=1, le=1000, strict=True, description="The most instances.")

    @model_validator(mode="after")
    def _keep_the_bounds_in_order(self) -> Self:
        if self.min > self.max:
            raise ValueError(f"min ({self.min}) is above max ({self.max})")
        return self

    @property
    def scales(self) -> bool:
        return self.max > self.min

    @property
    def words(self) -> str:
        if self.scales:
            return f"{self.min} to {self.max} instances"
        return {0: "off", 1: "1 instance"}.get(self.max, f"{self.max} instances")


class ScheduledInstances(Instances):
    """The size of a fleet for a part of the time. With a `max` of 0, it is off."""

    max: int = Field(ge=0, le=1000, strict=True, description="The most instances.")


def as_range(*, least: int) -> Callable[[object], object]:
    def convert(value: object) -> object:
        if isinstance(value, Instances):
            return value.model_dump()
        if isinstance(value, dict):
            return {"min": 0} | value if value.get("max") == 0 else value
        if value is False and not least:
            raise ValueError("YAML reads this as false, which is not a count; write 0 for off")
        if type(value) is not int or value < least:
            raise ValueError(f"{value!r} is neither a count from {least} up nor {{min: 1, max: 4}}")
        return {"min": value, "max": value}

    return convert
