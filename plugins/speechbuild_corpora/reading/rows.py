"""Makes utterances of the rows of a manifest, a table or a Parquet file."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import chain, islice
from typing import Any

from speechbuild import BadRow, Origin, Recording, Utterance
from speechbuild_corpora.guessing.cutting import column_names, guess_cutting
from speechbuild_corpora.reading.audio_headers import HeaderReader, read_header
from speechbuild_corpora.reading.columns import AUDIO, tidied
from speechbuild_corpora.reading.files import Root, composed, locate
from speechbuild_corpora.reading.lines import file_error
from speechbuild_corpora.reading.numbers import stated_seconds
from speechbuild_corpora.reading.own_exports import is_exported_list
from speechbuild_corpora.reading.parts import PartedSource, SourceSettings
from speechbuild_corpora.reading.path_ids import IdMaker
from speechbuild_corpora.reading.spans import Channels, Cutting, TimeUnit, named_unit, time_columns
from speechbuild_corpora.reading.subsets import TRAIN, subset_of

#: How many of a list's rows a guess looks at.
ROWS_SAMPLED = 200


@dataclass(slots=True)
class Row:
    """A row whose columns have their fields' names, and whose audio is not cut yet."""

    origin: Origin
    recording: Recording
    values: dict[str, Any]
    id: str
    #: Whether the id is made of the audio's name, so that a span or a channel adds to it.
    has_default_id: bool = False


def listed_row(
    values: dict[str, Any], root: Root, origin: Origin, make_id: IdMaker
) -> Row | BadRow:
    """Return the Row for values that name an audio file."""
    file, name = values.pop(AUDIO, None), values.pop("id", None)
    if name is not None:
        if type(name) not in (str, int):
            return BadRow(origin, f"id should be text or a whole number, not {name!r:.60}")
        name = composed(str(name)) or None
    if not file or not isinstance(file, str):
        others = ", ".join(values) or "nothing"
        return BadRow(origin, f"the row has no {AUDIO}; it has {others}", name)
    path = locate(root, file)
    return Row(origin, Recording(path), values, name or make_id(file, path, root), name is None)


def utterance_of(
    values: dict[str, Any], root: Root, origin: Origin, make_id: IdMaker
) -> Utterance | BadRow:
    """Return the utterance for a row of a published corpus, whose times are in seconds."""
    row = listed_row(values, root, origin, make_id)
    if isinstance(row, BadRow):
        return row
    return cut_row(row, Cutting(), lambda recording: None)


def cut_row(row: Row, cutting: Cutting, header_of: HeaderReader) -> Utterance | BadRow:
    """Return the utterance for a row. The columns that are not its times become fields."""
    origin, recording, values, name = row.origin, row.recording, row.values, row.id
    skip = values.pop("_skipme", None)
    if skip and str(skip).lower() not in ("0", "false", "nan"):
        return BadRow(origin, f"its _skipme is {skip!r:.200}", name, reason="skipped")
    try:
        columns = time_columns(tuple(values), cutting.absent)
        span = None
        if columns.offset:
            header = None
            if "samples" in map(cutting.unit_of, columns):
                header = header_of(recording)
            span = cutting.span(values, columns, header.rate if header else None)
        channel = cutting.channel(values["channel"]) if "channel" in values else None
    except ValueError as error:
        return BadRow(origin, str(error), None if row.has_default_id else name)
    # A row without a span is the whole file, and its duration is only a rounded note.
    stated = stated_seconds(values.pop("duration", None), cutting.comma_is_decimal)
    if stated and cutting.time_unit == "milliseconds":
        stated /= 1000
    if columns.offset:
        values = {key: value for key, value in values.items() if key not in columns}
    if span or channel is not None:
        offset, duration = span or (0.0, None)
        recording = Recording(
            recording.path, offset, duration, recording.member, recording.digest, channel=channel
        )
        if row.has_default_id and offset:
            name += f"@{offset!r}"
        if row.has_default_id and channel:
            name += f"-ch{channel}"
    return Utterance(name, recording, tidied(values), origin, None if span else stated)


