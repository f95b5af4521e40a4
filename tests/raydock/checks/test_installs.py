"""What the image would lack for a package, and what its remedies say."""

import tarfile

import pytest

from raydock.build.container import job_container
from raydock.bundle import package_folder
from raydock.checks import check_environment, check_package
from raydock.environment.loader import load_environment
from raydock_runtime.requirements.system import not_installed
from tests.samples import DEPLOYMENT, ENVIRONMENT, SAVED, application, config_with, service_with

ARN = "arn:aws:codeartifact:us-west-2:111122223333:repository/acme/python"
JOB = "region: us-west-2\njobs:\n  llm:\n    package: model\n    instance_type: m5.xlarge\n    "
HTTP_JOB = {"job.yaml": "prompt: '{a}'\nmodel: m\nengine: http\nurl: http://localhost/v1\n"}
UPLOAD = "from fastapi import UploadFile\ndef f(file: list[UploadFile]): ..."
INGRESS = """\
from fastapi import FastAPI
from ray import serve

api = FastAPI()

@serve.deployment
@serve.ingress(api)
class Model:
    @api.get("/")
    def about(self): ...
    @api.post("{route}")
    def predict(self): ...

{more}
app = Model.bind()
"""


def checked():
    return [str(finding) for finding in check_environment(load_environment("dev"))]


@pytest.mark.parametrize(
    ("code", "listed", "words"),
    [
        (UPLOAD, None, "List python-multipart in code/requirements.txt"),
        ("import fastapi\ndef f(name=fastapi.Form()): ...", "numpy", "needs python-multipart"),
        ("\nimport librosa", "numpy>=1.26\nray[serve]\n--pre", "librosa is neither"),
        ("\nimport audioop", None, "List audioop-lts"),
        ("\nimport imp", "numpy", "no longer has imp"),
        ("\nfrom .helper import x as y", None, "Write `from helper import x as y`"),
        ("\nfrom . import helper", None, "Write `import helper`"),
        ("\nserve.run(app)", None, "never gets ready"),
        ("from ray.serve import run\nhandle = run(app, name='a')", None, "never gets ready"),
    ],
)
def test_code_that_would_fail_in_the_image_is_named_at_its_line(package, code, listed, words):
    files = {"helper.py": "x = 1", "code/requirements.txt": listed}
    [finding] = check_package(package(code=DEPLOYMENT + code, files=files))
    assert (finding.path.name, finding.line) == ("deployment.py", 12)
    assert words in str(finding)


@pytest.mark.parametrize(
    ("code", "listed"),
    [
        (UPLOAD, "python-multipart"),
        (UPLOAD, "fastapi[standard]"),
        ("import librosa", "numpy\n-r more.txt"),
        ("import audioop", "audioop-lts"),
        ("import tomllib, distutils", None),
        ("try:\n    from .helper import x\nexcept ImportError:\n    from helper import x", None),
        ("if __name__ == '__main__':\n    serve.run(app)", None),
        ("def main():\n    serve.run(app)", None),
    ],
)
def test_code_that_may_run_has_no_finding(package, code, listed):
    files = {"helper.py": "x = 1", "code/requirements.txt": listed, "code/more.txt": "audio-kit"}
    assert check_package(package(code=DEPLOYMENT + code, files=files)) == []


@pytest.mark.parametrize(("prefix", "route"), [("/", "/predict"), ("/a", "/a/predict")])
def test_an_ingress_with_no_post_at_its_root_gets_the_route_to_set(project, prefix, route):
    package = {
        "code": INGRESS.format(route="/predict", more=""),
        "config": application(route_prefix=prefix),
    }
    project(**package)
    [finding] = checked()
    assert f"RAYDOCK_ROUTE: {route}`" in finding

    project(service_with(f"env: {{RAYDOCK_ROUTE: {route}}}"), **package)
    assert checked() == []


