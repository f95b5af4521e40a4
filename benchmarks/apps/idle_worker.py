"""A vLLM worker that computes nothing, and gives each request one token at every step."""

import time
from typing import Any

from vllm.v1.outputs import ModelRunnerOutput
from vllm.v1.worker.cpu_worker import CPUWorker

# Any faster, and vLLM would put several tokens in one event.
STEP_S = 0.02
TOKEN = 260


class IdleWorker(CPUWorker):
    def execute_model(self, step: Any) -> ModelRunnerOutput:
        time.sleep(STEP_S)
        ids = list(step.num_scheduled_tokens)
        return ModelRunnerOutput(ids, {id: n for n, id in enumerate(ids)}, [[TOKEN] for _ in ids])
