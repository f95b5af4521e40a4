"""Valid packages that reading the code without running it may take for broken ones."""

import io
import marshal
import pkgutil
import sys
import zipfile
from importlib.util import MAGIC_NUMBER

import pytest
import yaml
from ray import serve
from ray.serve._private.api import call_user_app_builder_with_args_if_necessary
from ray.serve._private.build_app import build_app

from raydock_runtime.package import read_package
from tests.samples import DEPLOYMENT, application, decorated

MODEL = DEPLOYMENT.replace("app = Model.bind()\n", "")


def zipped(name, text):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr(name, text)
    return content.getvalue()


# Each has the application's keys in config.yaml, and the package's files.
VALID = {
    "a package that extends its path": (
        {"import_path": "lib.inner:app"},
        {
            "lib/__init__.py": "__path__.append(__path__[0] + '/../vendor')",
            "vendor/inner.py": DEPLOYMENT,
        },
    ),
    "a module made at run time": (
        {"import_path": "lib.made:app"},
        {
            "lib/__init__.py": "import sys, real\nsys.modules['lib.made'] = real",
            "real.py": DEPLOYMENT,
        },
    ),
    "a compiled module in a folder": (
        {"import_path": "lib.fast:app"},
        {"lib/fast.pyc": MAGIC_NUMBER + bytes(12) + marshal.dumps(compile(DEPLOYMENT, "", "exec"))},
    ),
    "a zip on the path": (
        {"runtime_env": {"env_vars": {"PYTHONPATH": "/opt/ml/model/lib.zip"}}},
        {"lib.zip": zipped("deployment.py", DEPLOYMENT)},
    ),
    "a name set through globals": (
        {},
        {"deployment.py": MODEL + "globals()['app'] = Model.bind()"},
    ),
    "a module's __getattr__": (
        {},
        {"deployment.py": MODEL + "def __getattr__(name): return {'app': Model.bind()}.get(name)"},
    ),
    "a name set through sys.modules": (
        {},
        {"deployment.py": MODEL + "import sys\nsys.modules[__name__].app = Model.bind()"},
    ),
    "a name set by another module": (
        {},
        {
            "deployment.py": MODEL + "import wiring",
            "wiring.py": "import deployment\ndeployment.app = deployment.Model.bind()",
        },
    ),
    "a class replaced by another module": (
        {"import_path": "deployment:Model"},
        {
            "deployment.py": MODEL + "import wiring",
            "wiring.py": "import deployment\ndeployment.Model = deployment.Model.bind()",
        },
    ),
    "a deployment renamed by its metaclass": (
        {"deployments": [{"name": "ModelV2"}]},
        {
            "deployment.py": "class Versioned(type):\n"
            "    def __new__(cls, name, *rest): return super().__new__(cls, name + 'V2', *rest)\n"
            + DEPLOYMENT.replace("class Model:", "class Model(metaclass=Versioned):")
        },
    ),
    "a subclass renamed by update_wrapper": (
        {"deployments": [{"name": "Model"}]},
        {
            "deployment.py": "import functools\ndef traced(cls):\n    class Traced(cls): pass\n"
            "    functools.update_wrapper(Traced, cls, updated=())\n    return Traced\n"
            + DEPLOYMENT.replace("class Model:", "@traced\nclass Model:")
        },
    ),
    "a decorator wrapped to take another option": (
        {},
        {
            "deployment.py": "import compat\n" + decorated("route_prefix='/'"),
            "compat.py": "from ray import serve\nreal = serve.deployment\n"
            "serve.deployment = lambda route_prefix, **options: real(**options)",
        },
    ),
    "a broken file that is tried and passed over": (
        {},
        {
            "deployment.py": "import guard\nimport old\n"
            + decorated("max_ongoing_requests=old.LIMIT"),
            "guard.py": "import sys\nLIMIT = 8\nsys.modules['old'] = sys.modules[__name__]",
            "old.py": "print 'hello'",
        },
    ),
}


@pytest.fixture
def import_by_ray(monkeypatch):
    """Builds the application as Serve does, and returns the names of its deployments."""
    monkeypatch.setattr(serve, "deployment", serve.deployment)

    def build(root, import_path):
        for folder in (root, root / "lib.zip"):
            monkeypatch.syspath_prepend(folder)
        app = call_user_app_builder_with_args_if_necessary(pkgutil.resolve_name(import_path), {})
        built = build_app(app, name="default", make_deployment_handle=lambda *_: None)
        return {deployment.name for deployment in built.deployments}

    yield build
    own = {"deployment", "lib", "real", "wiring", "compat", "guard", "old", "entry"}
    for name in [name for name in sys.modules if name.partition(".")[0] in own]:
        del sys.modules[name]


@pytest.mark.parametrize(("keys", "files"), VALID.values(), ids=VALID)
def test_a_package_that_ray_can_build_has_no_fatal_finding(package, import_by_ray, keys, files):
    config = application(**keys)
    root = package(config, None, files)
    read = read_package(root)
    assert [finding for finding in read.findings if finding.is_fatal] == []
    assert read.config == yaml.safe_load(config)

    built = import_by_ray(root, read.config["applications"][0]["import_path"])
    assert built >= {"Model"} or built == {keys["deployments"][0]["name"]}


@pytest.mark.parametrize(
    "name", ["a zip on the path", "a module's __getattr__", "a name set through sys.modules"]
)
def test_a_common_way_to_make_an_application_at_run_time_is_only_a_note(package, name):
    keys, files = VALID[name]
    findings = read_package(package(application(**keys), None, files)).findings
    assert [finding.severity for finding in findings] == ["note"]


def test_a_class_that_is_renamed_as_it_runs_does_not_stop_a_deploy(package):
    keys, files = VALID["a subclass renamed by update_wrapper"]
    findings = read_package(package(application(**keys), None, files)).findings
    assert {finding.severity for finding in findings} == {"note"}


@pytest.mark.parametrize("name", ["a module made at run time", "a name set by another module"])
def test_a_file_that_imports_the_application_avoids_the_false_error(package, import_by_ray, name):
    keys, files = VALID[name]
    module = keys.get("import_path", "deployment:app").partition(":")[0]
    files = files | {"entry.py": f"from {module} import app"}
    root = package(application(import_path="entry:app"), None, files)
    assert [finding.severity for finding in read_package(root).findings] == ["note"]
    assert import_by_ray(root, "entry:app") == {"Model"}


def test_code_that_breaks_the_reading_gets_a_note(package, monkeypatch):
    monkeypatch.setattr("raydock_runtime.package.static.calls.result", None)
    assert {finding.severity for finding in read_package(package()).findings} == {"note"}


def test_an_amount_that_is_no_number_is_fatal_in_the_config_but_not_in_code(package):
    endless = {"name": "Model", "ray_actor_options": {"num_cpus": float("inf")}}
    [in_config] = read_package(package(application(deployments=[endless]))).findings
    code = decorated("ray_actor_options={'num_cpus': float('inf')}")
    [in_code] = read_package(package(code=code)).findings
    assert (in_config.is_fatal, in_code.severity, in_code.is_fatal) == (True, "error", False)
