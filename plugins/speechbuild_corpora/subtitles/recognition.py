"""Decides for `init` whether a folder is best read by its subtitles."""

import os
from pathlib import Path

from speechbuild import read_text
from speechbuild_corpora.reading.files import is_audio
from speechbuild_corpora.reading.finding import Finder, has_audio
from speechbuild_corpora.reading.parts import SourceSettings, as_sources, names_a_split
from speechbuild_corpora.subtitles.pairing import AudioFiles, Format, format_of

_TRANSCRIPTS = (".txt", ".lab")


def recognise_subtitles(path: Path) -> list[SourceSettings]:
    """Return a source for a file of subtitles, or for a folder or each of its splits."""
    if not path.is_dir():
        return [{"path": path}] if format_of(path.name) else []
    if not _is_mostly_subtitled(path):
        return []
    tops = [top for top in sorted(path.glob("[!._]*/")) if has_audio(top)]
    are_splits = len(tops) > 1 and all(names_a_split(top.name) for top in tops)
    if are_splits and all(map(_is_mostly_subtitled, tops)):
        return as_sources({top.name: {"path": top} for top in tops})
    return [{"path": path}]


def _is_mostly_subtitled(top: Path) -> bool:
    """Tell whether half of the audio has subtitles, and plain transcripts would not give more."""
    folders = list(Finder().walk(top))
    if not any(format_of(name) for _, names in folders for name in names):
        return False
    audio = AudioFiles(folders)
    formats: dict[str, set[Format | None]] = {}
    transcribed = 0
    for folder, names in folders:
        texts = {name[:-4] for name in names if name.lower().endswith(_TRANSCRIPTS)}
        stems = {os.path.splitext(name)[0] for name in names if is_audio(name)}
        transcribed += len(texts & stems)
        for name in filter(format_of, names):
            for path in _recordings_of(folder, name, audio):
                formats.setdefault(path, set()).add(format_of(name))
    # Beside a transcript, a TextGrid is an aligner's copy of it, and an RTTM has no text.
    with_text = sum(bool(own - {"textgrid", "rttm"}) for own in formats.values())
    if transcribed > with_text and transcribed >= len(formats):
        return False
    return bool(formats) and 2 * len(formats) >= len(audio.copies)


def _recordings_of(folder: str, name: str, audio: AudioFiles) -> set[str]:
    own = audio.of_file(folder, name)
    if own:
        return {own[0]}
    column = {"stm": 0, "rttm": 1}.get(format_of(name) or "")
    if column is None:
        return set()
    try:
        rows = [line.split() for line in read_text(f"{folder}/{name}").splitlines()]
    except ValueError:
        return set()
    names = {cells[column] for cells in rows if len(cells) > column}
    return set(filter(None, (audio.of_name(folder, each) for each in names)))
