"""Runs the parts of the check in order, the cheapest first, and words what they find."""

from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from speechbuild import Dataset
from speechbuild_rnnt.validation import fits, lengths
from speechbuild_rnnt.validation.corpus import Corpus
from speechbuild_rnnt.validation.probe import probe
from speechbuild_rnnt.validation.streaming import stream_back
from speechbuild_rnnt.validation.trainable import run_passes

if TYPE_CHECKING:
    from speechbuild_rnnt.check import RnntCheck


def examine(check: "RnntCheck", dataset: Dataset, device: str) -> dict[str, Any]:
    """Run every part of the check, and return the findings for validation.json."""
    corpus = Corpus(dataset, check.features, check.vocabulary_size, check.ignore_fields)
    lengths.require_consistent(corpus)
    stored = sum(shard["bytes"] for shard in dataset.info["shards"])
    stream_back(dataset, [f"{field}.npy" for field in check.reads], check.max_read / stored)

    # Each bucket's hardest case, then rows at random.
    hardest = [corpus.largest(rows) for rows in corpus.buckets.values()]
    shuffled = np.random.default_rng(check.seed).permutation(len(dataset))
    at_random = shuffled[: len(dataset) * check.max_read // stored].tolist()
    read = list(dict.fromkeys([*hardest, *at_random]))
    corpus.require_valid(read)
    scored = read[: max(check.max_utterances, len(hardest))]
    passes = run_passes(corpus, scored, device)

    crowded = lengths.too_many_tokens(corpus, check.subsampling)
    outliers = lengths.rate_outliers(corpus)
    classes = check.vocabulary_size or len(corpus.symbols)
    budget = fits.Budget(int(check.memory), classes, check.subsampling, check.logits_dtype)
    buckets = fits.per_bucket(corpus, budget)
    findings: dict[str, Any] = {
        "summary": (
            f"loss and gradient are finite on {len(scored):,} of {len(dataset):,} utterances, "
            f"from every bucket, and fields are sound in {len(read):,} ({_named(device, check)})"
        ),
        "warnings": [
            *crowded.warnings,
            *outliers.warnings,
            *fits.warnings(buckets, budget),
            *passes.warnings,
            *(
                f"ignore_fields names {name!r}, which is no array of this dataset"
                for name in check.ignore_fields
                if name not in dataset.info["fields"]
            ),
        ],
        "device": device,
        "settings": check.model_dump(mode="json", exclude_defaults=True),
        "read": len(read),
        "share_read": len(read) / len(dataset),
        "scored": len(scored),
        "share_scored": len(scored) / len(dataset),
        "too_large": passes.too_large,
        "loss_per_token": passes.loss_per_token,
        "too_many_tokens": crowded.findings,
        "rate_outliers": outliers.findings,
        "budget": budget._asdict(),
        "fits": buckets,
        "batch_sizes": fits.batch_sizes(buckets, len(dataset.info["buckets"]) + 1),
    }
    if check.probe:
        result = probe(corpus, check.probe_steps, check.probe_hours, check.seed, device)
        findings["summary"] += f"; {result.summary}"
        findings["warnings"] += result.warnings
        findings |= {"probe": result.findings, "suspects": result.suspects}
    return findings


def _named(device: str, check: "RnntCheck") -> str:
    if device != "cpu":
        return f"{device}, {torch.cuda.get_device_name(device)}"
    if not check.gpu and torch.cuda.device_count():
        return "cpu, since the GPU needs the `cuda` extra"
    return device
