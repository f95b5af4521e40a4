import re

import pytest
from pydantic import ValidationError

from raydock.checks.weights import weights_problems
from raydock.environment.variables import container_variables
from raydock_runtime.llm.sizing.checkpoint import CannotTellError, Checkpoint, Weights
from tests.entries import endpoint, environment_in, hosts
from tests.raydock.weights.stand_in_hub import COMMIT, SOURCE

IMAGE = "111122223333.dkr.ecr.us-west-2.amazonaws.com/mine:1"


def sized(size_gb):
    return {"model": {"source": SOURCE, "size_gb": size_gb}}


@pytest.fixture
def environment(tmp_path):
    return lambda entry: environment_in(tmp_path, services={"a": entry})


@pytest.mark.parametrize(
    "spelt",
    [
        f"hf://org/tiny@{COMMIT.upper()}",
        f"org/tiny@{COMMIT}",
        f"https://huggingface.co/org/tiny/tree/{COMMIT}",
    ],
)
def test_a_commit_may_be_written_as_the_hub_shows_it(environment, spelt):
    assert environment(hosts(weights={"m": spelt})).services["a"].weights["m"].source == SOURCE


@pytest.mark.parametrize(
    ("weights", "expected"),
    [
        ({"m": "hf://org/tiny"}, "huggingface.co/api/models/org/tiny/revision/main gives as sha"),
        ({"m": "hf://org/tiny@v1.0"}, "revision/v1.0 gives"),
        ({"m": {"source": SOURCE[:-1]}}, "is not pinned"),
        ({"m": "./weights"}, "is neither hf://"),
        ({"m": f"hf://org/../tiny@{COMMIT}"}, "is neither hf://"),
        ({"m": "s3://bucket/model.safetensors"}, "end it with /"),
        ({"m": "s3://bucket/*/"}, "without any of"),
        ({"m": {"source": "s3://bucket/a/", "files": ["*"]}}, "for hf:// alone"),
        ({"m": {"source": SOURCE, "files": ["{{resolve:ssm:a}}"]}}, "not a pattern"),
        *(({name: SOURCE}, "not a folder's name") for name in ("..", "a/b", "a=b", "a:b", "")),
    ],
)
def test_a_bad_entry_is_refused_with_its_remedy(environment, weights, expected):
    with pytest.raises(ValidationError, match=re.escape(expected)):
        environment(hosts(weights=weights))


@pytest.mark.parametrize(
    ("entry", "disk", "throughput", "startup"),
    [
        (hosts("g5.xlarge"), 150, None, 900),
        # Twice the GPU's 24 GB, on the NVMe.
        (hosts("g5.xlarge", weights={"model": SOURCE}), 150, None, 900 + 480),
        (hosts("g4dn.xlarge", weights=sized(110)), 260, 750, 2000),
        (hosts("m6i.xlarge", weights=sized(0.5)), 151, None, 910),
        (hosts("m6i.xlarge", weights=sized(30), disk_gb=70, startup_timeout=900), 70, 250, 900),
        # Only AWS's AMI joins the eight disks.
        (hosts("p4d.24xlarge", weights=sized(1500)), 150, None, 3600),
        (hosts("p4d.24xlarge", weights=sized(1500), ami="ami-01234567"), 1650, 750, 3600),
    ],
)
def test_defaults_follow_the_size_and_a_given_value_stays(
    environment, entry, disk, throughput, startup
):
    service = environment(entry).services["a"]
    found = service.disk_gb, service.room().root_throughput, service.startup_timeout
    assert found == (disk, throughput, startup)


@pytest.mark.parametrize(
    ("entry", "on_hub", "expected"),
    [
        (hosts(weights=sized(50), disk_gb=60), None, ["Raise disk_gb to 80 or more"]),
        (endpoint(weights=sized(490)), None, ["A volume has 512 GB at most"]),
        (endpoint("ml.g4dn.xlarge", weights=sized(110)), None, ["Use a larger type"]),
        (endpoint(weights=sized(20), download_timeout=60), None, ["Raise download_timeout"]),
        (endpoint(weights={"m": SOURCE}), 17, []),
        (endpoint(weights={"m": SOURCE}), 40, ["Give each entry's size_gb"]),
        (hosts("g4dn.xlarge", weights=sized(1)), 110, ["Give each entry's size_gb"] * 2),
        (hosts(weights=sized(1), env={"RAYDOCK_WEIGHTS": "/a"}), None, ["Remove it"]),
        (hosts(env={"RAYDOCK_WEIGHTS": "/a"}), None, []),
        (hosts(weights=sized(1), env={"A": "${RAYDOCK_WEIGHTS}"}), None, ["Write /opt/ml/weights"]),
        (hosts("g5.huge", weights=sized(1)), None, []),
    ],
)
def test_what_is_too_small_or_in_the_way_gets_a_remedy(environment, entry, on_hub, expected):
    def hub(repository, commit):
        assert f"hf://{repository}@{commit}" == SOURCE
        if on_hub is None:
            raise CannotTellError("it has no config.json")
        return Checkpoint({}, Weights(on_hub * 10**9))

    remedies = [each.remedy for each in weights_problems(environment(entry), "a", hub)]
    assert len(remedies) == len(expected), remedies
    assert all(map(str.startswith, remedies, expected)), remedies


def test_a_package_may_not_have_the_folder_that_sagemakers_weights_take(environment, tmp_path):
    staged = environment(endpoint(weights=sized(1)))
    (tmp_path / "echo/raydock-weights").mkdir()
    assert [each.remedy for each in weights_problems(staged, "a", None)] == ["Rename it."]


def test_an_image_of_the_users_own_is_told_where_the_weights_are(environment):
    variables = container_variables(environment(hosts(weights=sized(1), image=IMAGE)), "a")
    assert [key for key in variables if key.startswith("RAYDOCK_")] == ["RAYDOCK_WEIGHTS"]
