"""The images as the CDK synthesises them: assets, the `images` stack and `image:`."""

import json
import shutil
import tarfile
from dataclasses import replace
from pathlib import Path

import aws_cdk as cdk
import pytest
from aws_cdk import aws_iam as iam
from aws_cdk.assertions import Annotations, Match, Template

import raydock_runtime
from raydock.build.container import service_container
from raydock.environment import Environment
from raydock_images import variants
from raydock_images.families import SERVING
from raydock_stacks.shared.images import ImagesStack, published_variants
from raydock_stacks.workload.image import ContainerImage, context_cache

AWS_IMAGE = "763104351884.dkr.ecr.us-west-2.amazonaws.com/ray:serve-ml-sagemaker-cuda-v1.1"
ENDPOINT = {"package": "model", "target": "sagemaker", "instance_type": "ml.m5.xlarge"}
GPU_HOST = {"package": "model", "target": "ec2", "instance_type": "g5.xlarge"}

pytestmark = pytest.mark.usefixtures("default_engine")


@pytest.fixture
def root(tmp_path):
    (tmp_path / "model/code").mkdir(parents=True)
    (tmp_path / "model/deployment.py").write_text("app = 1\n")
    return tmp_path


def environment(root, *services, **keys):
    named = {f"s{number}": service for number, service in enumerate(services)}
    return Environment(name="Dev", root=root, region="us-west-2", services=named, **keys)


def new_app():
    return cdk.App(builtin_cloud_formation_validation=False, stack_traces=False)


def service_stack(root, service):
    stack, described = cdk.Stack(new_app(), "Service"), environment(root, service)
    container, _ = service_container(described, "s0", context_cache(stack))
    image = ContainerImage(stack, "Image", container.image)
    image.repository.grant_pull(
        iam.Role(stack, "Role", assumed_by=iam.ServicePrincipal("ec2.amazonaws.com"))
    )
    cdk.CfnOutput(stack, "Uri", value=image.uri)
    return stack


def image_assets(stack):
    """Each image's source in the asset manifest, by its hash."""
    manifest = Path(cdk.Stage.of(stack).synth().directory, f"{stack.artifact_id}.assets.json")
    images = json.loads(manifest.read_text())["dockerImages"]
    return {
        image["source"]["directory"].removeprefix("asset."): image["source"]
        for image in images.values()
    }


def asset_of(root, service=ENDPOINT):
    [(digest, source)] = image_assets(service_stack(root, service)).items()
    return digest, source


@pytest.mark.parametrize(
    ("service", "target", "device"),
    [
        (ENDPOINT, "sagemaker", "cpu"),
        (GPU_HOST, "default", "cuda"),
        ({**GPU_HOST, "cpu_only": True}, "default", "cpu"),
    ],
)
def test_a_service_gets_its_variant_for_amd64_with_a_docker_manifest(root, service, target, device):
    _, source = asset_of(root, service)

    assert (source["dockerBuildTarget"], source["dockerBuildArgs"]["DEVICE"]) == (target, device)
    assert source["platform"] == "linux/amd64"
    assert source["dockerOutputs"] == ["type=docker,oci-mediatypes=false"]


def test_the_hash_follows_the_requirements_and_not_the_model_code(root):
    shared, _ = asset_of(root)
    (root / "model/code/requirements.txt").write_text("humanize\n")
    baked, source = asset_of(root)
    (root / "model/deployment.py").write_text("app = 2\n")
    with tarfile.open(root / "model.tar.gz", "w:gz") as archive:
        archive.add(root / "model", ".")

    assert source["dockerBuildArgs"]["CONTENTS"] == "baked"
    assert shared != baked
    assert asset_of(root)[0] == baked
    assert asset_of(root, {**ENDPOINT, "package": "model.tar.gz"})[0] == baked


