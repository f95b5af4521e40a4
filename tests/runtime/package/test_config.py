import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from ray.serve.schema import DeploymentSchema, RayActorOptionsSchema, ServeDeploySchema

from raydock_runtime.package import read_package
from raydock_runtime.package.fit import Resources, check_fit
from tests.samples import BROKEN, CONFIG, SAVED, application, config_with, indented


def test_a_valid_package_has_no_finding(package):
    root = package(files={"code/requirements.txt": "einops\n"})
    read = read_package(root)
    assert read.findings == ()
    assert read.config == yaml.safe_load(CONFIG)
    assert (read.config_path, read.requirements) == (
        root / "config.yaml",
        root / "code/requirements.txt",
    )


@pytest.mark.parametrize(
    ("options", "line", "remedy"),
    [
        (
            "autoscaling_config:\n  max_ongoing_requests: 8",
            7,
            "Move it under applications[0].deployments[0].",
        ),
        ("ray_actor_options:\n  num_gpu: 1", 7, "Did you mean num_gpus?"),
        ("num_gpus: 1", 6, "Move it under applications[0].deployments[0].ray_actor_options."),
        ("num_gpu: 1", 6, "Write num_gpus under applications[0].deployments[0].ray_actor_options."),
        ("min_replicas: 1", 6, "Move it under applications[0].deployments[0].autoscaling_config."),
        ("route_prefix: /x", 6, "Move it under applications[0]."),
        ("max_concurrent_queries: 8", 6, "It is now called max_ongoing_requests."),
        ("numReplicas: 2", 6, "Did you mean num_replicas?"),
        (
            "ray_actor_options:\n  runtime_env:\n    HF_HOME: /tmp",
            8,
            "A variable goes under runtime_env.env_vars.",
        ),
        ("ray_actor_options:\n  runtime_env:\n    env_var: {}", 8, "Did you mean env_vars?"),
        ("ray_actor_options:\n  env_vars: {}", 7, "Move it under runtime_env."),
    ],
)
def test_a_key_that_ray_would_drop_stops_a_deploy_but_not_a_container(
    package, options, line, remedy
):
    read = read_package(package(config_with(options)))
    [finding] = read.findings
    assert (finding.severity, finding.tolerated) == ("error", True)
    assert (finding.line, finding.remedy) == (line, remedy)
    ServeDeploySchema.model_validate(read.config)


@pytest.mark.parametrize(
    ("config", "line", "words"),
    [
        (config_with("num_replicas: many"), 5, 'must be an int or "auto"'),
        (config_with("max_ongoing_requests: 0"), 6, "greater than 0"),
        (config_with("ray_actor_options: 1"), 6, "ray_actor_options cannot be 1"),
        (config_with("ray_actor_options:\n  num_gpus: 0,5"), 7, "num_gpus cannot be '0,5'"),
        (config_with("ray_actor_options:\n  num_gpus: 1.5"), 7, "only a single GPU"),
        (config_with("ray_actor_options:\n  num_cpus: .inf"), 6, "not a number"),
        (config_with("num_replicas: 2\nautoscaling_config: {max_replicas: 3}"), 5, "not allowed"),
        (config_with("autoscaling_config: {min_replicas: 2}"), 6, "max_replicas (1) must be"),
        (CONFIG + indented("route_prefix: api", 4), 6, "Start it with /"),
        (CONFIG + indented("runtime_env: {env_vars: {N: 1.10}}", 4), 6, 'Quote it: "1.10"'),
        (CONFIG + indented("runtime_env: {working_dir: .}", 4), 6, "only remote URIs"),
        (CONFIG.replace("name: Model", "name:Model"), 5, "a space after the colon"),
        (CONFIG.replace("    import_path: deployment:app\n", ""), 2, "import_path is missing"),
        ("applications: []", 1, "no application"),
    ],
)
def test_what_ray_would_refuse_is_one_error_on_its_line(package, config, line, words):
    [finding] = read_package(package(config)).findings
    assert (finding.severity, finding.tolerated, finding.line) == ("error", False, line)
    assert words in str(finding)


def test_mistakes_in_the_config_and_against_the_code_are_reported_together(package):
    config = config_with("max_ongoing_requests: 0\nnum_replica: 2").replace("Model", "Modle")
    assert sorted(finding.line for finding in read_package(package(config)).findings) == [5, 6, 7]


