import pytest
import yaml

from raydock.build.idle_timeout import idle_timeout
from raydock.environment.variables import container_variables
from raydock_runtime.serving.layout import lay_out
from raydock_runtime.serving.settings import read_settings
from tests.entries import CONFIG, environment_in, hosts

IMAGE = "111122223333.dkr.ecr.us-west-2.amazonaws.com/mine:1"


def timeout(seconds):
    return {"env": {"RAYSERVE_BACKEND_TIMEOUT": seconds}}


@pytest.mark.parametrize(
    ("keys", "options", "expected"),
    [
        ({}, {}, 310),
        (timeout(5), {}, 60),
        (timeout(86400), {}, 4000),
        ({}, {"request_timeout_s": 600.5}, 611),
        (timeout(900), {"request_timeout_s": 600}, 910),
        ({}, {"keep_alive_timeout_s": 120}, 110),
        ({"package": "s3://models/echo/", **timeout(900)}, {}, 910),
        # Serve itself keeps a connection for 90 seconds.
        ({"image": IMAGE}, {}, 80),
        ({"image": IMAGE}, {"keep_alive_timeout_s": 1000}, 310),
    ],
)
def test_the_balancer_outwaits_a_request_but_not_the_hosts_keep_alive(
    tmp_path, keys, options, expected
):
    environment = environment_in(tmp_path, services={"a": hosts(instances=2, **keys)})
    config = yaml.safe_load(CONFIG) | {"http_options": options}
    (tmp_path / "echo/config.yaml").write_text(yaml.safe_dump(config))
    assert idle_timeout(environment, "a") == expected
    settings = read_settings([], container_variables(environment, "a"))
    assert lay_out(settings, config, proxy_port=0, ray_metrics_port=0)[0].keep_alive > expected
