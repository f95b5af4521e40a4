"""The keys of a service that say which instances it has, how many, and when."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from raydock.environment.fields import Section
from raydock.environment.instances import Instances, as_range
from raydock.environment.schedule import HOURS_A_MONTH, Change, monthly_hours


class Capacity(Section):
    instance_type: str = Field(description="Such as ml.g5.xlarge on SageMaker, g5.xlarge on EC2.")
    fallback_types: tuple[str, ...] = Field(
        (),
        max_length=39,
        description="[Other types](saving.md#spot-and-fallback-types), for when AWS has none of "
        "`instance_type`.",
    )
    instances: Annotated[
        Instances, BeforeValidator(as_range(least=1), json_schema_input_type=int | Instances)
    ] = Field(Instances(min=1, max=1), description="A number, or {min, max} to scale.")
    schedule: tuple[Change, ...] = Field(
        (), max_length=20, description="[Times](saving.md#schedules) at which `instances` changes."
    )

    @property
    def instance_types(self) -> tuple[str, ...]:
        return (self.instance_type, *self.fallback_types)

    @property
    def sizes(self) -> tuple[Instances, ...]:
        """`instances`, and that of each entry of the schedule."""
        return (self.instances, *(change.instances for change in self.schedule))

    @property
    def fewest_instances(self) -> int:
        return min(size.min for size in self.sizes)

    @property
    def most_instances(self) -> int:
        return max(size.max for size in self.sizes)

    @property
    def scales(self) -> bool:
        """Whether its load ever decides its size."""
        return any(size.scales for size in self.sizes)

    @property
    def resizes(self) -> bool:
        """Whether anything but a deploy changes its size."""
        return self.scales or bool(self.schedule)

    @property
    def turns_off(self) -> bool:
        return any(size.max == 0 for size in self.sizes)

    def monthly_hours(self) -> dict[tuple[int, int], float]:
        """The hours of a 730-hour month that it spends at each (min, max)."""
        always = {(self.instances.min, self.instances.max): float(HOURS_A_MONTH)}
        return monthly_hours(self.schedule) or always

    @model_validator(mode="after")
    def _name_each_type_once(self) -> Self:
        for index, name in enumerate(self.instance_types):
            if name in self.instance_types[:index]:
                raise ValueError(f"{name} is named twice; remove it from fallback_types")
        return self
