"""A saved `tokenizer.json`, read by the `tokenizers` library alone."""

from pathlib import Path
from typing import Any

import tokenizers


class PlainTokenizer:
    """What the text layer asks of a transformers tokenizer, without the seconds that importing those takes."""

    is_fast = True

    def __init__(self, folder: Path, settings: dict[str, Any]) -> None:
        self.backend = tokenizers.Tokenizer.from_str((folder / "tokenizer.json").read_text(encoding="utf-8"))
        self.backend.encode_special_tokens = settings.get("split_special_tokens", False)
        self.backend.no_padding()
        self.backend.no_truncation()
        self.get_vocab, self.decode = self.backend.get_vocab, self.backend.decode

    def __len__(self) -> int:
        return self.backend.get_vocab_size()

    def __call__(self, texts: list[str], max_length: int | None = None, **others: Any) -> dict[str, list[list[int]]]:
        encodings = self.backend.encode_batch_fast(texts, add_special_tokens=False)
        for encoding in encodings if max_length else ():
            encoding.truncate((max_length or 0) - self.backend.num_special_tokens_to_add(False))
        return {"input_ids": [self.backend.post_process(encoding).ids for encoding in encodings]}

    def encode(self, text: str, add_special_tokens: bool, **others: Any) -> list[int]:
        return self.backend.encode(text, add_special_tokens=add_special_tokens).ids

    def convert_tokens_to_ids(self, tokens: list[str]) -> list[Any]:
        return [self.backend.token_to_id(token) for token in tokens]
