"""The public corpora as clips in memory, each with its speaker."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from benchmarks.processes import digits_folder
from speechbuild import Audio

_BOOK_CLIP_SECONDS = 5


class Clip(NamedTuple):
    id: str
    speaker: str
    audio: Audio


def clips_of(corpus: str) -> list[Clip]:
    """Return the clips of one folder of SPEECHBUILD_CORPORA."""
    folder = digits_folder().with_name(corpus)
    if corpus == "meetings":
        return [clip for file in sorted(folder.glob("*.rttm")) for clip in _turns(file)]
    if corpus == "books":
        return [clip for file in sorted(folder.glob("*/*.mp3")) for clip in _passages(file)]
    if corpus == "ljspeech":
        return [Clip(file.stem, "lj", _read(file)) for file in sorted(folder.glob("wavs/*.wav"))]
    if corpus == "noisy":
        # The other files are the same recordings again.
        files = sorted([*folder.glob("*_clean.flac"), *folder.glob("*_wideband.flac")])
        return [Clip(file.stem, file.stem[:4], _read(file)) for file in files]
    clips = []
    for row in map(json.loads, (folder / "manifest.jsonl").read_text().splitlines()):
        file = folder / row["audio_filepath"]
        speaker = str(row.get("speaker", file.parent.name))
        clips.append(Clip(f"{file.parent.name}/{file.stem}", speaker, _read(file)))
    return clips


def cut(audio: Audio, start: float, end: float) -> Audio:
    """Return the audio between two times, in seconds."""
    rate = audio.sample_rate
    return Audio(audio.samples[round(start * rate) : round(end * rate)], rate)


def _read(file: Path) -> Audio:
    samples, rate = soundfile.read(file, dtype="float32", always_2d=True)
    return Audio(samples.mean(axis=1), rate)


def _passages(file: Path) -> Iterator[Clip]:
    audio = _read(file)
    for start in range(0, int(audio.duration) - _BOOK_CLIP_SECONDS, _BOOK_CLIP_SECONDS):
        passage = cut(audio, start, start + _BOOK_CLIP_SECONDS)
        yield Clip(f"{file.stem}@{start}", file.parent.name, passage)


def _turns(rttm: Path) -> Iterator[Clip]:
    """Yield the stretches of 1.5 s or more in which one person speaks, in parts of up to 6 s."""
    audio = _read(rttm.with_suffix(".flac"))
    talking: dict[str, np.ndarray] = {}
    for line in rttm.read_text().splitlines():
        _, _, _, start, length, _, _, speaker, *_ = line.split()
        frames = talking.setdefault(speaker, np.zeros(round(audio.duration * 100), int))
        frames[round(float(start) * 100) : round((float(start) + float(length)) * 100)] = 1
    for speaker, frames in talking.items():
        alone = frames * (sum(talking.values()) == 1)
        edges = np.flatnonzero(np.diff(alone, prepend=0, append=0)) / 100
        for first, last in edges.reshape(-1, 2):
            for at in np.arange(first, last - 1.5, 6):
                yield Clip(f"{rttm.stem}@{at:.2f}", speaker, cut(audio, at, min(at + 6, last)))
