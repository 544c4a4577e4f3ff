"""Finds the rows that an ignore file means, since steps see ids and never paths."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from speechbuild import Utterance
from speechbuild_audio.ignore_file import IgnoreEntry, comparable, read_entries
from speechbuild_audio.ignored_ids import PieceId


class Matches(NamedTuple):
    """The ids that an ignore file means."""

    #: By source. An entry that matches no row is here too: a step may yet make a piece of that id.
    ids: dict[str, tuple[str, ...]]
    unmatched: list[str]
    #: The ids of the sources' rows that the file means.
    rows: set[str]


def match(file: Path, sources: Mapping[str, Iterable[Utterance]]) -> Matches:
    """Match an ignore file against the sources' rows.

    An entry is an id if any row has that id. Otherwise it is a path, or the end of one.
    """
    entries = read_entries(file)
    as_ids, as_paths = set(entries), defaultdict(list)
    for entry in entries:
        written = os.path.normpath(entry.name.replace("\\", "/"))
        as_paths[os.path.basename(written)].append((entry, written))
    of_pieces = defaultdict(list)
    for entry in entries:
        of_pieces[IgnoreEntry(PieceId.parse(entry.name).row, entry.source)].append(entry)
    named: set[IgnoreEntry] = set()
    pieces: set[IgnoreEntry] = set()
    by_path: dict[IgnoreEntry, list[tuple[str, str, str]]] = defaultdict(list)
    for source, utterances in sources.items():
        for row in utterances:
            name, path = comparable(row.id), comparable(os.path.abspath(row.recording.path))
            named |= as_ids & {IgnoreEntry(name), IgnoreEntry(name, source)}
            for own in (IgnoreEntry(name), IgnoreEntry(name, source)):
                pieces.update(of_pieces.get(own, ()))
            # The path of a member is its archive's, which is not what an entry means.
            if row.recording.member:
                continue
            for form in (path, os.path.splitext(path)[0]):
                for entry, written in as_paths.get(os.path.basename(form), ()):
                    if entry.source in (None, source) and _means(written, form, file.parent):
                        by_path[entry].append((source, name, path))
    ids = {source: set[str]() for source in sources}
    for entry in entries:
        if entry in named or entry not in by_path:
            for source in ids:
                if not entry.source or entry.source == source:
                    ids[source].add(entry.name)
            continue
        paths = sorted({path for _, _, path in by_path[entry]})
        if len(paths) > 1:
            raise ValueError(f"{file}: {entry.name!r} could be {paths[0]} or {paths[1]}")
        for source, name, _ in by_path[entry]:
            ids[source].add(name)
    matched = {*named, *pieces, *by_path}
    unmatched = [entry.name for entry in entries if entry not in matched]
    rows = {entry.name for entry in named}
    rows.update(name for entry in by_path.keys() - named for _, name, _ in by_path[entry])
    return Matches({source: tuple(sorted(own)) for source, own in ids.items()}, unmatched, rows)


def _means(written: str, path: str, folder: Path) -> bool:
    if path.endswith(f"/{written}") or path == written:
        return True
    return "/" in written and os.path.realpath(folder / written) == os.path.realpath(path)
