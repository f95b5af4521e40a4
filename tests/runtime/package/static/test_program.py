import importlib
import sys
import textwrap

import pytest
from ray.serve._private.api import call_user_app_builder_with_args_if_necessary
from ray.serve._private.build_app import build_app

from raydock_runtime.package import read_package
from raydock_runtime.package.fit import Resources, check_fit
from tests.samples import CONFIG, DEPLOYMENT, application, config_with, decorated

SMALL = Resources("small", cpus=4, gpus=0)
PARTS = """\
import os
from ray import serve

@serve.deployment(num_replicas=2, ray_actor_options={"num_gpus": 1})
class Heavy: ...

@serve.deployment
class Light:
    def __init__(self, *others, **more): ...
"""

# Code that can be followed to its end, with the arguments for a builder.
FOLLOWED = {
    "unbound deployment": "app = Light.bind()",
    "composition": "app = Light.bind(Heavy.bind())",
    "one child twice": "child = Heavy.bind()\napp = Light.bind(child, again=child)",
    "two children of one class": "app = Light.bind([Heavy.bind(), {'b': Heavy.bind()}])",
    "options": "app = Heavy.options(name='Big', ray_actor_options={'num_cpus': 2}).bind()",
    "constants": "N = 2 * 2 - 1\nO = dict(num_replicas=N)\napp = Heavy.options(**O).bind()",
    "rebinding": "N = 9\nN = 1\napp = Heavy.options(num_replicas=N).bind()\nN = 7",
    "autoscaling": """
        from ray.serve.config import AutoscalingConfig
        scaling = AutoscalingConfig(min_replicas=3, max_replicas=4)
        app = Heavy.options(autoscaling_config=scaling).bind()
    """,
    "known branch": """
        app = Light.bind()
        if __name__ == "__main__":
            app = Heavy.bind()
    """,
    "function deployment": """
        from ray.serve import deployment as deploy
        @deploy(num_replicas=3)
        async def echo(request): ...
        app = echo.bind()
    """,
    "called decorator": "class Plain: ...\napp = serve.deployment(Plain, name='Named').bind()",
    "fastapi": """
        import fastapi
        api = fastapi.FastAPI()
        @serve.deployment(num_replicas=2)
        @serve.ingress(api)
        class Api: ...
        app = Api.bind()
    """,
    "builder": """
        def app(args):
            chosen = Heavy if args["size"] == "large" else Light
            return chosen.options(num_replicas=int(args.get("replicas", 1))).bind()
    """,
    "factory": """
        def make(name, replicas=1):
            return Heavy.options(name=name, num_replicas=replicas).bind()
        app = Light.bind(make("A"), make("B", replicas=3))
    """,
    "other modules": "from parts import chain\napp = Light.bind(chain.child)",
    "variable": "app = Heavy.options(num_replicas=int(os.getenv('REPLICAS', '1'))).bind()",
}

# Valid code that fits SMALL, though a careless reading says otherwise.
OPAQUE = {
    "unknown branch": """
        app = Heavy.bind()
        if not os.path.exists("/dev/nvidia0"):
            app = Light.bind()
    """,
    "changed dictionary": """
        actor = {"num_gpus": 1}
        same = actor
        same["num_gpus"] = 0
        app = Heavy.options(ray_actor_options=actor).bind()
    """,
    "dictionary changed by a function": """
        def soften(options):
            options.update(num_gpus=0)
        actor = {"num_gpus": 1}
        soften(actor)
        app = Heavy.options(ray_actor_options=actor).bind()
    """,
    "global": """
        GPUS = 1
        def probe():
            global GPUS
            GPUS = 0
        probe()
        app = Heavy.options(ray_actor_options={"num_gpus": GPUS}).bind()
    """,
    "loop": """
        children = []
        for name in "AB":
            children.append(Light.options(name=name).bind())
        app = Light.bind(children)
    """,
    "unknown options": "import json\napp = Heavy.options(**json.loads('{}')).bind()",
    "unset variable": """
        app = Heavy.options(ray_actor_options={"num_gpus": int(os.getenv("G", "1"))}).bind()
    """,
    "try": "try:\n    from elsewhere import app\nexcept ImportError:\n    app = Light.bind()",
    "star import": "from elsewhere import *",
    "made by name": "globals()['app'] = Light.bind()",
    "early return": """
        def app(args):
            if os.cpu_count():
                return Light.bind()
            return Heavy.bind()
    """,
    "endless recursion": "def f(): return [f(), f()]\napp = f()",
    "huge number": "app = Light.options(num_replicas=9**9**9).bind()",
}


