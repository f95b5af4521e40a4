import re

import yaml
from hypothesis import event, given, settings
from hypothesis import strategies as st

from raydock.checks.llm.site import machines
from raydock_runtime.llm.settings import ModelSettings
from raydock_runtime.llm.sizing.checkpoint import Checkpoint, Weights
from raydock_runtime.llm.sizing.conflicts import gpu_conflicts, model_conflicts
from raydock_runtime.llm.sizing.options import EngineOptions
from raydock_runtime.llm.sizing.remedies import first_machine, remedies
from raydock_runtime.llm.sizing.shape import shape_of
from tests.models import config
from tests.runtime.llm.sizing.reported import sixteen_bit, sized

MACHINES = {machine.name: machine for machine in machines()}
HEADS = st.sampled_from([(28, 4), (32, 8), (40, 10), (9, 3), (64, 8), (71, 1), (32, 32)])
MODELS = st.builds(
    lambda layers, heads, context, more: config(layers, *heads, context, **more),
    st.integers(2, 126),
    HEADS,
    st.sampled_from([4096, 32_768, 1_048_576]),
    st.sampled_from(
        [{}, {"sliding_window": 4096}, {"kv_lora_rank": 512}, {"model_type": "gemma2"}]
    ),
)
SETTINGS = st.fixed_dictionaries(
    {},
    optional={
        "max_model_len": st.sampled_from([-1, 4096]),
        "gpu_memory_utilization": st.sampled_from([0.3, 0.9]),
        "dtype": st.just("float32"),
    },
)


def as_written(remedy):
    """The settings that a user would copy from the message."""
    pairs = re.findall(r"\w+: [\w.]+", str(remedy))
    return ModelSettings(model="m", engine_kwargs=yaml.safe_load("\n".join(pairs)) or {})


@settings(max_examples=150)
@given(MODELS, st.sampled_from([1, 7, 14, 32, 70, 405]), SETTINGS, st.sampled_from(list(MACHINES)))
def test_whatever_is_offered_fits_once_it_is_written_down(model, billions, kwargs, name):
    machine, weights = MACHINES[name], sixteen_bit(billions * 2e9)
    sizing = sized(model, weights, machine.gpu, **kwargs)
    offers = [*remedies(sizing, machine.gpus), first_machine(sizing, MACHINES.values())]
    for remedy in filter(None, offers if sizing.verdict != "fits" else ()):
        event("offered")
        there = MACHINES.get(str(remedy).split()[0], machine)
        other, other_weights = model, weights
        if "4-bit" in str(remedy):
            other = model | {"quantization_config": {"quant_method": "awq"}}
            kept = weights.embedding_floats
            other_weights = Weights(0, kept, kept, int((weights.floats - kept) * 0.53))
        tried = sized(other, other_weights, there.gpu, **kwargs | as_written(remedy).engine_kwargs)
        assert (tried.verdict, tried.unknown) == ("fits", None), remedy
        assert tried.options.gpus <= there.gpus
        assert not list(model_conflicts(tried.options, tried.shape))
        assert not list(gpu_conflicts(tried.options, tried.shape, "", there.gpu.capability))


@given(HEADS, st.integers(1, 16))
def test_the_parallelism_that_is_offered_divides_the_heads(heads, gpus):
    shape = shape_of(Checkpoint(config(32, *heads, 8), Weights(0)))
    for conflict in model_conflicts(EngineOptions(tensor_parallel_size=gpus), shape):
        offered = as_written(conflict.remedy.replace(".", ""))
        tensor = offered.tensor_parallel_size
        assert heads[0] % tensor == 0
        assert 0 in (heads[1] % tensor, tensor % heads[1])
        assert offered.gpus in (tensor, gpus)
