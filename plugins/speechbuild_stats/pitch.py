import json
import math
from functools import reduce
from typing import Any

from speechbuild_stats.sums import Summing, Sums, add_sums, is_real, is_train, moments_of, sums_of

# Hertz. A deviation under this is rounding, and dividing by it would blow the pitch up.
_LEAST_DEVIATION = 1e-3


class Pitch(Summing):
    """The mean and deviation of the train split's voiced frames: of all, and of each speaker."""

    name = "pitch"
    version = 1
    reads = ("pitch", "split")
    optional_reads = ("speaker",)

    def summarize(self, pitch: Any, split: str, speaker: str | None) -> dict[str, Sums]:
        """Return the sums of an utterance's voiced frames, under its speaker."""
        if not is_real(pitch, 1):
            return {}
        return {speaker or "": sums_of(pitch[(pitch > 0) & is_train(split)][:, None])}

    def finish(self, summary: dict[str, Sums]) -> dict[str, Any] | None:
        """Return the mean and the deviation of all frames, and those of each speaker."""
        if not summary:
            return None
        speakers = {name: _describe(sums) for name, sums in summary.items() if name and sums[0]}
        return _describe(reduce(add_sums, summary.values())) | {"speakers": speakers}

    def extend(self, old: dict[str, Any], new: dict[str, Any] | None) -> dict[str, Any]:
        """Keep the old values, and add those of new speakers."""
        if new and not old["frames"]:
            return new
        kept = {name: old[name] for name in ("mean", "std", "frames")}
        new_speakers = new["speakers"] if new else {}
        return kept | {"speakers": new_speakers | old["speakers"]}

    def documents_of(self, value: dict[str, Any]) -> dict[str, bytes]:
        """Return the file that NeMo's `pitch_stats_path` takes."""
        entries = {
            name: {"pitch_mean": each["mean"], "pitch_std": each["std"]}
            for name, each in (value["speakers"] | {"default": value}).items()
        }
        return {"pitch_stats.json": (json.dumps(entries, indent=1) + "\n").encode()}

    def warnings_about(self, value: dict[str, Any]) -> list[str]:
        """Warn if there was no voiced frame to measure."""
        if value["frames"]:
            return []
        return ["the train split has no voiced frame, so the pitch's mean is 0 and its deviation 1"]


def _describe(sums: Sums) -> dict[str, Any]:
    frames, (mean,), (variance,) = moments_of(sums)
    deviation = math.sqrt(variance)
    return {
        "mean": mean,
        "std": deviation if deviation > _LEAST_DEVIATION else 1.0,
        "frames": frames,
    }
