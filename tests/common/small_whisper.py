"""Whisper's architecture and vocabulary, with few and random weights."""

from typing import Any

import torch
import transformers

WHISPER = "openai/whisper-tiny"


def small_whisper(seconds: int) -> Any:
    """Return a model whose window has this length."""
    torch.manual_seed(0)
    parts = ("layers", 1), ("attention_heads", 1), ("ffn_dim", 4)
    sizes = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in parts}
    config = transformers.WhisperConfig.from_pretrained(
        WHISPER, d_model=4, max_source_positions=50 * seconds, init_std=0.5, **sizes
    )
    model = transformers.WhisperForConditionalGeneration(config)
    model.generation_config = transformers.GenerationConfig.from_pretrained(WHISPER)
    return model
