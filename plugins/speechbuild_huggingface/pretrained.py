"""Loads tokenizers and feature extractors from `transformers`."""

import os
from typing import Any

from speechbuild import require_extra


def is_model_name(given: Any) -> bool:
    """Return whether this is a model's name or folder, and not an object that is loaded already."""
    return isinstance(given, str | os.PathLike)


def load_pretrained(given: Any, auto_class: str) -> Any:
    """Return what a class such as `AutoTokenizer` loads for a name or folder, or else `given`."""
    if not is_model_name(given):
        return given
    require_extra("models", "loading a Hugging Face model by name")
    import transformers

    return getattr(transformers, auto_class).from_pretrained(given, trust_remote_code=False)


def find_tokenizer(given: Any) -> Any:
    """Return the tokenizer of a processor, or of the model with this name or folder, or None."""
    if not is_model_name(given):
        return getattr(given, "tokenizer", None)
    from transformers.utils import cached_file

    # For a model without these files, AutoTokenizer raises various errors or gives an empty one.
    for name in ("tokenizer_config.json", "tokenizer.json", "vocab.json"):
        if cached_file(given, name, _raise_exceptions_for_missing_entries=False):
            return load_pretrained(given, "AutoTokenizer")
    return None
