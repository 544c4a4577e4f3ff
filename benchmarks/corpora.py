"""Corpora of any size, made from the public ones."""

import json
import os
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import soundfile
from numpy.typing import NDArray

from benchmarks.processes import digits_folder

LJ_RATE = 22050
# In steps of 16 bits. It is over 60 dB under the loudest frame of every clip, at any of its gains.
_ROOM_TONE = 1


class Corpus(NamedTuple):
    """Its rows have an `id` and a `duration`."""

    manifest: Path
    rows: list[dict[str, Any]]

    @property
    def seconds(self) -> float:
        return float(sum(row["duration"] for row in self.rows))

    @property
    def sample_rate(self) -> int:
        """That of the first clip."""
        return int(soundfile.info(self.manifest.parent / self.rows[0]["audio_filepath"]).samplerate)

    def with_rows(self, name: str, rows: list[dict[str, Any]]) -> "Corpus":
        return _saved(self.manifest.with_stem(name), rows)

    def part(self, name: str, which: slice) -> "Corpus":
        return self.with_rows(name, self.rows[which])

    def first(self, seconds: float) -> "Corpus":
        ends = np.cumsum([row["duration"] for row in self.rows])
        return self.part(f"first-{seconds:g}", slice(int(np.searchsorted(ends, seconds)) + 1))


def ljspeech_folder() -> Path:
    folder = Path(os.environ.get("SPEECHBUILD_CORPORA", ""), "ljspeech").resolve()
    if not (folder / "metadata.csv").exists():
        raise SystemExit("set SPEECHBUILD_CORPORA to a folder that has ljspeech/metadata.csv")
    return folder


def speech_files() -> list[Path]:
    """LJ Speech, or else the demo's clips."""
    if not os.environ.get("SPEECHBUILD_CORPORA"):
        return sorted(Path(__file__).parent.parent.glob("recipes/demo/audio/*.flac"))
    return sorted(ljspeech_folder().glob("wavs/*.wav"))


def varied_speech(folder: Path, seconds: float) -> Corpus:
    """LJ Speech over and over, each time at another gain and offset, so no two clips are equal.

    Each clip has 0.2 to 0.5 s of room tone at both ends, for `trim` to cut.
    """
    rows: list[dict[str, Any]] = []
    random = np.random.default_rng(0)
    for speech, text in _variations():
        lengths = random.integers(LJ_RATE // 5, LJ_RATE // 2, 2)
        before, after = (random.normal(0, _ROOM_TONE, each).round() for each in lengths)
        samples = np.concatenate([before, speech, after]).astype(np.int16)
        rows.append(_write_clip(folder, len(rows), samples, text))
        if (seconds := seconds - rows[-1]["duration"]) <= 0:
            break
    return _saved(folder / "speech.jsonl", rows)


def one_clip(folder: Path, seconds: int) -> Corpus:
    parts, variations = [np.zeros(0, np.int16)], _variations()
    while sum(map(len, parts)) < seconds * LJ_RATE:
        parts.append(next(variations)[0])
    row = _write_clip(folder, 0, np.concatenate(parts)[: seconds * LJ_RATE], "A long clip.")
    return _saved(folder / "clip.jsonl", [row])


def digits(folder: Path) -> Corpus:
    source, rows = digits_folder(), []
    for row in map(json.loads, (source / "manifest.jsonl").read_text().splitlines()):
        path = source / row["audio_filepath"]
        facts = {"id": path.stem, "duration": soundfile.info(path).duration}
        rows.append(facts | {"audio_filepath": str(path), "text": row["text"]})
    return _saved(folder / "digits.jsonl", rows)


def _variations() -> Iterator[tuple[NDArray[np.int16], str]]:
    folder = ljspeech_folder()
    lines = [line.split("|") for line in (folder / "metadata.csv").read_text().splitlines()]
    clips = [
        (soundfile.read(folder / "wavs" / f"{name}.wav", dtype="int16")[0], text)
        for name, *_, text in lines
    ]
    for number, (samples, text) in enumerate(cycle(clips)):
        turn = number // len(clips)
        yield np.rint(samples[37 * turn :] * 0.99 ** (turn + 1)).astype(np.int16), text


def _write_clip(folder: Path, number: int, samples: NDArray[np.int16], text: str) -> dict[str, Any]:
    name = f"clip-{number:05d}"
    folder.mkdir(parents=True, exist_ok=True)
    soundfile.write(folder / f"{name}.wav", samples, LJ_RATE)
    duration = len(samples) / LJ_RATE
    return {"id": name, "audio_filepath": f"{name}.wav", "duration": duration, "text": text}


def _saved(manifest: Path, rows: list[dict[str, Any]]) -> Corpus:
    manifest.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return Corpus(manifest, rows)
