import pkgutil

import pytest
from ray import serve

from raydock.checks import check_package
from raydock.checks.package.code import REMOVED, REMOVED_METHODS
from raydock_images import pinned_versions
from tests.samples import DEPLOYMENT

PINNED = pinned_versions()


def summary(root):
    return [(f.severity, f.path.name, f.line) for f in check_package(root)]


@pytest.mark.parametrize(
    ("line", "severity", "words"),
    [
        ("ray[serve]==2.9.0", "error", f"the image's Ray {PINNED['ray']}"),
        ("Pydantic<2", "error", "needs pydantic"),
        ("fastapi==0.100.0 --hash=sha256:00", "error", "needs fastapi>="),
        (
            "transformers<5",
            "warning",
            f"replaces the image's transformers {PINNED['transformers']}",
        ),
        ("torch==2.4.0", "warning", "only as a set"),
        ("numpy=1.26", "error", "is not a requirement"),
        ("--no-deps", "error", "no such option: --no-deps"),
        ("pip install einops", "error", "is not a requirement"),
        ("git+https://example.com/tool.git", "warning", "Add git to code/packages.txt"),
        ("-e git+ssh://git@example.com/a.git#egg=a", "warning", "needs git"),
        ("a @ git+https://${TOKEN}@example.com/a.git", "warning", "needs git"),
        ("a @ hg+https://example.com/a", "warning", "needs hg"),
        ("alpha @ file:///croot/alpha/work", "error", "the container has no /croot/alpha/work"),
        ("-r /home/me/base.txt", "error", "the container has no /home/me/base.txt"),
        ("a @ file:///opt/ml/model/a.whl", "error", "/opt/ml/model/a.whl is not in the package"),
        ("-r absent.txt", "error", "absent.txt is not in the package"),
        ("./wheels/absent-1-py3-none-any.whl", "error", "is not in the package"),
    ],
)
def test_a_requirement_that_clashes_with_the_image_is_named(package, line, severity, words):
    [finding] = check_package(package(files={"code/requirements.txt": f"# pins\n{line}\n"}))
    assert (finding.severity, finding.line) == (severity, 2)
    assert words in str(finding)


def test_requirements_that_install_have_no_finding(package):
    lines = [
        "--extra-index-url https://example.com/simple",
        "ray[serve]>=2.40  # a comment",
        f"torch=={PINNED['torch']} \\\n  --hash=sha256:00",
        "pydantic<2; python_version < '3.9'",
        "einops",
        "tool @ git+https://example.com/tool.git@v1",
        "git+ssh://git@example.com/other.git#egg=other",
        "private==${VERSION}",
        "./wheels/mine-1-py3-none-any.whl",
        "-e ./code/library[extra]",
        "-r more.txt",
        "einops==1.0 -i https://example.com/simple",
        "--no-index --find-links wheels",
        "mine @ file:///opt/ml/model/code/wheels/mine-1-py3-none-any.whl",
        "windows @ file:///C:/wheels/windows ; sys_platform == 'win32'",
    ]
    files = {
        "code/requirements.txt": "\r\n".join(lines).encode("utf-8-sig"),
        "code/more.txt": "-r requirements.txt",
        "code/packages.txt": "git",
        "code/wheels/mine-1-py3-none-any.whl": "",
        "code/library/pyproject.toml": "",
    }
    assert summary(package(files=files)) == []


def test_an_included_requirements_file_is_checked_too(package):
    files = {"code/requirements.txt": "-r more.txt", "code/more.txt": "ray==2.0.0"}
    assert summary(package(files=files)) == [("error", "more.txt", 1)]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"requirements.txt": "einops"}, ("warning", "requirements.txt", None)),
        ({".env": "A=1"}, ("warning", ".env", None)),
        ({"w.bin": "version https://git-lfs.github.com/spec/v1\n"}, ("warning", "w.bin", None)),
        ({".raydockignore": "*.py"}, ("error", "deployment.py", None)),
        ({".raydockignore": "*.yaml"}, ("error", "config.yaml", None)),
    ],
)
def test_a_file_that_will_not_do_its_job_in_the_container_is_named(package, files, expected):
    assert summary(package(files=files)) == [expected]


@pytest.mark.parametrize(
    ("line", "severity"),
    [
        ("from ray.serve.handle import RayServeHandle", "error"),
        ("from ray.serve.drivers import DAGDriver", "error"),
        ("def peer(): return serve.get_deployment('Other')", "error"),
        ("def peer(): return Model.get_handle(sync=False)", "error"),
        ("Model.options(name='x').deploy()", "error"),
        ("if __name__ == '__main__': Model.deploy()", "warning"),
        ("def load(): import flair", "warning"),
    ],
)
def test_code_that_the_image_cannot_run_is_named(package, line, severity):
    assert summary(package(code=DEPLOYMENT + line)) == [(severity, "deployment.py", 11)]


def test_every_api_listed_as_removed_is_absent_from_the_installed_ray():
    assert not any(hasattr(serve.Deployment, method) for method in REMOVED_METHODS)
    for name in REMOVED:
        if name.startswith("ray.serve."):
            with pytest.raises((AttributeError, ImportError)):
                pkgutil.resolve_name(name)


def test_only_the_files_that_the_application_imports_are_checked(package):
    old = "from ray.serve import get_deployment"
    files = {
        "client.py": old,
        "train.py": "print 'hello'",
        "code/lib/__init__.py": "from . import used, broken",
        "code/lib/used.py": old,
        "code/lib/broken.py": "def f(:",
    }
    root = package(code=f"import lib\n{DEPLOYMENT}", files=files)
    assert summary(root) == [("error", "broken.py", 1), ("error", "used.py", 1)]


def test_libraries_that_the_image_holds_or_that_are_optional_need_no_requirement(package):
    imports = (
        "import json, torch, torchcodec, cv2, PIL.Image, sklearn, yaml, huggingface_hub\n"
        "try:\n    import flash_attn\nexcept ImportError:\n    pass\n"
    )
    assert summary(package(code=imports + DEPLOYMENT)) == []


def test_ray_get_of_a_handles_result_is_a_warning_and_of_a_tasks_is_not(package):
    code = """
        import ray
        from ray import serve

        @serve.deployment
        class Model:
            def __init__(self, tagger):
                self.tagger = tagger
            def __call__(self, texts):
                return ray.get([self.tagger.tag.remote(text) for text in texts])
            def other(self):
                return ray.get(task.remote())

        app = Model.bind(None)
    """
    assert summary(package(code=code)) == [("warning", "deployment.py", 9)]
