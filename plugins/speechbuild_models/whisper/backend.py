"""What Whisper's decoding asks of the library that runs the network.

CTranslate2 runs it on a CPU, and `transformers` on a GPU. CTranslate2's wheels cannot do both: they
open `libcublas.so.12`, where torch brings CUDA 13, and those for ARM have no CUDA.
"""

from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from speechbuild import BuildError

if TYPE_CHECKING:
    from tokenizers import Tokenizer

# The same in every Whisper. The encoder takes a window of 30 s, and halves the number of frames.
SAMPLE_RATE, WINDOW_SECONDS, HOP_LENGTH = 16000, 30, 160
#: The frames over which attention is smoothed before tokens are aligned, as in OpenAI's code.
MEDIAN_WIDTH = 7


class Decoded(NamedTuple):
    """The result of greedy search for one clip."""

    #: Without the prompt and the end token.
    tokens: list[int]
    #: Of all the tokens, with the end token if it came.
    log_probability: float
    no_speech_probability: float


class Backend(Protocol):
    """Whisper's network on a device. Every list has an item for each clip of the batch."""

    tokenizer: "Tokenizer"
    #: Frequencies by mel bands.
    mel_filters: NDArray[np.float32]
    #: The most clips that it may be given at once.
    batch_size: int

    def encode(self, features: NDArray[np.float32]) -> Any:
        """Return the encoder's output for log-mel spectrograms."""

    def detect_languages(self, encoded: Any) -> list[tuple[int, float]]:
        """Return the token of the likeliest language, and its probability."""

    def decode(self, encoded: Any, prompts: list[list[int]], limits: list[int]) -> list[Decoded]:
        """Return the likeliest token at each step, up to the end token or the clip's limit."""

    def align(
        self, encoded: Any, prompts: list[list[int]], texts: list[list[int]], frames: list[int]
    ) -> list[list[int]]:
        """Return the encoder's frame at which each token begins, and then the end token.

        `frames` counts the encoder's frames that the clip fills.
        """


def token_of(tokenizer: "Tokenizer", mark: str) -> int:
    """Return the number of one of Whisper's marks, such as `<|endoftext|>`."""
    token = tokenizer.token_to_id(mark)
    if token is None:
        raise BuildError(f"the model's tokenizer lacks Whisper's token {mark}")
    return int(token)
