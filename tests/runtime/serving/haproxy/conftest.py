from contextlib import ExitStack

import pytest

from tests.runtime.serving.haproxy.stand_ins import Site


@pytest.fixture
def start(tmp_path_factory):
    def start(arguments=(), prefixes=("/",), state="healthy", port=None, **variables):
        site = Site(stack, tmp_path_factory.mktemp("h ;"), arguments, prefixes, port, variables)
        site.haproxy.set_state(state)
        return site

    with ExitStack() as stack:
        yield start
