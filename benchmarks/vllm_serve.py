"""vLLM's own server, on loopback, with the settings that the runtime gives it on a CPU."""

import os
import sys
from dataclasses import dataclass

from raydock.local.launch import Launch
from raydock_runtime.host.machine import LOOPBACK, count_gpus, free_port

_PRIVATE = {"VLLM_NO_USAGE_STATS": "1", "VLLM_HOST_IP": LOOPBACK, "GLOO_SOCKET_IFNAME": "lo"}
_ON_A_CPU = {"VLLM_CPU_KVCACHE_SPACE": "1", "VLLM_CPU_OMP_THREADS_BIND": "nobind"}


@dataclass(frozen=True)
class _VllmLaunch(Launch):
    @property
    def health_url(self) -> str:
        return f"{self.url}/health"


def vllm_serve(model: str, *flags: str, **variables: str) -> Launch:
    port = free_port()
    command = [sys.executable, "-m", "vllm.entrypoints.cli.main", "serve", model, *flags]
    command += [f"--host={LOOPBACK}", f"--port={port}", "--disable-uvicorn-access-log"]
    if not count_gpus():
        command += ["--dtype=float32", "--enforce-eager"]
    environment = {**_PRIVATE, **_ON_A_CPU, **os.environ, **variables}
    return _VllmLaunch(command, environment, port, sagemaker=False)
