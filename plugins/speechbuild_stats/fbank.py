from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from speechbuild_stats.sums import Summing, Sums, is_real, is_train, moments_of, sums_of

# A bin that never leaves the floor has no variance, and normalising divides by it.
_LEAST_VARIANCE = 1e-8
_MOST_DEVIATIONS = 3
# These settings leave the level of each bin as it is.
_HARMLESS = ("snip_edges", "frame_shift", "dither", "min_duration", "channel")


class FbankMoments(Summing):
    """The mean and variance of each bin, over the frames of the train split."""

    name = "fbank"
    version = 1
    reads = ("fbank", "split")

    def summarize(self, fbank: Any, split: str) -> dict[str, Sums]:
        """Return the sums of an utterance's frames, under its number of bins."""
        if not is_real(fbank, 2):
            return {}
        return {str(fbank.shape[1]): sums_of(fbank if is_train(split) else fbank[:0])}

    def finish(self, summary: dict[str, Sums]) -> dict[str, Any] | None:
        """Return the mean and the variance, or None if the utterances differ in their bins."""
        if len(summary) != 1:
            return None
        frames, mean, variance = moments_of(*summary.values())
        usable = [each if each > _LEAST_VARIANCE else 1.0 for each in variance]
        return {"mean": mean, "variance": usable, "frames": frames}

    def extend(self, old: dict[str, Any], new: dict[str, Any] | None) -> dict[str, Any]:
        """Keep the old moments. Raise ValueError if this corpus is far from them."""
        bins = len(old["mean"])
        if new and not old["frames"]:
            return new
        if new and len(new["mean"]) != bins:
            raise ValueError(f"that has {bins} bins, and this has {len(new['mean'])}")
        kept = {name: old[name] for name in ("mean", "variance", "frames")}
        if new and new["frames"]:
            gaps = np.abs(np.subtract(new["mean"], old["mean"])) / np.sqrt(old["variance"])
            if np.median(gaps) > _MOST_DEVIATIONS:
                raise ValueError(
                    f"this corpus's means are {np.median(gaps):.1f} deviations from the old ones"
                )
        return kept

    def conditions(self, steps: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        """Return the settings of `fbank` and the sample rates that the moments depend on."""
        conditions: dict[str, Any] = {}
        rates = []
        for step in steps:
            if step["name"] == "resample" and not conditions:
                rates.append(step["settings"].get("sample_rate"))
            elif step["name"] == "fbank":
                settings = step["settings"]
                conditions = {name: settings[name] for name in settings if name not in _HARMLESS}
                # Bins above half the audio's own rate are empty.
                rates.append(settings.get("sample_rate"))
        if conditions and all(rates):
            conditions["sample_rate"] = min(rates)
            conditions["fbank's sample_rate"] = rates[-1]
        return conditions
