"""The script that CodeBuild runs, on moto and a stand-in Hub."""

import io
import json
import tarfile
from uuid import uuid4

import boto3
import pytest
from boto3.s3.transfer import TransferConfig

from raydock.weights import stage
from tests.raydock.weights.stand_in_hub import SOURCE, TAKEN

TOKEN = "hf_SeCrEt"
WEIGHTS = "model.safetensors"


class Bucket:
    def __init__(self):
        self.objects = boto3.resource("s3", region_name="us-east-1").create_bucket(
            Bucket=uuid4().hex
        )
        self.uri = f"s3://{self.objects.name}/"

    def put(self, files):
        for key, body in files.items():
            self.objects.put_object(Key=key, Body=body)

    def under(self, prefix):
        found = self.objects.objects.filter(Prefix=prefix)
        return {each.key.removeprefix(prefix): each.get()["Body"].read() for each in found}

    def has(self, key):
        return "" in self.under(key)


@pytest.fixture
def bucket(aws):
    return Bucket()


@pytest.fixture
def run(bucket, hub, monkeypatch):
    """Runs the script, and returns the error with which it exits, if any."""
    monkeypatch.setattr(stage, "PAUSES_S", (0, 0, 0))

    def run(source=SOURCE, files=(), token=None, package=None, to="v1/", given=None):
        entry = {
            "source": source,
            "files": files,
            "token": token and "T",
            "to": f"{bucket.uri}hub/",
        }
        plan = {"hub": [entry]}
        if package:
            folders = {"model": entry["to"]} | ({"given": bucket.uri + given} if given else {})
            plan["endpoint"] = {"folders": folders, "reserved": "w", "to": bucket.uri + to}
            monkeypatch.setenv("PACKAGE", bucket.uri + package)
        monkeypatch.setenv("PLAN", json.dumps(plan))
        monkeypatch.setenv("T", token or "")
        try:
            return stage.main()
        except SystemExit as exit:
            return exit.code

    return run


def archive(name, body=b"code", **attributes):
    data, member = io.BytesIO(), tarfile.TarInfo(name).replace(**attributes)
    member.size, member.type = (0, tarfile.SYMTYPE) if member.linkname else (len(body), member.type)
    with tarfile.open(fileobj=data, mode="w:gz") as tar:
        tar.addfile(member, io.BytesIO(body))
    return data.getvalue()


def test_a_commit_is_staged_once_without_its_duplicate_formats(run, bucket, hub):
    assert run() is run() is None
    assert bucket.under("hub/") == TAKEN
    assert bucket.has("hub.staged")
    assert sorted(path for path, _ in hub.downloads) == sorted(TAKEN)


@pytest.mark.parametrize("damage", ["none", "last byte"])
def test_a_file_of_several_parts_arrives_whole_or_not_at_all(run, bucket, hub, monkeypatch, damage):
    part = 5 * 2**20
    monkeypatch.setattr(stage, "_TRANSFER", TransferConfig(part, multipart_chunksize=part))
    hub.files = {WEIGHTS: bytes(2 * part)}
    hub.faults[WEIGHTS] = [] if damage == "none" else [bytes(2 * part - 1) + b"x"] * 4
    assert bool(run()) == (damage != "none")
    assert bucket.under("hub/") == (hub.files if damage == "none" else {})


def test_a_refused_short_or_damaged_download_is_tried_again(run, bucket, hub):
    hub.faults[WEIGHTS] = [None, TAKEN[WEIGHTS][:-1], TAKEN[WEIGHTS].upper()]
    assert run() is None
    assert bucket.under("hub/") == TAKEN


def test_a_failed_run_leaves_no_marker_and_the_next_copies_only_the_rest(run, bucket, hub):
    hub.faults[WEIGHTS] = [TAKEN[WEIGHTS].upper()] * 4
    assert run() == f"raydock: error: {WEIGHTS} does not have the SHA-256 that the Hub lists"
    assert not bucket.has("hub.staged")
    hub.downloads.clear()
    assert run() is None
    assert [path for path, _ in hub.downloads] == [WEIGHTS, "1_Pooling/a name+.json"]


def test_the_token_goes_to_the_hub_alone(run, bucket, hub, capsys):
    hub.token = TOKEN
    assert run(token=f"{TOKEN}\n") is None
    sent = dict(hub.downloads)
    assert (sent["config.json"], sent[WEIGHTS]) == (f"Bearer {TOKEN}", None)
    assert TOKEN not in str([capsys.readouterr(), bucket.under("")])


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, "answers 401 for hf://org/tiny@"),
        ({"token": "hf_Other"}, "has accepted the model's terms"),
        ({"token": f'{{\n"token": "{TOKEN}"}}'}, "must hold the token alone"),
        ({"token": TOKEN, "source": SOURCE[:-1] + "f"}, "Check the name and the commit"),
        ({"token": TOKEN, "files": ["*.json", "*.gguf"]}, "matches *.gguf"),
    ],
)
def test_a_refusal_says_why_and_shows_no_token(run, bucket, hub, capsys, keys, expected):
    hub.token = TOKEN
    error = run(**keys)
    assert expected in error
    assert TOKEN not in str([error, capsys.readouterr()])
    assert bucket.under("") == {}


def test_new_code_gets_a_new_prefix_with_the_weights_and_needs_no_hub(run, bucket, hub):
    bucket.put({"a.gz": archive("./app.py", b"old"), "b.gz": archive("app.py", b"new")})
    assert run(package="a.gz") is None
    hub.token = "the Hub now refuses every request"
    assert run(package="b.gz", to="v2/") is None
    weights = {f"w/model/{path}": body for path, body in TAKEN.items()}
    assert bucket.under("v1/") == {"app.py": b"old", **weights}
    assert bucket.under("v2/") == {"app.py": b"new", **weights}


def test_folders_in_s3_are_copied_without_what_sagemaker_would_refuse(run, bucket):
    extras = {"lora/": b"", "lora/sub/": b"", "lora/.cache/x.lock": b"", "lora2/b": b""}
    bucket.put({"code/app.py": b"code", "lora/sub/a": b"a", **extras})
    assert run(package="code/", given="lora/") is None
    assert bucket.under("v1/w/given/") == {"sub/a": b"a"}
    assert bucket.has("v1/app.py")


@pytest.mark.parametrize(
    ("package", "given", "expected"),
    [
        (archive("../app.py"), None, "lies outside the package"),
        (archive("app.py", linkname="other.py"), None, "is a link"),
        (archive("w/model/config.json"), None, "the package has w, where the weights go"),
        (b"not an archive" * 100, None, "raydock: error: "),
        (archive("app.py"), "absent/", "there are no files under s3://"),
    ],
    ids=["outside", "link", "reserved", "damaged", "empty"],
)
def test_a_folder_that_cannot_be_whole_gets_no_marker(run, bucket, package, given, expected):
    bucket.put({"a.gz": package})
    assert expected in run(package="a.gz", given=given)
    assert not bucket.has("v1.staged")
