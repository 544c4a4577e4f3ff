"""What a Whisper's folder says of the model, read without loading it."""

import re
from pathlib import Path

from speechbuild_models.files import read_json

# English-only models have one token fewer.
_LEAST_MULTILINGUAL_VOCABULARY = 51865


def read_language_tokens(folder: Path) -> dict[str, int]:
    """Return the token for each language's code. An English-only model has none."""
    if read_json(folder / "config.json").get("vocab_size", 0) < _LEAST_MULTILINGUAL_VOCABULARY:
        return {}
    # Older fine-tuned models have them in their tokenizer alone.
    tokens = read_json(folder / "generation_config.json").get("lang_to_id")
    tokens = tokens or _added_tokens(folder)
    return {
        mark[2:-2]: token for mark, token in tokens.items() if re.fullmatch(r"<\|\w{2,3}\|>", mark)
    }


def _added_tokens(folder: Path) -> dict[str, int]:
    if (folder / "added_tokens.json").exists():
        return read_json(folder / "added_tokens.json")
    added = read_json(folder / "tokenizer.json").get("added_tokens", [])
    return {each["content"]: each["id"] for each in added}
