import re
from pathlib import Path

import pytest
from pydantic import ValidationError

from raydock.checks import check_service
from tests.entries import endpoint, environment_in, hosts, write_package
from tests.raydock.terminal import raydock
from tests.samples import service_with

PAGE = (Path(__file__).parents[3] / "docs/saving.md").read_text()
ZERO = {"min": 0, "max": 2}
WEIGHTS = {"model": {"source": "s3://models/a/", "size_gb": 300}}


@pytest.fixture
def found(tmp_path):
    write_package(tmp_path / "gpu", gpus=1)
    write_package(tmp_path / "gpus", gpus=4)

    def found(service, **keys):
        findings = check_service(environment_in(tmp_path, services={"a": service}, **keys), "a")
        return [f"{f.severity} {f.code}: {f.message}" for f in findings if f.severity != "note"]

    return found


def at(cron, instances, timezone="UTC"):
    return {"cron": cron, "instances": instances, "timezone": timezone}


def test_check_says_of_the_docs_example_what_the_page_shows(project):
    example = re.search(r"```yaml\n(.*?)```", PAGE, re.S)[1]
    root = project(example)
    write_package(root / "model_packages/sentiment", gpus=1)
    shown = re.search(r"\$ raydock check dev\n(.*?)```", PAGE, re.S)[1]
    assert raydock("check", "dev").text.strip() == shown.strip()


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        ([at("0 20 * * *", 0)], "error schedule-never-returns: .*never comes back up"),
        ([at("0 20 * * *", 1)], "warning schedule-never-returns: .*back up to 2 instances"),
        ([at("0 20 * * *", 0), at("0 8 * * *", 1)], "warning .*back up to 2 instances"),
        ([at("0 8 * * *", 4)], "warning schedule-never-returns: .*stays at 4 instances"),
        ([at("0 8 * * *", 2), at("1 8 * * *", 0)], "warning .*up for only 0.5 hours"),
        ([at("0 8 * * MON", 2), at("0 8 1 * *", 0)], "error schedule-clash: .*08:00 on some Mon"),
        ([at("0 8 * * *", 2), at("0 9 * * *", 0, "Europe/Paris")], "error schedule-clash"),
        (
            [at("30 2 * * *", 0, "Europe/Paris"), at("0 8 * * *", 2)],
            "warning schedule-skips-a-day: .*has no 02:30",
        ),
    ],
)
def test_a_schedule_that_does_not_do_what_it_seems_to_is_found(found, schedule, expected):
    [finding] = found(hosts(instances=2, schedule=schedule))
    assert re.match(expected, finding)


@pytest.mark.parametrize(
    ("service", "expected"),
    [
        (hosts(fallback_types=["m5.xlarg"]), "unknown-instance-type"),
        (endpoint(fallback_types=["m6i.xlarge"]), "unknown-instance-type"),
        (hosts(fallback_types=["g5.xlarge"]), "unlike-types: .*a GPU"),
        (hosts("g5.12xlarge", package="gpus", fallback_types=["g6.xlarge"]), "too-few-gpus"),
        (hosts("g5.xlarge", package="gpu", fallback_types=["g6f.xlarge"]), "driver-mis.*g6f"),
        (
            endpoint("ml.g5.xlarge", package="gpu", fallback_types=["ml.g7e.2xlarge"]),
            "driver-mismatch: .*ml.g7e.2xlarge",
        ),
        (endpoint(fallback_types=["ml.m5d.xlarge"], weights={"a": "s3://models/a/"}), "unlike-t"),
        (
            endpoint(
                "ml.g5.2xlarge", package="gpu", fallback_types=["ml.g5.xlarge"], weights=WEIGHTS
            ),
            "disk-too-small: .*ml.g5.xlarge",
        ),
        (
            endpoint(fallback_types=[f"ml.m5.{n}xlarge" for n in (2, 4, 12, 24)] + ["ml.m5.large"]),
            "invalid-value: .*takes 4",
        ),
        (endpoint(fallback_types=["ml.t2.xlarge"], instances={"max": 2}), "burstable.*ml.t2"),
        (
            endpoint("ml.t2.xlarge", schedule=[at("0 8 * * *", 2), at("0 9 * * *", 1)]),
            "burstable-instance",
        ),
        (endpoint(instances=ZERO, capture_percent=5), "invalid-value: .*capture"),
        (endpoint(instances=ZERO, keep_instance_count=True), "invalid-value: .*in place"),
    ],
)
def test_what_cannot_work_on_any_one_type_or_at_zero_is_an_error(found, service, expected):
    assert any(re.match(f"error {expected}", finding) for finding in found(service)), found(service)


def test_a_fallback_type_that_no_zone_offers_is_found(found):
    service = hosts("g4dn.xlarge", package="gpu", fallback_types=["g6e.xlarge"])
    [finding] = found(service, region="us-west-1")
    assert re.match("error no-zone: .*g6e.xlarge", finding)


def test_disks_are_sized_for_the_type_with_the_least_room(tmp_path):
    services = {
        "alone": hosts("g5.2xlarge", weights=WEIGHTS),
        "mixed": hosts("g5.2xlarge", weights=WEIGHTS, fallback_types=["g5.xlarge"]),
    }
    alone, mixed = environment_in(tmp_path, services=services).services.values()
    assert (alone.room().on_nvme, alone.disk_gb) == (True, 150)
    assert (mixed.room().on_nvme, mixed.disk_gb) == (False, 450)


@pytest.mark.parametrize(
    ("keys", "remedy"),
    [
        ("schedule: [{cron: 0 8 * * *, instances: 1, timzone: UTC}]", "Did you mean timezone?"),
        ("fallback_types: ml.m5.large", "Give a list"),
    ],
)
def test_a_slip_in_a_list_gets_its_remedy(project, keys, remedy):
    project(service_with(keys))
    assert remedy in raydock("check", "dev").text


def test_a_type_is_named_once(tmp_path):
    with pytest.raises(ValidationError, match=r"m6i\.xlarge is named twice"):
        environment_in(tmp_path, services={"a": hosts(fallback_types=["m6i.xlarge"])})
