# Summarises each article. To try it on a CPU:
#   raydock batch run model_packages/summaries \
#     --input model_packages/summaries/articles.jsonl --output summaries \
#     --engine transformers --model HuggingFaceTB/SmolLM2-135M-Instruct
model: Qwen/Qwen2.5-7B-Instruct
engine: vllm
engine_kwargs:
  # The weights take 15 GB of a 24 GB GPU. The rest holds the KV cache.
  max_model_len: 8192

system: You write short, accurate summaries.
prompt: |-
  {title}

  {article}

  Summarize this article in one short sentence.
sampling_params:
  max_tokens: 60
  temperature: 0
output_column: summary
