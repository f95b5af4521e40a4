from hypothesis import given
from hypothesis import strategies as st

from raydock_runtime.findings import RaydockError
from raydock_runtime.serving.settings import read_settings


@given(
    st.sampled_from(["RAYSERVE_BACKEND_TIMEOUT", "RAYDOCK_MAX_QUEUE", "RAYDOCK_CPU_ONLY"]),
    st.text() | st.floats().map(str) | st.integers().map(str),
)
def test_any_value_is_usable_or_refused_by_name(name, value):
    try:
        settings = read_settings([], {name: value})
    except RaydockError as error:
        outcome = name in str(error)
    else:
        outcome = 0 < (settings.request_timeout or 1) < 2**31 / 1000 and settings.max_queue > 0
    assert outcome
