"""`align`, `ssl` and `mos` in a batch, against each clip alone on the CPU.

    SPEECHBUILD_CORPORA=/data/corpora python -m benchmarks.model_batches

The batch runs on a GPU if there is one. Otherwise the CPU takes the path that a GPU takes. It exits
1 if a float is further off than its step's `batch_tolerance`, or if over 0.1% of the times differ.
"""

import sys
from typing import Any

import numpy as np
import soundfile
import torch

from benchmarks.processes import Report, digits_folder
from speechbuild import Audio, Step
from speechbuild_models.align import Align
from speechbuild_models.ssl import Ssl
from speechbuild_quality.mos import Mos

_CLIPS = 10
_TIMES = ("durations", "content_durations", "words")
STEPS = {
    "align": Align(words=True),
    "ssl, embedding_and_probs": Ssl(kind="embedding_and_probs"),
    "ssl, log_probs, merged": Ssl(kind="log_probs", merge_repeats=True),
    "mos, dnsmos": Mos(),
    "mos, distillmos": Mos(model="distillmos"),
}


def read_fields() -> dict[str, list[Any]]:
    """Return the first LJ clips, with all that the steps read."""
    folder = digits_folder().with_name("ljspeech")
    lines = (folder / "metadata.csv").read_text().splitlines()[:_CLIPS]
    names, _, texts = zip(*(line.split("|") for line in lines), strict=True)
    files = [folder / f"wavs/{name}.wav" for name in names]
    return {
        "audio": [Audio(*soundfile.read(file, dtype="float32")) for file in files],
        "text": list(texts),
        "text_tokens": [np.zeros(len(text), np.int32) for text in texts],
        "text_offsets": [None] * _CLIPS,
        "word_spans": [None] * _CLIPS,
    }


def numbers_from(step: Step, device: str, fields: dict[str, list[Any]]) -> list[np.ndarray]:
    """Return all the floats of a step's results, and all their times."""
    step = step.prepare(None).prepare_beside({})
    step.setup(device)
    arguments = {name: fields[name] for name in (*step.reads, *step.optional_reads)}
    results: list[Any] = list(step.process_batch(**arguments))
    floats, times = [], [np.empty(0)]
    for name, value in (each for result in results for each in result.items()):
        if name == "words":
            times.append(np.ravel([word[1:] for word in value]))
        elif name in _TIMES:
            times.append(value)
        elif not isinstance(value, str):
            floats.append(np.ravel(value))
    return [np.concatenate(floats), np.concatenate(times)]


def main() -> int:
    report, fields = Report(), read_fields()
    device = "cuda:0" if torch.cuda.is_available() else "cpu:0"
    seconds = [clip.duration for clip in fields["audio"]]
    print(f"{_CLIPS} clips of {min(seconds):.1f} to {max(seconds):.1f} s, on {device}")
    for name, step in STEPS.items():
        floats, times = numbers_from(step, device, fields)
        own_floats, own_times = numbers_from(step, "cpu", fields)
        report.at_most(name, float(np.abs(floats - own_floats).max()), step.batch_tolerance, "")
        if len(times):
            share = 100 * float(np.mean(times != own_times))
            report.at_most(f"{name}: times that differ, of {len(times):,}", share, 0.1, "%")
    return report.exit_status


if __name__ == "__main__":
    sys.exit(main())
