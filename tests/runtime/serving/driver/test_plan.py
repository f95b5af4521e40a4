import pytest

from raydock_runtime.package.demand import Demand
from raydock_runtime.serving.driver.plan import threads_per_replica


@pytest.mark.parametrize(
    ("demands", "threads"),
    [
        ([Demand("one")], 8),
        ([Demand("light", cpus=0.1), Demand("heavy", max_replicas=2)], 4),
        ([Demand("many", max_replicas=9)], 1),
        ([Demand("asks", cpus=2)], 2),
        ([Demand("asks", cpus=2), Demand("does not")], None),
        ([], None),
    ],
)
def test_replicas_share_the_cores_unless_they_ask_for_their_own(demands, threads):
    assert threads_per_replica(demands, cores=8) == threads
