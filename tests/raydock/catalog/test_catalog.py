from importlib.resources import files

import pytest

from raydock import catalog
from raydock.catalog.generate import tables
from raydock_runtime.findings import RaydockError
from raydock_runtime.package.fit import Resources


def test_the_catalog_is_what_its_sources_give():
    for name, table in tables().items():
        stale = (files(catalog) / name).read_text() != table
        assert not stale, "run python -m raydock.catalog.generate"


@pytest.mark.parametrize(
    ("name", "cpus", "gpus", "gib", "accelerator"),
    [
        ("ml.g5.xlarge", 4, 1, 16, "A10G"),
        ("g5.12xlarge", 48, 4, 192, "A10G"),
        ("g6.xlarge", 4, 1, 16, "L4"),
        ("g4dn.xlarge", 4, 1, 16, "T4"),
        ("p5.48xlarge", 192, 8, 2048, "H100"),
        ("ml.m5.xlarge", 4, 0, 16, None),
        ("inf2.xlarge", 4, 0, 16, None),
    ],
)
def test_a_type_has_the_resources_that_ray_will_see(name, cpus, gpus, gib, accelerator):
    assert catalog.instance(name).resources() == Resources(name, cpus, gpus, gib << 30, accelerator)


def test_a_type_that_sagemaker_lacks_has_no_ml_name():
    assert catalog.instance("g4dn.metal").gpus == 8
    with pytest.raises(RaydockError, match="not an x86-64 instance type of SageMaker"):
        catalog.instance("ml.g4dn.metal")


def test_zones_without_g5_are_known():
    assert set(catalog.zones("us-east-1")) - set(catalog.zones("us-east-1", "g5.xlarge")) == {
        "use1-az3"
    }
    assert catalog.zones("us-west-1", "g5.xlarge") == []
