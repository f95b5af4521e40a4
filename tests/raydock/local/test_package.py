import pytest

from raydock.build.container import Container
from raydock.local.package import request_path


@pytest.mark.slow
def test_a_hosts_sample_goes_to_its_only_application_or_the_route_that_is_set(tmp_path):
    (tmp_path / "config.yaml").write_text(
        "applications:\n- {name: a, route_prefix: /translate, import_path: 'a:app'}\n"
    )
    (tmp_path / "a.py").write_text("from elsewhere import app\n")
    assert request_path(Container(tmp_path, (), {})) == "/translate/"
    assert (
        request_path(Container(tmp_path, (), {"RAYDOCK_ROUTE": "/translate/de"})) == "/translate/de"
    )
    assert request_path(Container(tmp_path, ("serve",), {})) == "/invocations"
