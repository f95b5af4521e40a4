import pytest

BUILD_SETTINGS = (
    *("CDK_DOCKER", "BUILDAH_FORMAT", "RAYDOCK_CA_BUNDLE", "RAYDOCK_DOCKER_NETWORK"),
    *("RAYDOCK_INSTALLER_BASE", "RAYDOCK_CPU_BASE", "RAYDOCK_CUDA_BASE", "RAYDOCK_LLM_BASE"),
)


@pytest.fixture
def default_engine(monkeypatch):
    """Hides this machine's own settings for building."""
    for name in BUILD_SETTINGS:
        monkeypatch.delenv(name, raising=False)
