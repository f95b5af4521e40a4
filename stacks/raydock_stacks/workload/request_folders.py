"""Where the bucket keeps an endpoint's requests and answers, and which of those folders expire."""

from dataclasses import dataclass

from raydock import outputs
from raydock.environment import Environment, SageMakerService

# An expiry rule also takes what is already there, so it gets folders that only we write to. They
# lie inside input/, output/ and failure/, which callers' policies and notifications name.
EXPIRING = "expiring/"


@dataclass(frozen=True)
class RequestFolders:
    """Prefixes of the bucket's keys."""

    name: str

    def queued(self, kind: str) -> str:
        return f"{outputs.ASYNC_PREFIX}{self.name}/{kind}/"

    @property
    def requests(self) -> str:
        return self.queued("input") + EXPIRING

    @property
    def answers(self) -> str:
        return self.queued("output") + EXPIRING

    @property
    def failures(self) -> str:
        return self.queued("failure") + EXPIRING

    @property
    def captured(self) -> str:
        return f"{outputs.CAPTURE_PREFIX}{self.name}/"


def expiring_folders(environment: Environment) -> list[str]:
    found = []
    for name, service in environment.services.items():
        if isinstance(service, SageMakerService):
            folders = RequestFolders(name)
            if service.mode == "async":
                found += [folders.requests, folders.answers, folders.failures]
            # At 0 too, so that what was captured earlier still expires.
            if service.capture_percent is not None:
                found.append(folders.captured)
    return found
