from raydock_runtime.ray_internals.isolation import isolated_environment
from raydock_runtime.serving.environment import ray_environment
from raydock_runtime.serving.settings import read_settings


def test_a_users_ray_variable_wins_over_ours(tmp_path):
    environ = {"RAY_worker_niceness": "5", "RAY_AUTH_MODE": "disabled"}
    assert environ.items() <= ray_environment(read_settings([], {}), tmp_path, environ).items()


def test_ray_gets_a_home_that_stops_its_probes_and_keeps_the_users_caches(tmp_path):
    (tmp_path / "own" / ".aws").mkdir(parents=True)
    environment = isolated_environment(tmp_path, {"HOME": str(tmp_path / "own")})
    home = tmp_path / "home"
    assert environment["HOME"] == str(home)
    assert (home / "ray_bootstrap_config.yaml").is_file()
    assert (home / ".aws").resolve() == tmp_path / "own" / ".aws"
    assert environment["XDG_CACHE_HOME"] == str(tmp_path / "own" / ".cache")


def test_caches_go_to_scratch_where_home_cannot_be_written(tmp_path):
    environment = isolated_environment(tmp_path, {"HOME": str(tmp_path / "absent")})
    assert environment["XDG_CACHE_HOME"] == str(tmp_path / "home" / ".cache")
