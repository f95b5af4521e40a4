import json
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from raydock.checks import check_package, check_service
from raydock.environment import Environment, SageMakerService
from tests.raydock.terminal import raydock
from tests.samples import CONFIG, ENVIRONMENT, config_with, decorated, service_with

CHECKOUT = Path(__file__).parents[3]
TWO_GPUS = config_with("num_replicas: 2\nray_actor_options:\n  num_gpus: 1")
ON_GPU = ENVIRONMENT.replace("ml.m5", "ml.g5")
GPUS_FROM_VARIABLE = "import os\n" + decorated(
    "ray_actor_options={'num_gpus': int(os.getenv('RAYSERVE_NUM_GPUS', '0'))}"
)


def test_a_clean_project_passes(project):
    project()
    result = raydock("check")
    assert (result.status, result.text) == (0, "dev: nothing found\n")


def test_a_finding_says_where_what_and_what_to_do(project):
    project(ON_GPU, config=TWO_GPUS)
    result = raydock("check", "dev")
    assert result.status == 1
    assert result.text == (
        "model/config.yaml:8: error: Model needs 2 GPUs (2 replicas x 1); ml.g5.xlarge has 1"
        " [too-few-gpus]\n"
        "  Use num_gpus: 0.5 to share a GPU, or fewer replicas. It fits ml.g5.12xlarge.\n"
        "dev: 1 error\n"
    )


def test_json_holds_every_finding_of_every_file(project):
    project(ENVIRONMENT.replace("xlarge", "xlrage"), config=config_with("num_replica: 2"))
    result = raydock("check", "--json")
    report = json.loads(result.text)
    assert (result.status, report["version"], report["ok"]) == (1, 1, False)
    assert [(f["severity"], f["file"], f["line"], f["remedy"]) for f in report["findings"]] == [
        ("error", "environments/dev.yaml", 6, "Did you mean ml.m5.xlarge?"),
        ("error", "model/config.yaml", 6, "Did you mean num_replicas?"),
    ]


def test_json_stays_json_where_the_environment_does_not_load(project):
    project()
    [finding] = json.loads(raydock("check", "prod", "--json").text)["findings"]
    assert "no environment prod" in finding["message"]


def test_a_warning_fails_only_with_strict(project):
    project(files={".env": "A=1"})
    assert [raydock("check", *flags).status for flags in ([], ["--strict"])] == [0, 1]


@pytest.mark.parametrize("subject", ["model", "./model/", "model/config.yaml", "model.tar.gz"])
def test_a_package_is_checked_as_a_folder_a_config_or_an_archive(project, subject):
    root = project(config=config_with("num_replica: 2"))
    with tarfile.open(root / "model.tar.gz", "w:gz") as tar:
        tar.add(root / "model", "on-top")
    result = raydock("check", subject)
    folder = "model.tar.gz" if subject.endswith(".gz") else "model"
    assert result.status == 1
    assert f"{folder}/config.yaml:6: error: unknown key num_replica" in result.text


def test_an_archive_with_a_folder_on_top_is_read_with_a_warning(package, tmp_path):
    with tarfile.open(tmp_path / "model.tar.gz", "w:gz") as tar:
        tar.add(package(), "on-top")
    [finding] = check_package(tmp_path / "model.tar.gz")
    assert (finding.severity, "on-top/" in finding.message) == ("warning", True)


def test_a_package_with_no_config_is_checked_with_app(project):
    project(config=None)
    assert "no config.yaml" in raydock("check", "model").text
    assert raydock("check", "model", "--app", "deployment:app").status == 0


@pytest.mark.parametrize(
    ("environment", "changes", "expected"),
    [
        (ENVIRONMENT, {"config": TWO_GPUS}, "cpu_only: true"),
        (ENVIRONMENT, {"config": config_with("num_replicas: 5")}, "It fits ml.m5.2xlarge."),
        (
            ON_GPU,
            {"config": config_with("ray_actor_options: {num_gpus: 1, accelerator_type: L4}")},
            "It fits ml.g6.xlarge.",
        ),
        (
            ENVIRONMENT.replace("sagemaker", "ec2").replace("ml.", ""),
            {"config": config_with("ray_actor_options: {memory: 20000000000}")},
            "It fits m5.2xlarge.",
        ),
        (service_with("env: {RAYSERVE_NUM_GPUS: 1}"), {"code": GPUS_FROM_VARIABLE}, "needs 1 GPU"),
        (service_with("env: {RAYDOCK_NUM_CPUS: many}"), {}, "dev.yaml:7: error"),
        (ENVIRONMENT.replace("package: model", "package: modle"), {}, "Did you mean model?"),
        (ENVIRONMENT, {"config": "proxy_location: Disabled\n" + CONFIG}, "turns HTTP off"),
    ],
)
def test_a_service_that_would_not_start_fails(project, environment, changes, expected):
    project(environment, **changes)
    result = raydock("check")
    assert result.status == 1
    assert expected in result.text


