"""The replica that serves llm.yaml: vLLM's own OpenAI app, as one Serve deployment."""