class RowSource(PartedSource):
    """A source whose columns may cut a span or a channel from each row's audio."""

    #: The unit of times whose columns do not name one. By default the one that fits the audio.
    time_unit: TimeUnit = "auto"
    #: How the column `channel` counts. `ignore` only carries it along.
    channels: Channels = "auto"
    #: Read only the rows whose column `split` names this held-out split. `train` reads the rows
    #: that name none.
    subset: str | None = None

    def _cut(
        self, rows: Iterable[Row | BadRow], columns: object, comma_is_decimal: bool = False
    ) -> Iterator[Utterance | BadRow]:
        """Yield the utterances of one list. `columns` is the source's setting."""
        rest = _in_subset(rows, self.subset.lower()) if self.subset else iter(rows)
        head = list(islice(rest, ROWS_SAMPLED))
        header_of = lru_cache(maxsize=1024)(partial(read_header, self))
        cutting = self._guess_cutting(head, columns, comma_is_decimal, header_of)
        start = _start_column(head, cutting)
        #: Where the last span of each file ends.
        ends: dict[object, float] = {}
        uncut: list[Utterance] = []
        for row in chain(head, rest):
            if isinstance(row, BadRow):
                yield row
                continue
            # In NeMo, a row with no `offset` at all is the whole file, whatever other rows do.
            needs_start = start is not None and (start != "offset" or start in row.values)
            item = cut_row(row, cutting, header_of)
            if needs_start and isinstance(item, Utterance):
                span = item.recording
                is_uncut = not span.offset and span.duration is None
                if is_uncut and (start != "offset" or item.stated_duration):
                    uncut.append(item)
                    continue
                file = span.path, span.member
                ends[file] = max(ends.get(file, 0), span.offset + (span.duration or 0))
            yield item
        for item in uncut:
            end = ends.get((item.recording.path, item.recording.member))
            if end is None or (start == "offset" and (item.stated_duration or 0) >= end):
                yield item
            else:
                yield BadRow(item.origin, "its start is empty, and other rows cut its audio")

    def _cutting_settings(
        self, rows: Iterable[Row | BadRow], columns: object, comma_is_decimal: bool = False
    ) -> SourceSettings:
        """Return the settings that state what `_cut` would guess."""
        head = list(islice(rows, ROWS_SAMPLED))
        cutting = self._guess_cutting(head, columns, comma_is_decimal, partial(read_header, self))
        settings: SourceSettings = {}
        start = _start_column(head, cutting)
        if "offset" in cutting.absent:
            settings["columns"] = {"offset": None}
        elif start and not named_unit(start):
            settings["time_unit"] = cutting.time_unit
        if any(isinstance(row, Row) and "channel" in row.values for row in head):
            settings["channels"] = cutting.channels
        return settings

    def _guess_cutting(
        self,
        head: list[Row | BadRow],
        columns: object,
        comma_is_decimal: bool,
        header_of: HeaderReader,
    ) -> Cutting:
        absent: frozenset[str] = frozenset()
        if isinstance(columns, Mapping):
            absent = frozenset(field for field, header in columns.items() if header is None)
        rows = [row for row in head if isinstance(row, Row)]
        if rows and is_exported_list(rows[0].origin.file):
            absent |= {"offset"}
        stated = Cutting(self.time_unit, self.channels, absent, comma_is_decimal)
        try:
            return guess_cutting([(row.recording, row.values) for row in rows], stated, header_of)
        except ValueError as error:
            raise file_error(rows[0].origin, str(error)) from None


def _in_subset(rows: Iterable[Row | BadRow], subset: str) -> Iterator[Row | BadRow]:
    """Yield a subset's rows. Rows too broken to have a subset are faults of `train` alone."""
    for row in rows:
        if isinstance(row, BadRow):
            yield row if subset == TRAIN else replace(row, reason="unassigned")
        elif subset_of(row.values) == subset:
            if "split" in row.values:
                row.values["source_split"] = row.values.pop("split")
            yield row


def _start_column(head: list[Row | BadRow], cutting: Cutting) -> str | None:
    sample = [(row.recording, row.values) for row in head if isinstance(row, Row)]
    return time_columns(column_names(sample), cutting.absent).offset
