"""`find_speakers` with the default model, on the ten LibriSpeech readers of speakers/.

    SPEECHBUILD_CORPORA=/data/corpora python -m benchmarks.speakers [--embeddings 1000000]

It first chooses a threshold on the voices of the other corpora, which must be the step's default.
It exits 1 if a figure misses its target.
"""

import argparse
import resource
import sys
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from benchmarks.fingerprints import Column
from benchmarks.processes import Report
from benchmarks.speech import Clip, clips_of
from speechbuild import Audio
from speechbuild_curation.speakers.step import RESEMBLYZER_THRESHOLD, FindSpeakers
from speechbuild_models.speaker_embedding import SpeakerEmbedding
from tests.common.tables import table_for

TUNING = ("languages", "ljspeech", "meetings", "noisy", "books")
DRAWS = 200


def embed(clips: list[Clip]) -> tuple[Any, Any]:
    """Return the clips' embeddings, and their true speakers."""
    step = SpeakerEmbedding().prepare(None)
    step.setup("cpu")
    vectors = [step.process(clip.audio)["speaker_embedding"] for clip in clips]
    return np.array(vectors), np.array([clip.speaker for clip in clips])


def run(threshold: float | None = None, **columns: Any) -> list[dict[str, Any]]:
    step = FindSpeakers(threshold=threshold)
    return list(step.process_corpus(table_for(step, columns)))


def pairwise(truth: Sequence[Any], results: list[dict[str, Any]]) -> tuple[float, float]:
    """Return the precision and the recall over pairs of clips."""
    found = [each["speaker"] for each in results]
    both, claimed, true = (
        sum(count * (count - 1) for count in Counter(names).values())
        for names in (zip(truth, found, strict=True), found, truth)
    )
    return both / max(claimed, 1), both / true


def digit_strings(digits: list[Clip]) -> list[Clip]:
    """Return six clips of ten digits for each speaker."""
    random, strings = np.random.default_rng(0), []
    for speaker in sorted({clip.speaker for clip in digits}):
        own = [clip.audio.samples for clip in digits if clip.speaker == speaker]
        for chosen in random.permutation(len(own))[:60].reshape(6, 10):
            strings.append(
                Clip("", speaker, Audio(np.concatenate([own[at] for at in chosen]), 8000))
            )
    return strings


def choose_threshold(clips: list[Clip]) -> float:
    """Return the threshold with the best mean F1, over draws of up to six clips for each voice."""
    (vectors, truth), random = embed(clips), np.random.default_rng(0)
    voices = [np.flatnonzero(truth == name) for name in sorted(set(truth))]
    draws = [np.concatenate([random.permutation(own)[:6] for own in voices]) for _ in range(50)]
    print(f"{len(voices)} other voices: threshold, precision, recall, F1")
    scores = {}
    for threshold in (hundredths / 100 for hundredths in range(70, 81)):
        precision, recall = np.transpose(
            [
                pairwise(truth[rows], run(threshold, speaker_embedding=vectors[rows]))
                for rows in draws
            ]
        )
        scores[threshold] = np.mean(2 * precision * recall / (precision + recall))
        means = (precision.mean(), recall.mean(), scores[threshold])
        print(f"  {threshold:.2f}", *(f"{mean:.3f}" for mean in means))
    return max(scores, key=scores.__getitem__)


def wrong_labels_found(vectors: Any, truth: Any, seed: int) -> int:
    """Give six clips another reader's name, and count them among the eight worst matches."""
    random, labels = np.random.default_rng(seed), truth.tolist()
    wrong = random.choice(len(labels), 6, replace=False).tolist()
    for row in wrong:
        labels[row] = str(random.choice(truth[truth != truth[row]]))
    matches = [each["speaker_match"] for each in run(speaker_embedding=vectors, speaker=labels)]
    return len(set(wrong) & set(np.argsort(matches)[:8].tolist()))


def scale(report: Report, count: int) -> None:
    """Cluster random embeddings that are shaped like the model's, about 200 to a voice."""
    voices = np.abs(np.random.default_rng(0).normal(size=(count // 200, 256)))
    truth = np.random.default_rng(1).integers(len(voices), size=count)

    def vector(row: int) -> Any:
        return np.maximum(voices[truth[row]] + np.random.default_rng(row).normal(0, 0.56, 256), 0)

    started, cpu_started = time.perf_counter(), time.process_time()
    results = run(speaker_embedding=Column(count, vector))
    seconds, cpu = time.perf_counter() - started, time.process_time() - cpu_started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"{count:,} synthetic embeddings: {seconds:.0f} s, {cpu:.0f} s of CPU, {peak:.2f} GB")
    precision, recall = pairwise(truth.tolist(), results)
    report.at_least("  Precision", precision, 0.95, "")
    report.at_least("  Recall", recall, 0.95, "")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--embeddings", type=int, help="Only cluster so many synthetic ones.")
    arguments, report = parser.parse_args(), Report()
    if arguments.embeddings:
        scale(report, arguments.embeddings)
        return report.exit_status
    digits = clips_of("digits")
    tuning = [clip for corpus in TUNING for clip in clips_of(corpus)] + digit_strings(digits)
    chosen = choose_threshold(tuning)
    report.at_most(
        "The best threshold's distance from the default", abs(chosen - RESEMBLYZER_THRESHOLD), 0, ""
    )
    vectors, truth = embed(clips_of("speakers"))
    results = run(speaker_embedding=vectors)
    precision, recall = pairwise(truth, results)
    voices = len({each["speaker"] for each in results})
    report.at_least("Pairwise precision on speakers/", precision, 0.95, f"{voices} voices")
    report.at_least("Pairwise recall", recall, 0.95, "")
    found = [wrong_labels_found(vectors, truth, seed) for seed in range(DRAWS)]
    detail = f"draws by count: {sorted(Counter(found).items())}"
    report.at_least("Wrong labels among the 8 worst, mean of 6", sum(found) / DRAWS, 5, detail)
    vectors, truth = embed(digits[::10])
    precision, recall = pairwise(truth, run(speaker_embedding=vectors))
    print(f"{len(truth)} single digits: precision {precision:.2f}, recall {recall:.2f}")
    return report.exit_status


if __name__ == "__main__":
    sys.exit(main())
