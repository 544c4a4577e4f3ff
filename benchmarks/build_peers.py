"""The peers of whole builds, with the fastest settings that `builds --search` has found."""

import json
import sys
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.corpora import Corpus
from benchmarks.environments import KEEP_MEMORY, librosa_1_python, with_threads
from benchmarks.processes import emptied, python

# Clips of `varied_speech` that are this far apart are the same sentence.
_SENTENCES = 32

#: For each setting, the fastest value and then the others. `cores` is processes and their threads.
Choices = dict[str, list[Any]]

_CORES: Choices = {"cores": [(2, 1), (1, 2), (2, 2)], "keeps_memory": [True, False]}
_SCRIPT: Choices = _CORES | {"reader": ["soundfile", "librosa"]}
_FBANK: Choices = {"fbank": ["torchaudio", "kaldi-native-fbank"]}
_SNAC: Choices = {"snac": ["compiled", "onnx", "eager"]}
_MAP: Choices = {"batch_size": [16, 1000]}
_LHOTSE: Choices = _CORES | {
    "start": ["fork", "spawn"],
    "extractor": ["Fbank by clip", "Fbank by batch", "TorchaudioFbank"],
    "writer": ["NumpyFilesWriter", "LilcomChunkyWriter"],
    "backend": ["LibsndfileBackend", "default"],
}
#: The script as people write it, though with one thread in each process.
_PLAIN: Choices = {
    "cores": [(2, 1)],
    "keeps_memory": [False],
    "reader": ["librosa"],
    "fbank": ["torchaudio"],
    "snac": ["eager"],
}


class Peer(NamedTuple):
    label: str
    module: str
    choices: Choices
    #: A peer that would take hours runs on twice this many clips, and its time is projected.
    sample: int | None = None
    has_librosa_1: bool = False

    @property
    def fastest(self) -> dict[str, Any]:
        return {name: values[0] for name, values in self.choices.items()}

    def seconds_for(self, corpus: Corpus, folder: Path, settings: dict[str, Any]) -> float:
        """Return the time of the whole command, and leave its output in `folder`."""
        if self.sample is None:
            return self.run(corpus, folder, settings)
        least, sample = _equal_halves(corpus, 1), _equal_halves(corpus, self.sample)
        start_up = self.run(least, folder, settings)
        rest = self.run(sample, folder, settings) - start_up
        return start_up + rest * (corpus.seconds - least.seconds) / (sample.seconds - least.seconds)

    def run(self, corpus: Corpus, folder: Path, settings: dict[str, Any]) -> float:
        processes, threads = settings["cores"]
        environment = with_threads(threads)
        if settings["keeps_memory"]:
            environment |= KEEP_MEMORY
        return python(
            "-m",
            f"benchmarks.peers.{self.module}",
            corpus.manifest,
            emptied(folder),
            json.dumps(settings | {"processes": processes, "threads": threads}),
            interpreter=librosa_1_python() if self.has_librosa_1 else sys.executable,
            environment=environment,
        ).seconds


def _equal_halves(corpus: Corpus, count: int) -> Corpus:
    """Return some sentences twice, so that two processes end together. The first is short."""
    rows = corpus.rows[1:][:count] + corpus.rows[1 + _SENTENCES :][:count]
    return corpus.with_rows(f"sample-{count}", rows)


def peers_for(work: str) -> list[Peer]:
    """Return the peers for `chain`, `tts` or `fbank`. The first is the one that has a target."""
    if work == "fbank":
        script = _SCRIPT | _FBANK
        return [
            Peer("Lhotse", "shar", _LHOTSE),
            Peer("the plain script", "plain", _PLAIN),
            Peer("the tuned script", "plain", script),
            Peer("datasets.map", "hf_map", _settled(script) | _MAP),
        ]
    script, sample = _SCRIPT, 32
    if work == "chain":
        script, sample = _settled(_SCRIPT | _FBANK) | _SNAC, 24
    return [
        Peer("the plain script", "plain", _PLAIN, sample=8),
        Peer("the tuned script", "plain", script, sample, has_librosa_1=True),
        Peer("datasets.map", "hf_map", _settled(script) | _MAP, sample, has_librosa_1=True),
    ]


def _settled(choices: Choices) -> Choices:
    """Return the fastest values alone, for settings that were searched on other work."""
    return {name: values[:1] for name, values in choices.items()}
