"""Imported by each Ray worker as it starts, through RAY_preload_python_modules."""

import functools

import ray

# `serve run module:app` lets the module call ray.init(). Here a worker imports it, and in a worker
# Ray has started already.
ray.init = functools.partial(ray.init, ignore_reinit_error=True)