@pytest.mark.parametrize(
    ("environment", "route", "more"),
    [
        (ENVIRONMENT, "/", ""),
        (ENVIRONMENT, "/{rest:path}", ""),
        (ENVIRONMENT, "/predict", "api.include_router(router)"),
        (ENVIRONMENT, "/predict", "add_routes(api)"),
        (ENVIRONMENT.replace("sagemaker", "ec2").replace("ml.", ""), "/predict", ""),
    ],
)
def test_an_ingress_that_may_take_the_request_has_no_finding(project, environment, route, more):
    project(environment, code=INGRESS.format(route=route, more=more))
    assert checked() == []


@pytest.mark.parametrize(
    ("options", "meant"),
    [
        ("router_config: {}", "request_router_config"),
        ("autoscaling_config: {policy: {name: 'mine:policy'}}", "policy_function"),
    ],
)
def test_a_remedy_names_the_key_that_was_meant(package, options, meant):
    [finding] = check_package(package(config_with(options)))
    assert finding.remedy == f"Did you mean {meant}?"


def test_a_job_takes_the_codeartifact_key_that_the_remedy_names(project):
    project(f"{JOB}env: {{CA_REPOSITORY_ARN: '{ARN}'}}", files=HTTP_JOB)
    assert "Use the `codeartifact` key" in checked()[0]

    root = project(f"{JOB}codeartifact: '{ARN}'", files=HTTP_JOB)
    assert checked() == []
    assert job_container(load_environment("dev"), "llm", root).variables["CA_REPOSITORY_ARN"] == ARN


def test_a_job_has_its_system_packages_checked_and_baked(project):
    root = project(JOB, files=HTTP_JOB | {"code/packages.txt": "tesseract-ocr"})
    assert "Write tesseract." in checked()[0]
    image = job_container(load_environment("dev"), "llm", root).image
    assert image.build_args["BASICS"] == "system"
    assert (image.context / "package/code/packages.txt").is_file()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("tesseract-ocr-deu", "Write tesseract."),
        ("libgl1", "Write libgl."),
        ("tesseract poppler", "one name to a line"),
        ("bioconda::samtools", "not a package of conda-forge"),
        ("--channel=other", "not a package of conda-forge"),
        ("git; touch x", "not a package of conda-forge"),
        ("python=3.10", "the image's own Python"),
    ],
)
def test_a_bad_system_package_is_named_at_its_line(package, line, words):
    [finding] = check_package(package(files={"code/packages.txt": f"# OCR\n{line}"}))
    assert (finding.severity, finding.path.name, finding.line) == ("error", "packages.txt", 2)
    assert words in str(finding)


@pytest.mark.parametrize("way", ["bom", "crlf", "utf-16", "empty lines", "trailing spaces"])
def test_a_list_of_system_packages_may_be_saved_in_any_way(package, way):
    text = "tesseract=5.5 # OCR\nconda-forge::poppler >=24,<27\nffmpeg=8=gpl*\nsox 14.*\nGit\n"
    root = package(files={"code/packages.txt": SAVED[way](text)})
    assert check_package(root) == []
    assert "only an image's build installs them" in not_installed(root)[0].message


def test_isolation_refuses_a_lock_that_is_installed_at_boot(project):
    files = {"uv.lock": "version = 1", "pyproject.toml": "", "code/packages.txt": "tesseract"}
    project(service_with("network_isolation: true"), files=files)
    assert checked() == []
    project(
        service_with("network_isolation: true\nenv: {UV_INDEX: 'http://localhost'}"), files=files
    )
    assert "error: api: uv.lock is installed at boot, with no network" in checked()[0]


def test_an_archive_is_served_without_its_bytecode(package, tmp_path):
    with tarfile.open(tmp_path / "model.tar.gz", "w:gz") as tar:
        tar.add(package(files={"__pycache__/deployment.cpython-311.pyc": "old"}), ".")
    with package_folder(tmp_path / "model.tar.gz") as folder:
        assert sorted(path.name for path in folder.iterdir()) == ["config.yaml", "deployment.py"]
