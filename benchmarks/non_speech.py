"""What `transcribe` ships of sounds without speech, and what it loses of difficult speech.

    SPEECHBUILD_CORPORA=/data/corpora python -m benchmarks.non_speech [--music FILE...]

None of these clips chose a threshold. That was done with the sounds' seeds from 1000 on, the first
half of the clatter, the digits' takes from 25 on, and the clips of `speakers` and `meetings`. It
exits 1 if a figure misses its target.
"""

import argparse
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import NDArray

from benchmarks.check_text import sentences
from benchmarks.corpora import ljspeech_folder
from benchmarks.processes import Report
from speechbuild import Audio, Drop
from speechbuild_models.transcribe import Transcribe
from tests.common import sounds

Samples = NDArray[np.float32]
#: A clip's kind, its samples and its language.
Case = tuple[str, Samples, str]
EACH, DIGITS, SENTENCES = 30, 200, 16
SECONDS = (0.5, 1, 2, 4, 8, 15)


def read(path: Path | str) -> Samples:
    samples, rate = soundfile.read(path, always_2d=True)
    return Audio(samples.mean(axis=1), rate).resampled(sounds.RATE).samples


def without_speech(music: list[Path]) -> Iterator[Case]:
    random = np.random.default_rng(0)
    for kind in (*sounds.NOISES, *sounds.MUSIC):
        name = "noise and tones" if kind in sounds.NOISES else "synthetic music"
        for seed in range(EACH):
            peak = 10 ** random.uniform(-2.3, -0.1)
            yield name, sounds.make(kind, seed, random.choice(SECONDS), peak), "en"
    clatter = read(ljspeech_folder().with_name("noise") / "noise_freesound_573577.wav")
    recordings = [("clatter", clatter[len(clatter) // 2 :])]
    for name, samples in recordings + [("recorded music", read(path)) for path in music]:
        for _ in range(EACH):
            length = min(round(random.choice(SECONDS) * sounds.RATE), len(samples) // 2)
            yield name, samples[random.integers(len(samples) - length) :][:length], "en"


def with_speech() -> Iterator[Case]:
    random, corpora = np.random.default_rng(0), ljspeech_folder().parent
    digits = sorted(corpora.glob("digits/recordings/*.wav"))
    digits = [path for path in digits if int(path.stem.rpartition("_")[2]) < 25]
    for at in random.choice(len(digits), DIGITS, replace=False):
        yield "digits", read(digits[at]), "en"
    rows = sentences()
    for row in rows:
        if row["lang"] != "en":
            yield "telephone prompts", read(row["audio_filepath"]), row["lang"]
    for path in sorted(corpora.glob("noisy/*noisy*")):
        yield "VoiceBank+DEMAND", read(path), "en"
    clips = [read(row["audio_filepath"]) for row in rows if row["lang"] == "en"]
    for at, clip in enumerate(clips[:SENTENCES]):
        yield "peak at -50 dB", clip / np.abs(clip).max() * 0.003, "en"
        for name, kind in (("hiss", sounds.hiss), ("music", sounds.MUSIC[at % len(sounds.MUSIC)])):
            noise = sounds.make(kind, 100 + at, 11)[: len(clip)]
            yield f"{name} at 0 dB", (clip + noise * clip.std() / noise.std()) / 2, "en"
    for at, clip in enumerate(sorted(clips, key=len)[:6]):
        yield "true repeats", np.tile(clip, 2 + at % 2), "en"
    for digit in range(10):
        takes = [f"digits/recordings/{digit}_jackson_{take}.wav" for take in range(3 + digit % 3)]
        said = [np.pad(read(corpora / take), (0, 1600)) for take in takes]
        yield "true repeats", np.concatenate(said), "en"


def count_outcomes(step: Transcribe, cases: Iterator[Case]) -> Counter[str]:
    """Print how each kind of clip fared, and return the sum over the kinds."""
    kinds: dict[str, Counter[str]] = {}
    for kind, samples, lang in cases:
        audio = Audio((np.round(samples * 32768) / 32768).astype(np.float32), sounds.RATE)
        [outcome] = step.process_batch([audio], text=[None], lang=[lang])
        fate = outcome.reason if isinstance(outcome, Drop) else "shipped"
        kinds.setdefault(kind, Counter())[fate] += 1
    for kind, counts in kinds.items():
        print(f"  {kind}: {dict(counts)}", flush=True)
    return sum(kinds.values(), Counter())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="openai/whisper-tiny")
    parser.add_argument("--music", type=Path, nargs="*", default=[], help="Files without a voice.")
    arguments, report = parser.parse_args(), Report()
    step = Transcribe(model=arguments.model).prepare(None)
    step.setup("cpu")
    counts = count_outcomes(step, without_speech(arguments.music))
    share = 100 * counts["shipped"] / counts.total()
    report.at_most("Clips without speech that ship, %", share, 1, f"of {counts.total()}")
    counts = count_outcomes(step, with_speech())
    share = 100 - 100 * counts["shipped"] / counts.total()
    report.at_most("Clips of speech that are dropped, %", share, 2, f"of {counts.total()}")
    return report.exit_status


if __name__ == "__main__":
    sys.exit(main())
