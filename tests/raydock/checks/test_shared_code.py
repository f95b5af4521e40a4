import json
import tarfile
from pathlib import Path

import pytest

from raydock.bundle import bundle
from raydock_runtime.package import read_package
from tests.raydock.terminal import raydock
from tests.samples import DEPLOYMENT

COMMON = {
    "common/__init__.py": "",
    "common/text.py": "def words(row):\n    return row\n",
    "common/data/stop.txt": "the",
    "common/tests/test_text.py": "",
    "common/__pycache__/text.pyc": "",
    "lib/labels.py": "",
    "lib/unlisted.py": "",
}
JOB = "prompt: '{a}'\nengine: http\nurl: http://localhost/v1\nmodel: m\npostprocess: common.text:"


@pytest.fixture
def sharing(project, write):
    def sharing(entries="[../common/, ../lib/labels.py]", imports="", files=None, **changes):
        own = {"raydock.yaml": f"# Ours.\nshared_code: {entries}", ".raydockignore": "common/tests"}
        code = f"import labels\nfrom common.text import words\n{imports}\n{DEPLOYMENT}"
        project(**{"code": code, "files": own, **changes})
        return write(COMMON | (files or {}))

    return sharing


def found(subject="dev"):
    findings = json.loads(raydock("check", subject, "--json").out)["findings"]
    return [(finding["file"], finding["line"], finding["code"]) for finding in findings]


def test_the_archive_has_the_shared_code_in_place_of_the_list(sharing):
    sharing()
    assert raydock("package", "model").status == 0
    with tarfile.open("model.tar.gz") as archive:
        assert archive.getnames() == [
            *("common/__init__.py", "common/data/stop.txt", "common/text.py"),
            *("config.yaml", "deployment.py", "labels.py"),
        ]
    assert found() == found("model") == found("model/raydock.yaml") == found("model.tar.gz") == []


def test_an_edit_to_shared_code_makes_a_new_archive(sharing):
    root = sharing()
    before = bundle(root / "model", root / "cache").read_bytes()
    (root / "common/text.py").write_text("words = str.split")
    assert bundle(root / "model", root / "cache").read_bytes() != before


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("\ndef words(:", "invalid-python"),
        ("words = 1\nimport nowhere_to_be_found", "missing-import"),
        ("words = 1\nfrom ray.serve import get_deployment", "removed-ray-api"),
    ],
)
@pytest.mark.parametrize("subject", ["dev", "model"])
def test_a_mistake_in_shared_code_has_its_real_file_and_line(sharing, subject, text, code):
    sharing(files={"common/text.py": text.encode()})
    assert found(subject) == [("common/text.py", 2, code)]


def test_a_neighbour_that_is_not_listed_is_reported(sharing):
    sharing(imports="import unlisted")
    assert found() == [("model/deployment.py", 3, "needed-file-ignored")]
    assert "Add ../lib/unlisted.py under shared_code" in raydock("check").text


def test_the_application_may_be_in_shared_code_that_is_listed(sharing):
    config = "applications: [{import_path: 'unlisted:app'}]"
    root = sharing(config=config, files={"lib/unlisted.py": DEPLOYMENT})
    assert found() == [("lib/unlisted.py", None, "needed-file-ignored")]
    (root / "model/raydock.yaml").write_text("shared_code: [../lib/unlisted.py]")
    assert found() == []
    assert len(read_package(root / "model").demands) == 1


@pytest.mark.parametrize(("function", "codes"), [("words", []), ("word", ["missing-attribute"])])
def test_a_job_takes_its_functions_from_shared_code(sharing, function, codes):
    environment = "region: us-west-2\njobs:\n  llm: {package: model, instance_type: m5.xlarge}"
    sharing(environment=environment, files={"model/job.yaml": JOB + function})
    assert [code for _, _, code in found()] == codes


@pytest.mark.parametrize(
    ("entries", "files", "expected"),
    [
        ("[common]", {}, "Did you mean ../common?"),
        ("[../../common]", {}, "Did you mean ../common?"),
        ("[../comon]", {}, "Did you mean ../common?"),
        ("['..\\common']", {}, "Separate folders with /."),
        (f"[../{'a' * 300}/b]", {}, "there is nothing at"),
        ('["../a\\0"]', {}, "there is nothing at"),
        ("[/usr]", {}, "is not a relative path"),
        ("[..]", {}, "contains the package"),
        ("[deployment.py]", {}, "in the package already"),
        ("[../my-lib]", {"my-lib/a.py": ""}, "Python cannot import my-lib"),
        ("[../cdk.json]", {}, "Python cannot import cdk.json"),
        ("[../common]", {"model/code/common.py": ""}, "code/common.py has the name common too"),
        ("[../common, ../lib/common]", {"lib/common/a.py": ""}, "has the name common too"),
        ("../common", {}, "Give a list"),
    ],
)
def test_a_bad_entry_gets_its_line_and_remedy(sharing, entries, files, expected):
    sharing(entries, files=files)
    assert [place[:2] for place in found()] == [("model/raydock.yaml", 2)]
    assert expected in raydock("check").text
    assert expected in raydock("package", "model").err
    assert [finding.is_fatal for finding in read_package(Path("model")).findings] == [True]


def test_an_archive_made_by_hand_is_refused_since_it_lacks_the_code(sharing):
    sharing()
    with tarfile.open("by-hand.tar.gz", "w:gz") as archive:
        archive.add("model", ".")
    assert found("by-hand.tar.gz") == [("by-hand.tar.gz", None, "invalid-archive")]
