"""Shows the first rows of a corpus as `init` read them."""

import os

from speechbuild.api.source import Recording, Utterance
from speechbuild.cli.terminal import table
from speechbuild.redaction import redact_urls
from speechbuild.starter.recognition import Corpus

_ROWS, _PARTS, _WIDTH = 3, 3, 48


def first_rows(corpus: Corpus, folder: str) -> list[str]:
    """Return the lines of a table. Paths under `folder` are shown relative to it."""
    rows = [row for part in corpus.parts[:_PARTS] for row in part.utterances[:_ROWS]]
    if not rows:
        return []
    header = ["audio", "span", "speaker", "language", "text"]
    return table([header, *(_cells(row, folder) for row in rows)])


def _cells(row: Utterance, folder: str) -> list[str]:
    path = redact_urls(os.fspath(row.recording.path)).removeprefix(f"{folder}/")
    if len(path) > _WIDTH:
        path = f"...{path[3 - _WIDTH :]}"
    fields = (row.fields.get(name) for name in ("speaker", "lang", "text"))
    return [path, _span(row.recording), *map(_shortened, fields)]


def _span(recording: Recording) -> str:
    span = "whole"
    if recording.duration:
        span = f"{recording.offset:.2f}-{recording.offset + recording.duration:.2f} s"
    elif recording.offset:
        span = f"from {recording.offset:.2f} s"
    if recording.channel is not None:
        span += f", channel {recording.channel}"
    return span


def _shortened(value: object) -> str:
    text = "-" if value in (None, "") else str(value)
    if len(text) > _WIDTH:
        return f"{text[: _WIDTH - 3]}..."
    return text
