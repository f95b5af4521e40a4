from tests.raydock.account import aws
from tests.raydock.weights.stand_in_hub import hub

__all__ = ["aws", "hub"]
