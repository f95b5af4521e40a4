import re
from pathlib import Path

import boto3
import pytest
from huggingface_hub import constants

from raydock.local.weights import declared_weights, parse_flag, weights_variables
from raydock_runtime.findings import RaydockError
from tests.raydock.weights.stand_in_hub import SOURCE, TAKEN
from tests.samples import ENVIRONMENT, service_with


@pytest.fixture(autouse=True)
def _empty_caches(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_TOKEN", "hf_Mine")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)


def files_of(source):
    with weights_variables(dict([parse_flag(f"model={source}")]), print) as variables:
        folder = Path(variables["RAYDOCK_WEIGHTS"], "model")
        files = [path for path in folder.rglob("*") if path.is_file()]
        assert not any(path.is_symlink() for path in files)
        return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def test_the_hub_gives_the_files_that_a_deploy_stages_and_is_asked_once(hub):
    hub.token = "hf_Mine"
    assert files_of(SOURCE) == TAKEN
    hub.token = "the Hub now refuses every request"
    assert files_of(SOURCE) == TAKEN


def test_a_refusal_names_the_source_and_where_a_token_comes_from(hub):
    hub.token = "hf_Other"
    with pytest.raises(RaydockError, match=r"(?s)could not fetch hf://org/tiny.*401.*HF_TOKEN"):
        files_of(SOURCE)


def test_a_folder_in_s3_is_fetched_again_when_it_changes(aws):
    bucket = boto3.resource("s3", region_name="us-east-1").create_bucket(Bucket="models")
    with pytest.raises(RaydockError, match="there are no files under it"):
        files_of("s3://models/a/")
    for body in (b"old", b"new"):
        for key in ("a/sub/w", "a/sub/", "a/.cache/lock", "ab/w"):
            bucket.put_object(Key=key, Body=body)
        assert files_of("s3://models/a/") == {"sub/w": body}


def test_a_folder_here_is_used_in_place_and_left_alone(write):
    folder = write({"w": b"1"}, "mine")
    assert files_of(folder) == files_of(folder) == {"w": b"1"}


@pytest.mark.parametrize(
    ("flag", "expected"),
    [
        (SOURCE, "Write --weights NAME=SOURCE"),
        ("model=hf://org/tiny", "is not pinned"),
        ("../a=.", "not a folder's name"),
        ("model=absent", "there is no folder at absent"),
    ],
)
def test_a_bad_flag_gets_a_remedy(flag, expected):
    with pytest.raises(RaydockError, match=re.escape(expected)):
        parse_flag(flag)


def test_serve_takes_the_weights_that_the_environments_agree_on(project, write):
    root, said = project(service_with(f"weights: {{m: '{SOURCE}'}}")), []
    others = {"plain": ENVIRONMENT, "broken": service_with("weights: {m: org/tiny}")}
    write({f"environments/{name}.yaml": text for name, text in others.items()})
    assert declared_weights(Path("model"), said.append)["m"].source == SOURCE
    assert "broken.yaml, which has errors" in said[0]
    assert said[1:] == ["Using the weights of api in dev.yaml"]
    assert declared_weights(root / "other", print) == {}
    write({"environments/prod.yaml": service_with("weights: {m: 's3://models/a/'}")})
    with pytest.raises(RaydockError, match=r"api in dev\.yaml and api in prod\.yaml give"):
        declared_weights(Path("model"), print)
