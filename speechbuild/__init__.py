"""`make` for speech corpora. The names exported here are the whole public API."""

from speechbuild.api.check import Check, CheckFailed
from speechbuild.api.hooks import hookimpl
from speechbuild.api.source import BadRow, Origin, Recording, Source, Utterance
from speechbuild.api.statistic import Statistic
from speechbuild.api.step import Array, Drop, Piece, Step
from speechbuild.api.writer import Member, Sample, Writer
from speechbuild.audio import Audio
from speechbuild.builder import build
from speechbuild.dataset.reader import Dataset, open_dataset
from speechbuild.errors import BuildError, DatasetError, RecipeError, SpeechbuildError

__all__ = [
    "Array",
    "Audio",
    "BadRow",
    "BuildError",
    "Check",
    "CheckFailed",
    "Dataset",
    "DatasetError",
    "Drop",
    "Member",
    "Origin",
    "Piece",
    "RecipeError",
    "Recording",
    "Sample",
    "Source",
    "SpeechbuildError",
    "Statistic",
    "Step",
    "Utterance",
    "Writer",
    "build",
    "hookimpl",
    "open_dataset",
]