@pytest.mark.parametrize(
    ("environment", "changes", "expected"),
    [
        (service_with("cpu_only: true"), {"config": TWO_GPUS}, "nothing found"),
        (
            service_with("env: {RAYDOCK_NUM_CPUS: 8}"),
            {"config": config_with("num_replicas: 8")},
            "nothing found",
        ),
        (service_with("app: deployment:app"), {"config": None}, "nothing found"),
        (service_with("app: deployment:app"), {}, "app is ignored"),
        (ON_GPU, {}, "bills for a GPU"),
        (ON_GPU, {"code": GPUS_FROM_VARIABLE}, "dev: 1 note"),
        (ENVIRONMENT.replace("package: model", "package: s3://bucket/m.tar.gz"), {}, "not checked"),
        (
            service_with("image: 111122223333.dkr.ecr.us-west-2.amazonaws.com/mine:1"),
            {"config": CONFIG.replace("deployment:", "baked.in:")},
            "dev: 1 note",
        ),
    ],
)
def test_a_service_that_would_start_passes(project, environment, changes, expected):
    project(environment, **changes)
    result = raydock("check")
    assert result.status == 0
    assert expected in result.text


def test_an_environment_made_in_python_is_checked_too(package, tmp_path):
    package()
    service = SageMakerService(package="model", instance_type="ml.m5.huge")
    environment = Environment(
        name="dev", root=tmp_path, region="us-west-2", services={"a": service}
    )
    [finding] = check_service(environment, "a")
    assert (finding.severity, finding.path) == ("error", None)


@pytest.mark.parametrize(
    "root",
    sorted({path.parent for path in CHECKOUT.glob("model_packages/*/*.*")}),
    ids=lambda root: root.name,
)
def test_each_example_package_passes_strictly(root):
    flags = [] if list(root.glob("*.yaml")) else ["--app", "deployment:app"]
    result = raydock("check", root, "--strict", "--offline", *flags)
    assert result.status == 0, result.text


@pytest.mark.slow
def test_checking_the_projects_environments_loads_no_model_library_and_opens_no_socket():
    program = """if True:
        import sys
        from raydock.checks.subject import check_subject
        sys.addaudithook(lambda event, _: event == "socket.connect" and print(event))
        print(*(f for name in ("dev", "prod") for f in check_subject(name) if f.severity != "note"))
        print(*{"torch", "transformers", "aws_cdk", "boto3"} & set(sys.modules))
    """
    done = subprocess.run([sys.executable, "-c", program], cwd=CHECKOUT, capture_output=True)
    assert (done.returncode, done.stdout.split()) == (0, []), done.stderr


def test_another_image_excuses_a_key_that_ray_ignores_but_not_a_mistake_in_code(project):
    image = service_with("image: 111122223333.dkr.ecr.us-west-2.amazonaws.com/mine:1")
    project(image, config=config_with("max_concurrent_queries: 8"), code="class Model\n")
    findings = json.loads(raydock("check", "--json").text)["findings"]
    assert [(f["severity"], f["code"]) for f in findings] == [
        ("warning", "ignored-key"),
        ("error", "invalid-python"),
    ]


def test_every_variable_that_the_runtime_refuses_is_named_at_its_own_line(project):
    project(service_with("env:\n  RAYDOCK_NUM_CPUS: many\n  RAYDOCK_REPLAY: maybe"))
    findings = json.loads(raydock("check", "--json").text)["findings"]
    assert [(f["line"], f["code"]) for f in findings] == [
        (8, "invalid-value"),
        (9, "invalid-value"),
    ]
