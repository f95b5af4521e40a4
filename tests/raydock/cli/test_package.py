import json
import tarfile

import boto3
import pytest
from moto import mock_aws

from raydock import outputs
from tests.raydock.terminal import raydock


def test_it_writes_the_archive_and_warns_of_a_dotenv(project):
    root = project(files={".env": "TOKEN=hunter2"})
    result = raydock("package", "model", "-o", "out/model.tar.gz")
    assert (result.status, result.text) == (0, "out/model.tar.gz\n")
    assert "model/.env: warning" in result.err
    assert "hunter2" not in result.text + result.err
    with tarfile.open(root / "out/model.tar.gz") as tar:
        assert tar.getnames() == ["config.yaml", "deployment.py"]


def test_an_archive_written_into_its_own_package_does_not_swallow_the_last(package, monkeypatch):
    root = package()
    monkeypatch.chdir(root)
    raydock("package", ".")
    first = (root / "model.tar.gz").read_bytes()
    raydock("package", ".")
    assert (root / "model.tar.gz").read_bytes() == first


def test_it_does_not_overwrite_a_file_that_is_not_an_archive(project):
    root = project()
    result = raydock("package", "model", "-o", "model/config.yaml")
    assert (result.status, "is not an archive" in result.err) == (1, True)
    assert "applications" in (root / "model/config.yaml").read_text()


@pytest.mark.slow
@mock_aws
def test_upload_names_the_object_by_its_contents_and_sends_it_once(project, package):
    root = project()
    template = {
        "Resources": {"Data": {"Type": "AWS::S3::Bucket", "Properties": {"BucketName": "data"}}},
        "Outputs": {outputs.BUCKET: {"Value": {"Ref": "Data"}}},
    }
    boto3.client("cloudformation").create_stack(
        StackName="raydock-dev-foundation", TemplateBody=json.dumps(template)
    )
    s3 = boto3.client("s3")
    s3.put_bucket_versioning(Bucket="data", VersioningConfiguration={"Status": "Enabled"})

    uri = raydock("package", "model", "--upload", "dev", "-o", "kept.tar.gz").text.strip()
    assert uri.startswith("s3://data/packages/model/")
    assert uri.endswith("/model.tar.gz")
    stored = s3.get_object(Bucket="data", Key=uri.removeprefix("s3://data/"))["Body"].read()
    assert stored == (root / "kept.tar.gz").read_bytes()

    assert raydock("package", "model", "--upload", "dev").text.strip() == uri
    assert len(s3.list_object_versions(Bucket="data")["Versions"]) == 1
    assert not (root / "model.tar.gz").exists()

    package(files={"weights.bin": "new"})
    assert raydock("package", "model", "--upload", "dev").text.strip() != uri


@pytest.mark.slow
@mock_aws
def test_upload_to_an_undeployed_environment_says_how_to_deploy_it(project):
    project()
    result = raydock("package", "model", "--upload", "dev")
    assert (result.status, "cdk deploy" in result.err) == (1, True)
