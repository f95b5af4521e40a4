import json
from dataclasses import replace

import pytest

from raydock.build.codebuild import base_findings, stage_source, staged_build
from raydock.build.codebuild_script import Builder, BuildError, cause
from raydock_images import ImageBuild

FILES = {"Dockerfile": "FROM a", "wheels.txt": "a==1", "package/code/requirements.txt": "b"}
MIRROR = "444455556666.dkr.ecr.eu-west-1.amazonaws.com"


@pytest.fixture
def tags(write, tmp_path_factory):
    def tags(files=None, **changes):
        context = write(FILES | (files or {}), tmp_path_factory.mktemp("context"))
        source = stage_source(replace(ImageBuild(context), **changes), context.parent)
        plan = json.loads((source.folder / "build.json").read_text())
        return source.tag, plan["cache_tag"]

    return tags


@pytest.mark.parametrize(
    ("changes", "same"),
    [
        ({}, (True, True)),
        ({"files": {"package/code/requirements.txt": "c"}}, (False, True)),
        ({"files": {"raydock_runtime/a.py": ""}}, (False, True)),
        ({"target": "sagemaker"}, (False, True)),
        ({"files": {"wheels.txt": "a==2"}}, (False, False)),
        ({"build_args": {"DEVICE": "cuda"}}, (False, False)),
    ],
)
def test_the_tag_follows_the_contents_and_the_cache_follows_the_libraries(tags, changes, same):
    assert tuple(a == b for a, b in zip(tags(), tags(**changes), strict=True)) == same


def test_a_rehearsal_reads_back_the_same_build(write, tmp_path):
    build = ImageBuild(write(FILES, "context"), target="batch", build_args={"A": f"{MIRROR}/a:1"})
    source = stage_source(build, tmp_path)
    assert staged_build(source.folder, source.tag) == replace(
        build, context=source.folder / "context"
    )
    assert staged_build(source.folder, "other") is None
    assert source.private_bases == (f"{MIRROR}/a:1",)


def test_a_base_on_this_machine_draws_a_warning(tmp_path):
    bases = {"CPU_BASE": "localhost/mine", "CUDA_BASE": f"{MIRROR}/cuda"}
    [finding] = base_findings(ImageBuild(tmp_path, build_args=bases))
    assert "RAYDOCK_CPU_BASE names localhost/mine" in finding.message


@pytest.fixture
def builder(monkeypatch):
    """Runs the script as for Docker, on a repository that holds `tags`. Returns Docker's calls."""

    def builder(tags, login=None, kind="application/vnd.docker.distribution.manifest.v2+json"):
        plan = {"tag": "new", "cache_tag": "cache", "platform": "linux/amd64", "registries": {}}
        plan |= {"dockerfile": "Dockerfile", "target": None, "arguments": {}}
        environ = {"RAYDOCK_REPOSITORY": f"{MIRROR}/assets"}
        made = Builder(
            plan, environ | ({} if login is None else {"RAYDOCK_DOCKER_HUB_LOGIN": login})
        )
        calls = []

        def call(*arguments, stdin="", **_):
            calls.append((*arguments, stdin))
            tags.update([arguments[1].rpartition(":")[2]] if arguments[0] == "push" else [])

        monkeypatch.setattr(made, "_call", call)
        monkeypatch.setattr(made, "_manifest_type", lambda tag: kind if tag in tags else None)
        monkeypatch.setattr("boto3.client", lambda *_: Tokens)
        made.run()
        return calls

    return builder


class Tokens:
    @staticmethod
    def get_authorization_token():
        return {"authorizationData": [{"authorizationToken": "QVdTOnB3"}]}


def test_docker_is_asked_for_sagemakers_manifest_and_for_earlier_layers(builder):
    _, hub, build, push = builder({"cache"}, login="\ufeffme:to:ken\r\n")
    assert hub == ("login", "--username=me", "--password-stdin", "docker.io", "to:ken")
    assert {"--provenance=false", "--output=type=docker,oci-mediatypes=false"} <= set(build)
    assert f"--cache-from={MIRROR}/assets:cache" in build
    assert push[:2] == ("push", f"{MIRROR}/assets:new")


@pytest.mark.parametrize("login", ["", "token", '{"username": "me", "password":"hunter2"}'])
def test_a_login_of_another_form_is_refused_and_not_shown(builder, login):
    with pytest.raises(BuildError, match=r"^docker_hub_secret must hold one line, as \S+$"):
        builder(set(), login)


def test_a_manifest_that_sagemaker_would_refuse_fails_the_build(builder):
    with pytest.raises(BuildError, match=r"oci\.image\.index"):
        builder({"new"}, kind="application/vnd.oci.image.index.v1+json")


def test_the_cause_is_the_installers_and_a_throttled_pull_gets_its_remedy():
    output = [
        "#9 1.20 error: no such library",
        "#9 DONE",
        "1.20 error: no such library",
        "ERROR: x",
    ]
    assert cause(output) == "error: no such library | ERROR: x"
    assert "docker_hub_secret" in cause(["ERROR: 429 Too Many Requests - Server message"])
