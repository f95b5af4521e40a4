"""A conversation as the tokens that a local model expects."""

from typing import Any

from raydock_runtime.batch.prompts import Conversation, RowError
from raydock_runtime.batch.spec import JobSpec
from raydock_runtime.findings import RaydockError

# No tokenizer packs this many characters into a token of real text.
_CHARACTERS_PER_TOKEN = 64


class ChatEncoder:
    def __init__(self, spec: JobSpec, source: str) -> None:
        from transformers import AutoTokenizer

        options = {
            k: v for k, v in spec.engine_kwargs.items() if k in ("revision", "trust_remote_code")
        }
        self.tokenizer: Any = AutoTokenizer.from_pretrained(
            spec.engine_kwargs.get("tokenizer", source), **options
        )
        self._spec = spec
        if not (self.tokenizer.chat_template or "chat_template" in spec.chat_template_kwargs):
            raise RaydockError(
                f"{spec.model} has no chat template",
                "Use an instruction-tuned model, or give chat_template under chat_template_kwargs.",
            )

    def encode(self, conversation: Conversation, window: int) -> list[int]:
        """Raises `RowError` for a prompt that leaves no room for the answer."""
        prefilled = conversation[-1]["role"] == "assistant"
        try:
            text = self.tokenizer.apply_chat_template(
                conversation,
                tokenize=False,
                add_generation_prompt=not prefilled,
                continue_final_message=prefilled,
                **self._spec.chat_template_kwargs,
            )
        except Exception as error:
            raise RowError(f"the model's chat template refused it: {error}") from error
        reserved = self._spec.sampling_params.max_tokens
        size = f"{len(text):,} characters"
        if len(text) <= window * _CHARACTERS_PER_TOKEN:
            tokens: list[int] = self.tokenizer.encode(text, add_special_tokens=False, verbose=False)
            if len(tokens) + reserved <= window:
                return tokens
            size = f"{len(tokens):,} tokens"
        raise RowError(
            f"the prompt is too long: {size}, where max_model_len ({window:,}) "
            f"less max_tokens ({reserved:,}) leaves {window - reserved:,} tokens"
        )
