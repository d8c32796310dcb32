"""A model's tokenizer: how prompts and answers become the token ids that it reads."""

from typing import Any

import transformers

from collect.engines.base import Request, Sample


class Tokens:
    """Loads no weights. A chat model's prompt is one turn of the user's."""

    def __init__(self, name: str, revision: str | None) -> None:
        config = transformers.AutoConfig.from_pretrained(name, revision=revision)
        self.seq2seq = bool(config.is_encoder_decoder)
        self.tokenizer: Any = transformers.AutoTokenizer.from_pretrained(name, revision=revision)
        self.chat = not self.seq2seq and self.tokenizer.chat_template is not None
        positions = getattr(config.get_text_config(), "max_position_embeddings", None)
        self.context_length: int = positions or self.tokenizer.model_max_length

    def prompt_ids(self, prompt: str) -> list[int]:
        if self.chat:
            turn = [{"role": "user", "content": prompt}]
            prompt = self.tokenizer.apply_chat_template(
                turn, tokenize=False, add_generation_prompt=True
            )
        elif not self.seq2seq:
            prompt += "\nAnswer:"
        return self.tokenizer(prompt, add_special_tokens=not self.chat, verbose=False).input_ids

    def answer_ids(self, answer: str) -> list[int]:
        """An encoder-decoder's answer is its whole reply; a causal model's is how it begins."""
        if self.seq2seq:
            return self.tokenizer(text_target=answer).input_ids
        text = answer if self.chat else f" {answer}"
        return self.tokenizer(text, add_special_tokens=False).input_ids

    def needed(self, asked: Request | Sample) -> int:
        """How much of the context a prompt and its longest reply take."""
        prompt = len(self.prompt_ids(asked.prompt))
        if self.seq2seq:
            return prompt
        if isinstance(asked, Sample):
            return prompt + asked.max_tokens
        return prompt + max(len(self.answer_ids(answer)) for answer in asked.answers)