@pytest.mark.parametrize(
    "config",
    [
        config_with("num_replicas: auto\nautoscaling_config: {min_replicas: 2}"),
        config_with("user_config: {anything: [1, {num_gpu: null}]}"),
        config_with("placement_group_bundles: [{CPU: 1}, {CPU: 1}]"),
        config_with("logging_config: {log_level: DEBUG, enable_access_log: false}"),
        config_with("gang_scheduling_config: {gang_size: 2}\nnum_replicas: 2"),
        config_with("autoscaling_config: {policy: {policy_function: 'mine:policy'}}"),
        config_with("request_router_config: {request_router_class: 'mine:Router'}"),
        config_with("deployment_actors: [{name: cache, actor_class: 'mine:Cache'}]"),
        "defaults: &small {num_replicas: 2}\n" + config_with("<<: *small"),
        "proxy_location: EveryNode\nhttp_options: {port: 9000, request_timeout_s: 5}\n" + CONFIG,
        application(route_prefix=None, runtime_env={"env_vars": {"A": "1"}, "pip": ["einops"]}),
        application(import_path="deployment.app", args={}),
    ],
)
def test_a_valid_config_has_no_finding_and_nothing_that_it_names_is_imported(package, config):
    root = package(config, files={"mine.py": "raise SystemExit('imported')"})
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(root)
        assert read_package(root).findings == ()


def test_the_deployments_of_several_applications_are_told_apart(package):
    applications = [
        {"name": name, "route_prefix": f"/{name}", "import_path": "deployment:app"} for name in "ab"
    ]
    read = read_package(package(yaml.safe_dump({"applications": applications})))
    assert [demand.name for demand in read.demands] == ["a/Model", "b/Model"]


def test_target_capacity_scales_the_demand_down(package):
    [demand] = read_package(
        package("target_capacity: 25\n" + config_with("num_replicas: 8"))
    ).demands
    assert demand.replicas == 2


def test_the_old_single_application_config_is_read_with_a_warning(package):
    old = "import_path: deployment:app\nport: 9000\ndeployments: [{name: Model, num_replicas: 2}]"
    read = read_package(package(old))
    assert [finding.severity for finding in read.findings] == ["warning"]
    assert ServeDeploySchema.model_validate(read.config).http_options.port == 9000
    assert [demand.replicas for demand in read.demands] == [2]


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_a_config_means_the_same_however_it_is_saved(package, save):
    read = read_package(package(save(CONFIG)))
    assert (read.findings, read.config) == ((), yaml.safe_load(CONFIG))


@pytest.mark.parametrize(("save", "cause"), BROKEN.values(), ids=BROKEN)
def test_a_broken_config_gets_a_message_that_names_the_cause(package, save, cause):
    findings = read_package(package(save(CONFIG))).findings
    assert any(finding.severity == "error" for finding in findings)
    assert cause in "\n".join(map(str, findings))


def test_an_argument_wins_over_the_config_which_wins_over_the_fallback(package):
    root = package(files={"other.yaml": application(import_path="other:from_file")})

    def served(**how):
        return read_package(root, **how).config["applications"][0]["import_path"]

    assert served(target="other:app", fallback_app="last:app") == "other:app"
    assert served(target="other.yaml") == "other:from_file"
    assert served(target="/opt/ml/model/other.yaml") == "other:from_file"
    assert served(fallback_app="last:app") == "deployment:app"
    (root / "config.yaml").unlink()
    assert served(fallback_app="last:app") == "last:app"


def test_config_yml_is_read_with_a_warning(package):
    read = read_package(package(None, files={"config.yml": CONFIG}))
    assert [finding.remedy for finding in read.findings] == ["Rename it to config.yaml."]
    assert read.config == yaml.safe_load(CONFIG)


@pytest.mark.parametrize("name", ["Config.yaml", "config.yaml.txt", "inner/config.yaml"])
def test_a_missing_config_is_an_error_that_names_the_near_miss(package, name):
    [finding] = read_package(package(None, files={name: CONFIG})).findings
    assert finding.severity == "error"
    assert f"but has {name}" in finding.message


def test_a_missing_folder_or_config_file_is_a_finding(package, tmp_path):
    assert "no package folder" in read_package(tmp_path / "absent").findings[0].message
    assert "cannot be read" in read_package(package(), target="absent.yaml").findings[0].message


KEYS = st.sampled_from(
    [
        *DeploymentSchema.model_fields,
        *RayActorOptionsSchema.model_fields,
        *("min_replicas", "max_replicas", "env_vars", "working_dir", "py_modules", "CPU", "GPU", 1),
    ]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 9) | st.floats() | st.sampled_from(["auto", "2.0"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=4,
)


@pytest.mark.slow
@settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.dictionaries(KEYS, VALUES, max_size=2),
    st.dictionaries(st.sampled_from(["args", "runtime_env", "deployments"]), VALUES, max_size=1),
)
def test_any_config_gives_findings_or_is_one_that_ray_accepts(package, options, keys):
    config = application(**{"deployments": [{"name": "Model", **options}], **keys})
    read = read_package(package(config))
    check_fit(read.demands, Resources("machine", 4, 1))
    if all(finding.tolerated or finding.severity != "error" for finding in read.findings):
        ServeDeploySchema.model_validate(read.config)
