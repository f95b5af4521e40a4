import itertools
import json

from raydock_runtime.serving.load import LoadLog


def test_the_mean_load_is_logged_as_json_twice_a_minute(capsys):
    log, counts = LoadLog(), itertools.count()

    for tick in range(600):
        log.observe(tick / 10, lambda: next(counts))

    lines = map(json.loads, capsys.readouterr().out.splitlines())
    assert list(lines) == [{"raydock_load": 7}, {"raydock_load": 22}]
