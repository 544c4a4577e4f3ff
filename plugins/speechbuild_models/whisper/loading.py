"""Loads a Whisper with `transformers`."""

from itertools import product
from pathlib import Path
from typing import Any

from speechbuild_models.network import load
from speechbuild_models.whisper.files import read_language_tokens


def load_whisper(folder: Path) -> tuple[Any, Any]:
    """Return the model and its processor, with the settings that fine-tuned models may lack."""
    model, processor = load(folder, "WhisperForConditionalGeneration", "WhisperProcessor")
    settings = model.generation_config
    settings.suppress_tokens = settings.suppress_tokens or []
    settings.begin_suppress_tokens = settings.begin_suppress_tokens or []
    languages = read_language_tokens(folder)
    settings.lang_to_id = {f"<|{code}|>": token for code, token in languages.items()}
    # A distilled model may still name the heads of its teacher. OpenAI's default is the last half.
    layers, heads = model.config.decoder_layers, model.config.decoder_attention_heads
    named = getattr(settings, "alignment_heads", None)
    if not named or any(layer >= layers for layer, _ in named):
        settings.alignment_heads = list(product(range(layers // 2, layers), range(heads)))
    return model.eval(), processor
