"""The memory that the loss takes in each bucket, and the batch that fits a budget."""

from typing import Any, NamedTuple

from speechbuild_rnnt.validation.corpus import Corpus
from speechbuild_rnnt.workspace import workspace_size


class Budget(NamedTuple):
    memory: int
    vocabulary_size: int
    subsampling: int
    logits_dtype: str


def per_bucket(corpus: Corpus, budget: Budget) -> list[dict[str, Any]]:
    """Return the bytes that one utterance of each bucket takes, and the batch size that fits.

    A batch is padded to the most frames and the most tokens at once.
    """
    buckets = []
    for number, rows in corpus.buckets.items():
        frames = -(-int(corpus.frames[rows].max()) // budget.subsampling)
        tokens = int(corpus.tokens[rows].max())
        width = 4 if budget.logits_dtype == "float32" else 2
        logits = frames * (tokens + 1) * budget.vocabulary_size * width
        workspace = workspace_size(1, frames, tokens + 1, gpu=True)
        buckets.append(
            {
                "bucket": number,
                "utterances": len(rows),
                "frames": frames,
                "tokens": tokens,
                "logits_bytes": logits,
                "gradient_bytes": logits,
                "workspace_bytes": workspace,
                "batch_size": budget.memory // (2 * logits + workspace),
                "id": corpus.value("id", corpus.largest(rows)),
            }
        )
    return buckets


def batch_sizes(buckets: list[dict[str, Any]], count: int) -> list[int | None]:
    """Return the batch size by the number of the bucket, with None for an empty bucket."""
    sizes = {bucket["bucket"]: bucket["batch_size"] for bucket in buckets}
    return [sizes.get(number) for number in range(count)]


def warnings(buckets: list[dict[str, Any]], budget: Budget) -> list[str]:
    """Return a warning if some bucket does not fit even one utterance."""
    over = [bucket for bucket in buckets if not bucket["batch_size"]]
    if not over:
        return []
    ids_by_bytes = {2 * each["logits_bytes"] + each["workspace_bytes"]: each["id"] for each in over}
    most = max(ids_by_bytes)
    return [
        f"not even a batch of one is sure to fit in {budget.memory / 1e6:,.1f} MB in {len(over)} "
        f"of the buckets. That of {ids_by_bytes[most]!r} needs {most / 1e6:,.1f} MB."
    ]
