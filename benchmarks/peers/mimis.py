"""Encodes clips with Mimi's 8 first levels, and prints the seconds that it took as JSON.

    python -m benchmarks.peers.mimis ENGINE CLIPS.npz

Each clip is encoded once, after one clip of warm-up, so that no engine gains from a repeated shape.
"""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from speechbuild import Audio
from speechbuild_codecs.step import Codec

MODEL, CODEBOOKS, RATE = "kyutai/mimi", 8, 24000
PEERS = ("whole", "streaming")
_STREAMED_SAMPLES = 64 * 1920

Clips = list[NDArray[np.float32]]


def load(engine: str) -> Callable[[Clips], Any]:
    """Return the function with which an engine encodes a list of clips."""
    step = Codec(model=MODEL, codebooks=CODEBOOKS).prepare(None)
    if engine == "speechbuild":
        step.setup("cpu")
        return lambda clips: [step.process(Audio(clip, RATE))["codes"] for clip in clips]
    model = transformers.MimiModel.from_pretrained(step.model)

    def encode(waves: torch.Tensor, **options: Any) -> Any:
        with torch.inference_mode():
            return model.encode(waves[:, None], num_quantizers=CODEBOOKS, **options)

    def whole(clips: Clips) -> Any:
        return [encode(torch.tensor(clip[None])).audio_codes[0].T.numpy() for clip in clips]

    def streaming(clips: Clips) -> None:
        for clip in clips:
            state: dict[str, Any] = {}
            for part in torch.tensor(np.pad(clip, (0, -len(clip) % 1920))).split(_STREAMED_SAMPLES):
                output = encode(part[None], use_streaming=True, **state)
                state = {name: output[name] for name in ("encoder_cache", "padding_cache")}

    return streaming if engine == "streaming" else whole


def main(engine: str, file: str) -> None:
    encode, clips = load(engine), list(np.load(file).values())
    encode([clips[0][:50000]])
    start = time.perf_counter()
    encode(clips)
    print(json.dumps({"seconds": time.perf_counter() - start}))


if __name__ == "__main__":
    main(*sys.argv[1:])
