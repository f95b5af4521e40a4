from tests.models import hub
from tests.raydock.checks.llm.placing import place

__all__ = ["hub", "place"]
