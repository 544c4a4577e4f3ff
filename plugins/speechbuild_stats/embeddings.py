import math
from collections.abc import Mapping, Sequence
from typing import Any

from speechbuild_stats.sums import Summing, Sums, is_real, is_train, mean_of, sums_of


class SpeakerEmbeddings(Summing):
    """Each speaker's mean embedding, of length 1: over the train split, if the speaker is in it."""

    name = "speaker_embeddings"
    version = 1
    reads = ("speaker_embedding", "split")
    optional_reads = ("speaker",)

    def summarize(self, speaker_embedding: Any, split: str, speaker: str | None) -> dict[str, Sums]:
        """Return the embedding's sums, under a key of its size, its split and its speaker."""
        if not is_real(speaker_embedding, 1):
            return {}
        key = f"{len(speaker_embedding)} {is_train(split):d} {speaker or ''}"
        return {key: sums_of(speaker_embedding[None], squares=False)}

    def finish(self, summary: dict[str, Sums]) -> dict[str, list[float]] | None:
        """Return each speaker's mean, or None if the embeddings differ in size."""
        if len(set(map(len, summary.values()))) != 1:
            return None
        # In this order a speaker's sums from the train split come last, and so are kept.
        chosen = {key.split(" ", 2)[2]: sums for key, sums in sorted(summary.items()) if sums[0]}
        return {speaker: _of_length_one(mean_of(sums)) for speaker, sums in chosen.items()}

    def extend(self, old: dict[str, Any], new: dict[str, Any] | None) -> dict[str, Any]:
        """Keep the old speakers' means, and add those of new speakers."""
        sizes = {len(each) for means in (old, new or {}) for each in means.values()}
        if len(sizes) > 1:
            raise ValueError(f"embeddings of {min(sizes)} and {max(sizes)} values do not mix")
        return (new or {}) | old

    def conditions(self, steps: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        """Return the end of the model's name, so that the model may be moved into a folder."""
        models = [step["settings"].get("model") for step in steps if step["name"] == self.reads[0]]
        if models:
            return {"model": str(models[-1]).rpartition("/")[2]}
        return {}


def _of_length_one(vector: list[float]) -> list[float]:
    length = math.hypot(*vector) or 1
    # As many digits as the embeddings have: there may be thousands of speakers.
    return [round(each / length, 8) for each in vector]
