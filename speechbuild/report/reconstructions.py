"""Finds a dataset's codec fields, and decodes them back to audio.

A dataset may be a stranger's, so it cannot choose what is run or loaded. Its steps are looked up
among the installed plugins and the user's own builds. A model is one that the user has built with
or has downloaded, and never a path from the dataset.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from speechbuild.api.codec_step import CodecStep, Decode
from speechbuild.api.models import NotDownloaded, allowing_downloads
from speechbuild.api.step import Step
from speechbuild.audio import Audio
from speechbuild.dataset.reader import DatasetReader
from speechbuild.errors import DatasetError, SpeechbuildError
from speechbuild.registry import PluginError, Registry
from speechbuild.report.built_codecs import named_paths, recall_codec, stat_digest

_REMEDY = "Run `speechbuild build` on the dataset's recipe first."


class Reconstructor:
    """Decodes one field of codes. It loads its model on first use, and threads may share it."""

    def __init__(self, step: CodecStep, history: Mapping[str, Any], stats: str | None) -> None:
        """`history` is the step's in dataset.json. `stats` is None unless it was built here."""
        self.step = step
        self.fingerprint = str(history["fingerprint"])
        self._notes = history.get("notes", [])
        self._stats = stats
        self._decode: Decode | None = None
        self._lock = threading.Lock()

    def reads(self, field: str) -> bool:
        """Tell whether decoding takes this array."""
        return f"{field}_".startswith(f"{self.step.codes_field}_")

    def __call__(self, sample: Mapping[str, Any]) -> Audio:
        """Return what a sample's codes decode to, cut to the sample's `duration`.

        Raise DatasetError if the sample has no codes, or the model is not on this machine.
        """
        field = self.step.codes_field
        try:
            if sample.get(field) is None:
                raise ValueError("the sample has no such field")
            with self._lock:
                if self._decode is None:
                    self._decode = self._prepared_step().load_decoder()
                audio = self._decode({name: sample[name] for name in sample if self.reads(name)})
        except Exception as error:
            cause = str(error) if isinstance(error, ValueError | SpeechbuildError) else repr(error)
            raise DatasetError(f"cannot decode {field!r}: {cause}") from error
        length = round(sample["duration"] * audio.sample_rate)
        return Audio(audio.samples[:length], audio.sample_rate)

    def _prepared_step(self) -> CodecStep:
        if self._stats is not None:
            if self._stats != stat_digest(self.step):
                raise ValueError(f"its model has moved or changed since the build. {_REMEDY}")
            return self.step
        if named_paths(self.step):
            raise ValueError(f"its model is a folder, whose place no dataset keeps. {_REMEDY}")
        try:
            with allowing_downloads(False):
                step = self.step.prepare(None)
        except NotDownloaded as error:
            raise ValueError(
                f"its model is not on this machine. If you trust it, run: hf download {error.model}"
            ) from None
        if list(step.notes) != self._notes:
            raise ValueError(f"it was not made with the model that is here. {_REMEDY}")
        return step


def find_reconstructors(dataset: DatasetReader | Mapping[str, Any]) -> dict[str, Reconstructor]:
    """Return a reconstructor for each field of codes in a dataset, or in its description.

    This loads no model, and imports no torch.
    """
    info = dataset.info if isinstance(dataset, DatasetReader) else dataset
    installed = cache(Registry)
    by_field: dict[str, list[Reconstructor]] = defaultdict(list)
    for history in info["provenance"]["steps"]:
        found = _as_built(history) or _as_described(history, installed)
        if found and found.step.codes_field in info["fields"]:
            if not history.get("only"):
                by_field[found.step.codes_field].clear()
            by_field[found.step.codes_field].append(found)
    # Where `only` divides a field between models, nothing tells which one made a sample's codes.
    return {
        field: writers[0]
        for field, writers in by_field.items()
        if len({each.fingerprint for each in writers}) == 1
    }


def _as_built(history: Mapping[str, Any]) -> Reconstructor | None:
    """Return the reconstructor of a step that this user has built with."""
    record = recall_codec(history["fingerprint"])
    if record is None:
        return None
    with suppress(PluginError, ValueError):
        cls = Registry(map(Path, record.plugin_files), record.use).find(Step, history["name"])
        if issubclass(cls, CodecStep):
            return Reconstructor(cls.model_validate_json(record.settings), history, record.stats)
    return None


def _as_described(
    history: Mapping[str, Any], installed: Callable[[], Registry]
) -> Reconstructor | None:
    """Return the reconstructor of an installed step, with the settings that the dataset gives."""
    with suppress(PluginError, ValueError):
        cls = installed().find(Step, history["name"])
        if issubclass(cls, CodecStep):
            return Reconstructor(cls.model_validate(history["settings"]), history, None)
    return None
