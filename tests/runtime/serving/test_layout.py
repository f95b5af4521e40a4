import pytest

from raydock_runtime.serving.layout import lay_out
from raydock_runtime.serving.settings import read_settings

OPTIONS = {"host": "0.0.0.0", "port": 9000, "request_timeout_s": 7, "keep_alive_timeout_s": 5}


def layout(arguments=(), variables=None, prefixes=("/",), **config):
    applications = [{"name": str(prefix), "route_prefix": prefix} for prefix in prefixes]
    settings = read_settings(arguments, variables or {})
    config = {"applications": applications, **config}
    return lay_out(settings, config, proxy_port=1, ray_metrics_port=2)


@pytest.mark.parametrize(
    ("arguments", "variables", "address"),
    [
        ([], {}, ("127.0.0.1", 8000)),
        (["a:b"], {"RAY_SERVE_HTTP_HOST": "::", "RAY_SERVE_HTTP_PORT": "81"}, ("::", 81)),
        (["serve"], {"RAY_SERVE_HTTP_PORT": "81"}, ("0.0.0.0", 8080)),
        (["serve"], {"SAGEMAKER_BIND_TO_PORT": "82"}, ("0.0.0.0", 82)),
    ],
)
def test_each_mode_listens_where_its_platform_expects(arguments, variables, address):
    result, findings = layout(arguments, variables)
    assert ((result.host, result.port), result.request_timeout, findings) == (address, 300, [])


@pytest.mark.parametrize("spell", [lambda value: value, str])
def test_http_options_are_honoured(spell):
    result, findings = layout(http_options={key: spell(value) for key, value in OPTIONS.items()})
    assert [result.host, result.port, result.request_timeout, result.keep_alive] == [
        *OPTIONS.values()
    ]
    assert findings == []


def test_what_beats_http_options_is_named():
    result, findings = layout(["serve"], {"RAYSERVE_BACKEND_TIMEOUT": "9"}, http_options=OPTIONS)
    assert (result.port, result.request_timeout) == (8080, 9)
    assert [finding.message for finding in findings] == [
        "SageMaker's port (8080) wins over http_options.port (9000)",
        "RAYSERVE_BACKEND_TIMEOUT (9.0) wins over http_options.request_timeout_s (7)",
    ]


@pytest.mark.parametrize(
    ("config", "name"),
    [
        ({"http_options": {"ssl_certfile": "a.pem"}}, "http_options.ssl_certfile"),
        ({"proxy_location": "Disabled"}, "proxy_location"),
    ],
)
def test_what_cannot_be_served_is_refused_by_name(config, name):
    [finding] = layout(**config)[1]
    assert (finding.severity, finding.message.split()[0]) == ("error", name)


@pytest.mark.parametrize(
    ("prefixes", "route", "expected", "severities"),
    [
        (["/only", None], "", "/only/", []),
        (["/a", "/"], "", "/", []),
        (["/a", "/b"], "", "/", ["warning"]),
        (["/a", "/b"], "/b/x", "/b/x", []),
        (["/a", "/b"], "/bb", "/bb", ["error"]),
    ],
)
def test_invocations_go_to_the_route_the_root_or_the_only_prefix(
    prefixes, route, expected, severities
):
    result, findings = layout(["serve"], {"RAYDOCK_ROUTE": route}, prefixes)
    assert (result.invocation_route, [f.severity for f in findings]) == (expected, severities)
