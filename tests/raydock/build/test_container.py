import pytest

from raydock.build.container import Container, job_container, service_container
from raydock_runtime.codes import Code
from tests.entries import endpoint, environment_in, hosts, write_package

IMAGE = "111122223333.dkr.ecr.us-west-2.amazonaws.com/ray:v1"
REPOSITORY = "arn:aws:codeartifact:us-west-2:111122223333:repository/ours/python"


@pytest.fixture
def describe(tmp_path):
    (write_package(tmp_path / "echo") / "code").mkdir()
    (tmp_path / "echo/code/requirements.txt").write_text("ours\n")
    return lambda service: service_container(
        environment_in(tmp_path, services={"one": service}), "one", tmp_path / "contexts"
    )


@pytest.mark.parametrize(
    ("sagemaker", "app", "arguments", "variables"),
    [
        (True, "a:app", ("serve",), {"SM_RAYSERVE_APP": "a:app"}),
        (True, None, ("serve",), {}),
        (False, "a:app", ("a:app",), {}),
        (False, None, (), {}),
    ],
)
def test_each_platform_is_told_the_app_in_its_own_way(sagemaker, app, arguments, variables):
    container = Container.serving("package", {}, sagemaker=sagemaker, app=app)
    assert (container.arguments, container.variables) == (arguments, variables)


def test_a_local_package_is_archived_and_its_requirements_go_into_the_image(describe):
    container, notes = describe(hosts())
    assert container.package.name == "model.tar.gz"
    assert (container.image.build_args["CONTENTS"], notes) == ("baked", [])


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"codeartifact": REPOSITORY}, "CA_REPOSITORY_ARN"),
        ({"secrets": {"PIP_INDEX_URL": "prod/index"}}, "PIP_INDEX_URL"),
        ({"env": {"UV_DEFAULT_INDEX": "https://index.example"}}, "UV_DEFAULT_INDEX"),
    ],
)
def test_a_private_index_installs_at_boot_and_a_note_says_why(describe, keys, cause):
    container, [note] = describe(endpoint(**keys))
    assert container.image.build_args["CONTENTS"] == "shared"
    assert note.code == Code.REQUIREMENTS_AT_BOOT
    assert cause in note.message


def test_a_package_on_s3_stays_there_and_gets_the_shared_image(describe):
    container, _ = describe(endpoint(package="s3://models/model.tar.gz"))
    assert container.package == "s3://models/model.tar.gz"
    assert container.image.build_args["CONTENTS"] == "shared"


def test_a_prebuilt_image_is_given_none_of_our_variables(describe):
    container, _ = describe(endpoint(mode="async", image=IMAGE))
    assert container.image == IMAGE
    assert "RAYDOCK_" not in str(container.variables)


def test_a_jobs_own_variables_win(tmp_path):
    job = {"package": "echo", "instance_type": "g6.xlarge", "env": {"NCCL_SOCKET_IFNAME": "eth0"}}
    environment = environment_in(tmp_path, jobs={"one": job | {"nodes": 2}})
    assert job_container(environment, "one", tmp_path).variables["NCCL_SOCKET_IFNAME"] == "eth0"
