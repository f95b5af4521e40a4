"""Packages that run vLLM: llm.yaml, and configs that use Ray's `build_openai_app`."""
