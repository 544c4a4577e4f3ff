from collections.abc import Callable
from typing import Any, ClassVar, Literal, Self

from speechbuild import Audio, Step, require_extra

_RATE = 16000


class Mos(Step):
    """Predict the score from 1 to 5 that listeners would give each clip's sound."""

    name = "mos"
    version = 1
    reads = ("audio",)
    score_directions: ClassVar = {"mos": "higher"}
    batch_tolerance = 1e-3

    #: Microsoft's DNSMOS needs the extra `mos`, and its Distill-MOS the extra `distillmos`.
    model: Literal["dnsmos", "distillmos"] = "dnsmos"

    @property
    def writes(self) -> list[str]:
        """The overall score, and DNSMOS's scores for the speech, the background and P.808."""
        if self.model == "distillmos":
            return ["mos"]
        return ["mos", "mos_sig", "mos_bak", "mos_p808"]

    @property
    def libraries(self) -> list[str]:
        """The package that holds the model's weights, and those that run it."""
        if self.model == "distillmos":
            return ["distillmos", "torch"]
        return ["librosa", "onnxruntime", "speechmos"]

    def prepare(self, sample_rate: int | None) -> Self:
        """Refuse the recipe if the model's extra is not installed."""
        require_extra("mos" if self.model == "dnsmos" else "distillmos", self.model)
        return self

    def setup(self, device: str) -> None:
        """Load the model onto the device."""
        from speechbuild_quality.mos_models import DistillMos, Dnsmos

        self._score: Callable[[Any], list[Any]]
        if self.model == "distillmos":
            self._score = DistillMos(device)
        elif device == "cpu":
            self._score = Dnsmos()
        else:
            from speechbuild_quality.mos_torch import TorchDnsmos

            self._score = TorchDnsmos(device)

    def process_batch(self, audio: list[Audio]) -> list[dict[str, float]]:
        """Return the model's scores of each clip at 16 kHz."""
        # Resampling can overshoot, which DNSMOS refuses.
        clips = [each.resampled(_RATE).samples.clip(-1, 1) for each in audio]
        return [
            {name: round(float(score), 4) for name, score in zip(self.writes, scores, strict=True)}
            for scores in self._score(clips)
        ]
