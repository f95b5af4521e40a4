import pytest

from raydock_runtime.serving.driver.serve_config import behind_haproxy, without_gpus


def test_cpu_only_keeps_all_but_the_gpus():
    deployment = {
        "name": "A",
        "ray_actor_options": {"num_gpus": 1, "num_cpus": 2, "accelerator_type": "L4"},
        "placement_group_bundles": [{"CPU": 2, "GPU": 1}, {"GPU": 1}],
    }
    config = without_gpus({"applications": [{"deployments": [deployment]}]})
    assert config["applications"][0]["deployments"] == [
        {
            "name": "A",
            "ray_actor_options": {"num_cpus": 2},
            "placement_group_bundles": [{"CPU": 2}, {"memory": 1}],
        }
    ]


@pytest.mark.parametrize("actor", [{}, {"num_cpus": 2}, {"num_cpus": 2, "num_gpus": 0}])
def test_new_bundles_for_a_running_deployment_come_with_a_change_that_serve_notices(actor):
    options = {"ray_actor_options": actor, "placement_group_bundles": [{"CPU": 2, "GPU": 1}]}
    config = without_gpus({"applications": [{}]}, {"default": {"A": options}})
    changed = config["applications"][0]["deployments"][0]["ray_actor_options"]
    assert changed != actor
    assert {"num_gpus": 0} | changed == {"num_gpus": 0} | actor


def test_serves_access_log_is_off_unless_the_config_asks():
    applications = [{"logging_config": {"log_level": "DEBUG"}}]
    config = {"logging_config": {"enable_access_log": True}, "applications": applications}
    result = behind_haproxy(config, proxy_port=1)
    assert result["logging_config"] == {"enable_access_log": True}
    assert result["applications"][0]["logging_config"]["enable_access_log"] is False
