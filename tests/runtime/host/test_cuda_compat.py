import pytest

from raydock_runtime.host.cuda_compat import compat_environment

CLOSED = "NVRM version: NVIDIA UNIX x86_64 Kernel Module  {}  Mon Dec 30 17:44:08 UTC 2024\n"
OPEN = "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  {}  Release Build\n"


@pytest.fixture
def libraries(tmp_path):
    folder = tmp_path / "compat"
    folder.mkdir()
    (folder / "libcuda.so.575.57.08").touch()
    (folder / "libcuda.so.1").symlink_to("libcuda.so.575.57.08")
    return folder


def host(tmp_path, report, model="NVIDIA A10G"):
    gpu = tmp_path / "nvidia/gpus/0000:00:1e.0"
    gpu.mkdir(parents=True)
    (gpu / "information").write_text(f"Model: \t\t {model}\n")
    (tmp_path / "nvidia/version").write_text(report + "GCC version:  gcc version 11.5.0\n")
    return tmp_path / "nvidia"


@pytest.mark.parametrize("report", [CLOSED, OPEN])
@pytest.mark.parametrize("version", ["550.144.03", "535.54", "575.9.01"])
def test_an_older_driver_gets_the_libraries_first(tmp_path, libraries, report, version):
    driver = host(tmp_path, report.format(version))

    assert compat_environment({"LD_LIBRARY_PATH": "/mine"}, libraries, driver) == {
        "LD_LIBRARY_PATH": f"{libraries}:/mine"
    }
    assert compat_environment({}, libraries, driver) == {"LD_LIBRARY_PATH": str(libraries)}


@pytest.mark.parametrize("report", [CLOSED, OPEN])
@pytest.mark.parametrize("version", ["575.57.08", "575.100.01", "580.95.05"])
def test_a_driver_that_is_as_new_is_left_alone(tmp_path, libraries, report, version):
    assert compat_environment({}, libraries, host(tmp_path, report.format(version))) == {}


def test_a_geforce_card_is_left_alone(tmp_path, libraries):
    driver = host(tmp_path, CLOSED.format("550.120"), model="NVIDIA GeForce RTX 4090")

    assert compat_environment({}, libraries, driver) == {}


def test_nothing_is_set_without_a_driver_or_without_the_libraries(tmp_path, libraries):
    assert compat_environment({}, libraries, tmp_path / "absent") == {}
    assert compat_environment({}, tmp_path, host(tmp_path, CLOSED.format("550.120"))) == {}