@pytest.fixture
def built_by_ray(monkeypatch):
    """Imports the package after all, and asks Ray for each deployment's replicas, CPUs and GPUs."""

    def build(root, arguments):
        monkeypatch.syspath_prepend(root)
        app = importlib.import_module("deployment").app
        app = call_user_app_builder_with_args_if_necessary(app, arguments)
        built = build_app(app, name="default", make_deployment_handle=lambda *_: None)
        return {
            one.name: (
                getattr(
                    one._deployment_config.autoscaling_config, "min_replicas", one.num_replicas
                ),
                one.ray_actor_options["num_cpus"],
                one.ray_actor_options.get("num_gpus", 0),
            )
            for one in built.deployments
        }

    yield build
    for name in ("deployment", "parts", "parts.chain", "parts.base"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize("name", FOLLOWED)
def test_the_demands_read_from_code_are_those_that_ray_builds(
    package, built_by_ray, monkeypatch, name
):
    monkeypatch.setenv("REPLICAS", "3")
    arguments = {"size": "large", "replicas": "3"} if name == "builder" else {}
    others = {
        "code/parts/__init__.py": "",
        "code/parts/base.py": PARTS,
        "code/parts/chain.py": "from .base import *\nchild = Heavy.bind()",
    }
    root = package(application(args=arguments), PARTS + textwrap.dedent(FOLLOWED[name]), others)
    read = read_package(root, variables={"REPLICAS": "3"})
    monkeypatch.syspath_prepend(root / "code")
    assert read.findings == ()
    assert {d.name: (d.replicas, d.cpus, d.gpus) for d in read.demands} == built_by_ray(
        root, arguments
    )


@pytest.mark.parametrize("code", OPAQUE.values(), ids=OPAQUE)
def test_code_that_cannot_be_followed_gets_a_note_and_never_an_error(package, code):
    config = application(deployments=[{"name": "A"}])
    if "Light.bind(children)" not in code:
        config = application()
    read = read_package(package(config, PARTS + textwrap.dedent(code)))
    assert {finding.severity for finding in read.findings} == {"note"}
    assert check_fit(read.demands, SMALL) == []


@pytest.mark.parametrize(
    ("patch", "gpus"),
    [
        ("import settings; settings.GPUS = 0", "settings.GPUS"),
        ("from settings import ACTOR; ACTOR.clear()", "settings.ACTOR.get('gpus', 0)"),
        ("import os; os.environ['GPUS'] = '0'", "int(os.environ['GPUS'])"),
    ],
)
def test_a_value_that_another_module_patches_is_unknown(package, patch, gpus):
    files = {
        "settings.py": "GPUS = 1\nACTOR = {'gpus': 1}",
        "model.py": "import os, settings\n"
        + decorated(f"ray_actor_options={{'num_gpus': {gpus}}}"),
    }

    def gpus_asked(code):
        root = package(code=f"{code}\nfrom model import app", files=files)
        return [demand.gpus for demand in read_package(root, variables={"GPUS": "1"}).demands]

    assert (gpus_asked(""), gpus_asked(patch)) == ([1], [0])


def test_the_models_code_is_never_run(package, tmp_path):
    mark = tmp_path / "ran"
    assert read_package(package(code=f"open({str(mark)!r}, 'w')\n{DEPLOYMENT}")).demands
    assert not mark.exists()


def test_a_policy_that_a_decorator_names_is_not_imported(package):
    code = decorated("autoscaling_config={'policy': {'policy_function': 'absent:policy'}}")
    assert read_package(package(code=code)).findings == ()


def test_a_demand_in_a_decorator_is_reported_on_its_line(package):
    root = package(code=decorated("ray_actor_options={'num_gpus': 1}"))
    [finding] = check_fit(read_package(root).demands, SMALL)
    assert (finding.path, finding.line) == (root / "deployment.py", 4)


def test_the_configs_demands_count_even_where_the_code_is_opaque(package):
    root = package(config_with("num_replicas: 5\nray_actor_options: {}"), "app = make()")
    [finding] = check_fit(read_package(root).demands, SMALL)
    assert "Model needs 5 CPUs" in finding.message


def test_the_configs_actor_options_replace_all_of_the_decorators(package):
    code = decorated("ray_actor_options={'num_gpus': 1}")
    read = read_package(package(config_with("ray_actor_options: {num_cpus: 2}"), code))
    assert [(demand.cpus, demand.gpus) for demand in read.demands] == [(2, 0)]
    [finding] = read.findings
    assert (finding.severity, finding.line) == ("warning", 6)
    assert "Model loses num_gpus" in finding.message


@pytest.mark.parametrize(
    ("config", "code", "words"),
    [
        (CONFIG.replace("Model", "Modle"), DEPLOYMENT, "no deployment Modle; it has Model"),
        (CONFIG, decorated("name='Other'"), "no deployment Model; it has Other"),
        (application(import_path="deploymnet:app"), DEPLOYMENT, "Did you mean deployment?"),
        (application(import_path="deployment.py:app"), DEPLOYMENT, "Did you mean deployment?"),
        (application(import_path="deployment:ap"), DEPLOYMENT, "Did you mean app?"),
        (application(import_path="deployment:Model"), DEPLOYMENT, "Model.bind()"),
        (application(args={"a": 1}), DEPLOYMENT, "only to a builder function"),
        (application(), "def app(): ...", "takes 0 parameters"),
        (application(), "if __name__ == '__main__':\n    app = 1", "defines no app"),
        (application(), "class Model\n", "deployment.py:1: error: not valid Python"),
        (CONFIG, decorated("route_prefix='/'"), "Set it on the application"),
        (CONFIG, decorated("max_concurrent_queries=4"), "now called max_ongoing_requests"),
        (CONFIG, decorated("num_gpus=1"), "Move it into ray_actor_options"),
        (CONFIG, decorated("ray_actor_options={'num_gpu': 1}"), "Did you mean num_gpus?"),
        (CONFIG, decorated("num_replicas=0"), "greater than 0"),
    ],
)
def test_what_would_fail_the_import_is_one_error_that_a_container_leaves_to_ray(
    package, config, code, words
):
    [finding] = read_package(package(config, code)).findings
    assert (finding.severity, finding.tolerated) == ("error", True)
    assert finding.line
    assert words in str(finding)


def test_a_misspelt_name_is_only_a_warning_where_more_deployments_may_be_hidden(package):
    code = DEPLOYMENT.replace("bind()", "bind(load())")
    [finding] = read_package(package(CONFIG.replace("Model", "Models"), code)).findings
    assert (finding.severity, finding.remedy) == ("warning", "Did you mean Model?")


@pytest.mark.parametrize(
    ("keys", "files"),
    [
        ({"import_path": "ray.serve.llm:build_dp_openai_app", "args": {"llm_config": {}}}, {}),
        ({"import_path": "text:app", "runtime_env": {"working_dir": "s3://b/code.zip"}}, {}),
        ({"import_path": "deployment:x", "runtime_env": {"working_dir": "s3://b/code.zip"}}, {}),
        ({"import_path": "text:app", "runtime_env": {"py_modules": ["s3://b/text.zip"]}}, {}),
        ({"import_path": "acme.serving:app"}, {"code/requirements.txt": "acme-models"}),
        ({"import_path": "fast:app"}, {"fast.cpython-313-x86_64-linux-gnu.so": ""}),
    ],
)
def test_a_module_that_may_come_from_elsewhere_is_not_an_error(package, keys, files):
    [finding] = read_package(package(application(**keys), files=files)).findings
    assert finding.severity != "error"


@pytest.mark.parametrize(
    "runtime_env",
    [
        {"working_dir": "local:///opt/ml/model/src"},
        {"env_vars": {"PYTHONPATH": "/opt/ml/model/src"}},
    ],
)
def test_a_folder_that_the_config_puts_on_the_path_is_read(package, runtime_env):
    root = package(application(runtime_env=runtime_env), None, {"src/deployment.py": DEPLOYMENT})
    read = read_package(root)
    assert (read.findings, [demand.name for demand in read.demands]) == ((), ["Model"])


def test_syntax_that_only_the_images_python_has_is_not_an_error(package):
    read = read_package(package(code=f"type Batch = list[str]\n{DEPLOYMENT}"))
    assert all(finding.severity != "error" for finding in read.findings)


@pytest.mark.parametrize(
    ("config", "batch", "warned"),
    [
        (CONFIG, "@serve.batch(max_batch_size=SIZE)", True),
        (CONFIG, "@serve.batch", True),
        (CONFIG, "@serve.batch(max_batch_size=5)", False),
        (CONFIG, "@serve.batch(max_batch_size=4096, batch_size_fn=len)", False),
        (config_with("max_ongoing_requests: 16"), "@serve.batch(max_batch_size=SIZE)", False),
        (config_with("max_ongoing_requests: 15"), "@serve.batch(max_batch_size=SIZE)", True),
    ],
)
def test_a_batch_larger_than_the_requests_in_flight_is_a_warning(package, config, batch, warned):
    code = "SIZE = 16\n" + DEPLOYMENT.replace("    def ", f"    {batch}\n    async def ")
    findings = read_package(package(config, code)).findings
    assert [(f.severity, f.line, "cannot fill" in f.message) for f in findings] == [
        ("warning", 7, True)
    ] * warned
