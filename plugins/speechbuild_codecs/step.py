from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, field_validator

from speechbuild import Array, Audio, CodecStep, Drop, Model, require_extra
from speechbuild_codecs import models
from speechbuild_codecs.decoder import Decoder

if TYPE_CHECKING:
    from speechbuild_codecs.network import Network


class Codec(CodecStep):
    """Encode audio with Mimi, DAC, EnCodec, X-codec2 or NeuCodec.

    Once prepared, `model` is a folder and `codebooks` is a number.
    """

    name = "codec"
    version = 1
    reads = ("audio",)
    libraries = ("numpy", "torch", "torchaudio", "transformers")
    file_patterns = models.FILES
    gpu = True

    #: A hub name, or a folder with config.json and model.safetensors.
    model: Model = models.DEFAULT_MODEL
    #: How many levels of codes to keep, from the coarsest. By default all that the model has.
    codebooks: int | None = Field(default=None, ge=1)
    #: The name of the array. Give each its own, to use several codecs.
    field: str = "codes"

    @field_validator("field")
    @classmethod
    def _replace_no_input(cls, field: str) -> str:
        if field in ("audio", "recording", "text", "speaker"):
            raise ValueError(f"the codes would replace each clip's {field}")
        return field

    @property
    def codes_field(self) -> str:
        return self.field

    @property
    def writes(self) -> list[Array]:
        """The codes, padded with the first number that is no code, and any scales."""
        if not (isinstance(self.model, Path) and self.model.is_dir()):
            return [Array(self.field)]
        shape = models.read_shape(self.model)
        rate, aligned = shape.frame_rate, not shape.is_chunked
        arrays = [Array(self.field, rate=rate, aligned=aligned, pad=shape.codebook_size)]
        if shape.has_scales:
            arrays.append(Array(self._scale_field, rate=rate))
        return arrays

    @property
    def _scale_field(self) -> str:
        return f"{self.field}_scale"

    def prepare(self, sample_rate: int | None) -> Self:
        """Check `codebooks` against the model, and then fetch the weights."""
        require_extra("models", "it")
        most = models.fetch_shape(self.model).codebooks
        codebooks = self.codebooks or most
        if codebooks > most:
            raise ValueError(f"codebooks is {codebooks}, and {self.model} has only {most}")
        folder = models.fetch_codec(self.model)
        return self.model_copy(update={"model": folder, "codebooks": codebooks})

    def setup(self, device: str) -> None:
        """Load the model onto the device."""
        from speechbuild_codecs.loading import load_network

        self._shape = models.read_shape(Path(self.model))
        self._network: Network = load_network(Path(self.model), device)

    def process(self, audio: Audio) -> dict[str, NDArray[Any]]:
        """Return a clip's codes. No clip shares a batch, since padding would change its codes."""
        shape = self._shape
        samples = audio.resampled(shape.sample_rate).samples
        if len(samples) < shape.shortest:
            raise Drop("too_short", f"{audio.duration:.3f} s is under one frame of the model")
        codes = self._network.encode(samples, self.codebooks or shape.codebooks)
        # The type holds the padding too.
        dtype = np.uint16 if shape.codebook_size <= np.iinfo(np.uint16).max else np.int32
        arrays: dict[str, NDArray[Any]] = {self.field: codes.astype(dtype)}
        if shape.has_scales:
            arrays[self._scale_field] = self._network.measure_scales(samples)
        return arrays

    def count_codes(
        self, clips: Sequence[NDArray[Any]], field: Mapping[str, Any]
    ) -> NDArray[np.int64]:
        """Return how often the clips use each code of each level."""
        levels = np.concatenate(clips).T
        return np.array([np.bincount(level, minlength=field["pad"]) for level in levels])

    def load_decoder(self) -> Callable[[Mapping[str, NDArray[Any]]], Audio]:
        """Return the function that decodes a clip's codes."""
        decoder = Decoder(self.model)
        return lambda clip: decoder.decode(clip[self.field], clip.get(self._scale_field))
