"""Every clip of a dataset, kept or dropped, as one table."""

import secrets
from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from speechbuild.dataset import format
from speechbuild.errors import DatasetError
from speechbuild.review import columns
from speechbuild.shards.review_files import read_contents

Mask = NDArray[np.bool_]
Numbers = NDArray[np.intp]

#: Ends the id of a copy that `speed` made. A decision is about all the copies of a clip.
_COPY = r"-sp\d+\.\d+$"


class Clips:
    """A clip is known by its number. The kept clips have those of their rows in the index."""

    def __init__(self, folder: Path) -> None:
        format.refuse_half_published(folder)
        self.folder = folder
        self.info = format.read_description(folder)
        #: Names this numbering of the clips, so that a page cannot mistake one for another.
        self.version = secrets.token_hex(8)
        self.contents = read_contents(folder, self.info)
        try:
            kept = columns.read_kept(folder)
            #: A column for each key of the dropped clips' lines, over those clips alone.
            self.drops, dropped = columns.read_drops(folder, self.info, self.contents)
        except (OSError, pl.exceptions.PolarsError) as error:
            raise DatasetError(f"{folder} is damaged, so build it again: {error}") from None
        self.check_not_rebuilt()
        self.kept_count = len(kept["id"])
        self.fields = columns.joined(kept, dropped)
        self.is_kept: Mask = np.arange(len(self)) < self.kept_count
        self.seconds: NDArray[np.float64] = self.fields["duration"].fill_null(0).to_numpy()

    def __len__(self) -> int:
        return len(self.fields["id"])

    def check_not_rebuilt(self) -> None:
        """Raise DatasetError unless all that was read so far is of one dataset."""
        format.refuse_half_published(self.folder)
        if format.read_description(self.folder) != self.info:
            raise DatasetError(f"{self.folder} is being rebuilt. Try again.")

    @cached_property
    def original_ids(self) -> pl.Series:
        """The id by which a decision names each clip."""
        ids = self.fields["id"]
        if "speed_factor" not in self.fields:
            return ids
        return ids.str.replace(_COPY, "").zip_with(self.fields["speed_factor"].is_not_null(), ids)

    @cached_property
    def is_decidable(self) -> Mask:
        """False for a row that a source rejected, and for a part that never became a clip."""
        is_unread = (self.drops["step"] == "source") | self.drops["is_left_out"].fill_null(False)
        return np.concatenate([np.ones(self.kept_count, bool), ~is_unread.to_numpy()])

    @cached_property
    def is_cut(self) -> Mask:
        """Whether each clip has been through a step that cuts."""
        kept = np.full(self.kept_count, bool(self.contents and self.contents.is_cut))
        return np.concatenate([kept, self.drops["is_cut"].fill_null(False).to_numpy()])

    def over_all(self, name: str) -> pl.Series:
        """Return a column of `drops` with a null for each kept clip."""
        column = self.drops[name]
        return pl.concat([columns.nulls(self.kept_count).cast(column.dtype), column])

    def numbers_in(self, field: str) -> NDArray[np.float64]:
        """Return a field's values, with NaN where a clip has no number."""
        return self.fields[field].cast(pl.Float64, strict=False).to_numpy()

    def find(self, source: str | None, name: str) -> int | None:
        """Return the number of the clip with an id, which is the kept one if there are several."""
        for number in self.near([name]).tolist():
            is_named = self.fields["id"][number] == name
            if is_named and source in (None, self.fields["source"][number]):
                return int(number)
        return None

    def near(self, ids: Collection[str]) -> Numbers:
        """Return the numbers of the clips with these ids, of their copies, and maybe of others."""
        wanted = _hashes_of(pl.Series(list(ids), dtype=pl.String))
        return np.flatnonzero(np.isin(self._id_hashes, wanted))

    @cached_property
    def _id_hashes(self) -> NDArray[np.uint64]:
        return _hashes_of(self.fields["id"])

    def value(self, field: str, number: int) -> Any:
        """Return a clip's field, or None if no clip has that field."""
        return self.fields[field][number] if field in self.fields else None

    def drop_of(self, number: int) -> dict[str, Any] | None:
        """Return what is known of a clip's drop, or None if the clip is kept."""
        if number < self.kept_count:
            return None
        return {name: column[number - self.kept_count] for name, column in self.drops.items()}

    def given_text(self, number: int) -> str:
        """Return a clip's text before the `text` step cleaned it, which is the form to correct."""
        normalized, raw, text = (
            str(self.value(name, number) or "") for name in ("normalized_text", "raw_text", "text")
        )
        # A source's own `raw_text` may have the digits that its `text` spells out.
        return normalized or (raw if _letters_of(raw) == _letters_of(text) else text)


def _hashes_of(ids: pl.Series) -> NDArray[np.uint64]:
    """Return a number for each id, since those compare twenty times as fast. Copies share one."""
    if ids.str.contains("-sp", literal=True).any():
        ids = ids.str.replace(_COPY, "")
    return ids.hash().to_numpy()


def _letters_of(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))
