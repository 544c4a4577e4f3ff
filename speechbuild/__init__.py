"""`make` for speech corpora. The names exported here are the whole public API."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from speechbuild.api.check import Check, CheckFailed
    from speechbuild.api.codec_step import CodecStep
    from speechbuild.api.corpus_step import CorpusStep, Table
    from speechbuild.api.exporter import Export, Exporter
    from speechbuild.api.fields import tidy_fields
    from speechbuild.api.hooks import hookimpl
    from speechbuild.api.languages import Language
    from speechbuild.api.models import Model, downloading_model, fetch_model
    from speechbuild.api.numbering import Numbering
    from speechbuild.api.offset import find_offset, without_offset
    from speechbuild.api.source import BadRow, Origin, Recording, Source, Utterance
    from speechbuild.api.statistic import Statistic
    from speechbuild.api.step import Array, BuildIds, Drop, Piece, Sidecar, Step, choose_hop_length
    from speechbuild.api.text_columns import made_from_text
    from speechbuild.api.text_files import decode_text, open_text, read_text
    from speechbuild.api.transform import Augmentation, Transform
    from speechbuild.api.url import Url
    from speechbuild.api.values import is_among
    from speechbuild.api.writer import Member, Sample, Writer
    from speechbuild.audio import Audio, stated_duration
    from speechbuild.builder import build
    from speechbuild.dataset.reader import DatasetReader
    from speechbuild.decoding.spans import decode_spans, decode_windows
    from speechbuild.errors import BuildError, DatasetError, RecipeError, SpeechbuildError
    from speechbuild.extras import require_extra
    from speechbuild.kernel_cache import compiling_librosa
    from speechbuild.loader.dataset import Dataset, open_dataset
    from speechbuild.loader.examples import Examples as Examples
    from speechbuild.loader.loader import Loader as Loader
    from speechbuild.loader.sampler import DistributedBucketSampler as DistributedBucketSampler
else:
    # On first use, so that the command can catch Ctrl-C before the slow imports begin.
    _MODULES = {
        "api.check": ("Check", "CheckFailed"),
        "api.codec_step": ("CodecStep",),
        "api.corpus_step": ("CorpusStep", "Table"),
        "api.exporter": ("Export", "Exporter"),
        "api.fields": ("tidy_fields",),
        "api.hooks": ("hookimpl",),
        "api.languages": ("Language",),
        "api.models": ("Model", "downloading_model", "fetch_model"),
        "api.numbering": ("Numbering",),
        "api.offset": ("find_offset", "without_offset"),
        "api.source": ("BadRow", "Origin", "Recording", "Source", "Utterance"),
        "api.statistic": ("Statistic",),
        "api.step": ("Array", "BuildIds", "Drop", "Piece", "Sidecar", "Step", "choose_hop_length"),
        "api.text_columns": ("made_from_text",),
        "api.text_files": ("decode_text", "open_text", "read_text"),
        "api.transform": ("Augmentation", "Transform"),
        "api.url": ("Url",),
        "api.values": ("is_among",),
        "api.writer": ("Member", "Sample", "Writer"),
        "audio": ("Audio", "stated_duration"),
        "builder": ("build",),
        "dataset.reader": ("DatasetReader",),
        "decoding.spans": ("decode_spans", "decode_windows"),
        "errors": ("BuildError", "DatasetError", "RecipeError", "SpeechbuildError"),
        "extras": ("require_extra",),
        "kernel_cache": ("compiling_librosa",),
        "loader.dataset": ("Dataset", "open_dataset"),
        # These import torch, so a plugin's `import *` must not bring them.
        "loader.examples": ("Examples",),
        "loader.loader": ("Loader",),
        "loader.sampler": ("DistributedBucketSampler",),
    }

    def __getattr__(name: str) -> object:
        for module, names in _MODULES.items():
            if name in names:
                value = getattr(importlib.import_module(f"{__name__}.{module}"), name)
                return globals().setdefault(name, value)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*globals(), *(name for names in _MODULES.values() for name in names)]


__all__ = [
    "Array",
    "Audio",
    "Augmentation",
    "BadRow",
    "BuildError",
    "BuildIds",
    "Check",
    "CheckFailed",
    "CodecStep",
    "CorpusStep",
    "Dataset",
    "DatasetError",
    "DatasetReader",
    "Drop",
    "Export",
    "Exporter",
    "Language",
    "Member",
    "Model",
    "Numbering",
    "Origin",
    "Piece",
    "RecipeError",
    "Recording",
    "Sample",
    "Sidecar",
    "Source",
    "SpeechbuildError",
    "Statistic",
    "Step",
    "Table",
    "Transform",
    "Url",
    "Utterance",
    "Writer",
    "build",
    "choose_hop_length",
    "compiling_librosa",
    "decode_spans",
    "decode_text",
    "decode_windows",
    "downloading_model",
    "fetch_model",
    "find_offset",
    "hookimpl",
    "is_among",
    "made_from_text",
    "open_dataset",
    "open_text",
    "read_text",
    "require_extra",
    "stated_duration",
    "tidy_fields",
    "without_offset",
]
