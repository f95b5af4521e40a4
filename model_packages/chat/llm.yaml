model: Qwen/Qwen2.5-7B-Instruct
# The options of `vllm serve`.
engine_kwargs:
  max_model_len: 8192
  enable_auto_tool_choice: true
  tool_call_parser: hermes
