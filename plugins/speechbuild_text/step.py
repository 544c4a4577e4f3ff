from typing import Any, Literal

import numpy as np

from speechbuild import Array, Drop, Step


class Text(Step):
    """Tokenize the transcript, or its normalised form where the source gives one.

    Tokens are stored as code points, so a new character changes no other sample.
    """

    name = "text"
    reads = ("text",)
    optional_reads = ("normalized_text", "raw_text")
    writes = ("text", "raw_text", Array("text_tokens", vocabulary="vocabulary"))

    tokenizer: Literal["chars"] = "chars"

    def process(self, text: str, normalized_text: Any, raw_text: Any) -> dict[str, Any]:
        chosen = (
            normalized_text
            if isinstance(normalized_text, str) and normalized_text.strip()
            else text
        )
        if not chosen.strip():
            raise Drop("empty_text", "the transcript is empty")
        tokens = np.array([ord(character) for character in chosen], dtype=np.int32)
        return {"text": chosen, "raw_text": raw_text or text, "text_tokens": tokens}
