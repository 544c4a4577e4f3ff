from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from speechbuild import Array, Audio, BuildError, CodecStep, Model, fetch_model
from speechbuild_snac import layouts, models
from speechbuild_snac.decoder import decode_frames

if TYPE_CHECKING:
    from speechbuild_snac.batch_encoder import BatchEncoder
    from speechbuild_snac.cpu_encoder import CpuEncoder


class Snac(CodecStep):
    """Encode audio as SNAC codes.

    Once prepared, `model` is a folder, or else the name of an architecture to run untrained.
    """

    name = "snac"
    version = 2
    reads = ("audio",)
    libraries = ("numba", "numpy", "snac", "torch")
    file_patterns = models.FILES

    #: A hub name, or a folder with config.json and pytorch_model.bin.
    model: Model = models.DEFAULT_MODEL
    #: How the codes are stored: a row for each frame, flat with separators, or as Orpheus's ids.
    layout: layouts.Layout = "frames"
    #: Leave out each frame whose first code repeats the last one's. This loses audio.
    drop_repeats: bool = False
    #: `untrained` is for demonstrations: it goes on with seeded weights.
    if_unavailable: Literal["fail", "untrained"] = "fail"

    @property
    def writes(self) -> list[Array]:
        """The tokens, with their rate if the model and the layout fix one."""
        rate = None
        config = self._config()
        if config and not self.drop_repeats:
            shape = models.shape_of(config)
            width = 2**shape.levels - 1
            per_frame = {"frames": 1, "separator": width + 1, "orpheus": width}[self.layout]
            rate = shape.frames_per_second * per_frame
        return [Array("snac", rate=rate, pad=layouts.PADDING[self.layout])]

    @property
    def codes_field(self) -> str:
        return "snac"

    @property
    def notes(self) -> list[str]:
        """A warning if the weights are untrained."""
        if isinstance(self.model, Path) or self.if_unavailable == "fail":
            return []
        return [
            f"{self.model} could not be downloaded, so `snac` used UNTRAINED weights: its tokens "
            "are of no use for training. They are recomputed once the real weights can be had."
        ]

    def prepare(self, sample_rate: int | None) -> Self:
        """Fetch the model, or keep its name if it may run untrained and cannot be had."""
        self._check_layout()
        has_fallback = self.if_unavailable == "untrained" and self.model in models.ARCHITECTURES
        try:
            folder = fetch_model(self.model, models.FILES, fail_fast=has_fallback)
        except BuildError:
            if has_fallback:
                return self
            raise
        step = self.model_copy(update={"model": folder, "if_unavailable": "fail"})
        step._check_layout()
        return step

    def setup(self, device: str) -> None:
        """Load the model, and choose the encoder for the device."""
        from speechbuild_snac import batch_encoder, cpu_encoder

        model = self._load_model()
        self._sample_rate: int = model.sampling_rate
        self._encoder: CpuEncoder | BatchEncoder
        if device == "cpu" and cpu_encoder.suits(model):
            self._encoder = cpu_encoder.CpuEncoder(model)
        else:
            self._encoder = batch_encoder.BatchEncoder(model, device)
        self._batched = device != "cpu"

    def process_batch(self, audio: list[Audio]) -> list[dict[str, Any]]:
        """Return each clip's tokens."""
        clips = [clip.resampled(self._sample_rate).samples for clip in audio]
        # On the CPU, results must not depend on the batch even in their last bit.
        batches = [clips] if self._batched else [[clip] for clip in clips]
        return [
            {"snac": self._tokens(codes)}
            for each in batches
            for codes in self._encoder.encode(each)
        ]

    def count_codes(
        self, clips: Sequence[NDArray[Any]], field: Mapping[str, Any]
    ) -> NDArray[np.int64]:
        """Return how often the clips use each code of each level."""
        frames = np.concatenate([layouts.whole_frames(clip, self.layout) for clip in clips])
        levels = layouts.tokens_to_codes(frames, "frames", frames.shape[1].bit_length())
        return np.array([np.bincount(each, minlength=layouts.CODEBOOK_SIZE) for each in levels])

    def load_decoder(self) -> Callable[[Mapping[str, NDArray[Any]]], Audio]:
        """Return the function that decodes a clip's tokens."""
        model = self._load_model()
        return lambda clip: decode_frames(model, layouts.whole_frames(clip["snac"], self.layout))

    def _load_model(self) -> Any:
        from speechbuild_snac.loading import load_model, seeded_model

        if isinstance(self.model, Path):
            return load_model(self.model)
        return seeded_model(models.ARCHITECTURES[self.model])

    def _tokens(self, codes: list[NDArray[np.int64]]) -> NDArray[Any]:
        if self.drop_repeats:
            fresh = np.diff(codes[0], prepend=-1) != 0
            codes = [level.reshape(len(fresh), -1)[fresh] for level in codes]
        return layouts.codes_to_tokens(codes, self.layout)

    def _config(self) -> dict[str, Any] | None:
        if isinstance(self.model, Path):
            return models.read_config(self.model)
        return models.ARCHITECTURES.get(self.model)

    def _check_layout(self) -> None:
        config = self._config()
        if config:
            layouts.check_layout(self.layout, models.shape_of(config).levels)
