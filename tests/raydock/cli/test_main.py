from importlib.metadata import version

from tests.raydock.terminal import raydock


def test_version_prints_the_installed_release():
    shown = raydock("--version")
    assert (shown.status, shown.text) == (0, f"raydock {version('raydock')}\n")