def test_the_hash_is_the_same_from_an_installed_copy_and_on_another_machine(root, monkeypatch):
    here, _ = asset_of(root)
    runtime = shutil.copytree(raydock_runtime.__path__[0], root / "site/raydock_runtime")
    shutil.rmtree(runtime / "__pycache__", ignore_errors=True)
    monkeypatch.setattr(raydock_runtime, "__file__", str(runtime / "__init__.py"))
    definition = shutil.copytree(SERVING.definition, root / "copy")
    monkeypatch.setattr(variants, "SERVING", replace(SERVING, definition=definition))
    monkeypatch.setattr("raydock_images.families.SERVING", variants.SERVING)
    (root / "ca.pem").touch()
    monkeypatch.setenv("CDK_DOCKER", "/usr/bin/podman")
    monkeypatch.setenv("BUILDAH_FORMAT", "docker")
    monkeypatch.setenv("RAYDOCK_CA_BUNDLE", str(root / "ca.pem"))
    monkeypatch.setenv("RAYDOCK_DOCKER_NETWORK", "host")

    there, source = asset_of(root)

    assert there == here
    assert "dockerOutputs" not in source
    assert source["dockerBuildSecrets"] == {"ca_bundle": f"src={root / 'ca.pem'}"}
    assert source["networkMode"] == "host"


def test_podman_is_refused_until_it_would_write_a_docker_manifest(root, monkeypatch):
    monkeypatch.setenv("CDK_DOCKER", "podman")

    annotations = Annotations.from_stack(service_stack(root, ENDPOINT))

    annotations.has_error("*", Match.string_like_regexp("oci-manifest"))


@pytest.mark.parametrize("uri", [AWS_IMAGE, f"{AWS_IMAGE}@sha256:{'0' * 64}"])
def test_a_prebuilt_image_builds_nothing_and_is_pulled_from_its_own_account(root, uri):
    stack = service_stack(root, {**ENDPOINT, "image": uri})
    template = Template.from_stack(stack).to_json()

    assert image_assets(stack) == {}
    assert template["Outputs"]["Uri"]["Value"] == uri
    assert ':ecr:us-west-2:763104351884:repository/ray"' in json.dumps(template)


@pytest.mark.parametrize(
    ("services", "listed", "published"),
    [
        ([ENDPOINT, ENDPOINT, GPU_HOST], None, ["serve-ml-cuda", "serve-ml-sagemaker-cpu"]),
        ([{**ENDPOINT, "image": AWS_IMAGE}], None, []),
        ([GPU_HOST], ["serve-ml-cpu", "serve-ml-cpu"], ["serve-ml-cpu"]),
        ([GPU_HOST], [], []),
    ],
)
def test_the_variants_in_use_or_those_listed_are_published(root, services, listed, published):
    described = environment(root, *services, images=listed)

    assert [variant.tag for variant in published_variants(described)] == published


def test_the_images_stack_copies_a_services_own_asset_under_both_tags(root):
    stack = ImagesStack(new_app(), environment(root, ENDPOINT))
    template = Template.from_stack(stack)

    assert list(image_assets(stack)) == [asset_of(root)[0]]
    copies = template.find_resources("Custom::CDKECRDeployment").values()
    assert sorted(copy["Properties"]["DestImage"]["Fn::Join"][1][-1] for copy in copies) == [
        ":serve-ml-sagemaker-cpu",
        f":serve-ml-sagemaker-cpu-v{raydock_runtime.__version__}",
    ]
    assert "docker pull" in json.dumps(template.to_json()["Outputs"]["PullServeMlSagemakerCpu"])

    [repository] = template.find_resources("AWS::ECR::Repository").values()
    settings = repository["Properties"]
    assert settings["RepositoryName"] == "raydock-dev-images"
    assert settings["ImageScanningConfiguration"] == {"ScanOnPush": True}
    assert '"tagStatus":"untagged"' in settings["LifecyclePolicy"]["LifecyclePolicyText"]
    assert (repository["DeletionPolicy"], settings["EmptyOnDelete"]) == ("Delete", True)

    [(name, policy)] = template.find_resources("AWS::IAM::Policy").items()
    statements = policy["Properties"]["PolicyDocument"]["Statement"]
    unbounded = [each["Action"] for each in statements if each["Resource"] == "*"]
    assert unbounded == ["ecr:GetAuthorizationToken"]
    assert all(name in copy["DependsOn"] for copy in copies)
    assert all(json.loads(c["Properties"]["RetryConfigs"])["numAttempts"] > 1 for c in copies)
    template.has_resource_properties(
        "AWS::Lambda::Function", {"LoggingConfig": {"LogGroup": "/raydock/raydock-Dev-images"}}
    )
