"""Where each clip lies in its recording, so that a decision outlasts new ids and new cuts."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from speechbuild.dataset import format
from speechbuild.review.clips import Clips, Numbers
from speechbuild.sources.sample_digests import key_number, load_digests

_PLACE = np.dtype(
    [("row", "<u8"), ("recording", "<u8"), ("start", "<f8"), ("end", "<f8"), ("channel", "<i4")]
)


class Places:
    """A clip's recording is 0 where it is not known, as in a dataset of release 0.1."""

    def __init__(self, clips: Clips) -> None:
        self._clips = clips
        self.table = np.zeros(len(clips), _PLACE)
        #: The digest of each kept clip's audio.
        self._sounds = np.zeros(clips.kept_count, np.uint64)
        if format.DIGESTS in clips.info["files"]:
            self._fill_kept()
        for name in _PLACE.names or ():
            column = clips.drops[name]
            is_hexadecimal = column.dtype == pl.String
            values = _numbers_of(column) if is_hexadecimal else column.fill_null(0).to_numpy()
            self.table[name][clips.kept_count :] = values
        self._recordings = self.table["recording"].copy()

    def with_the_audio_of(self, number: int) -> int | None:
        """Return the number of another kept clip that has just this kept clip's audio."""
        digest = self._sounds[number]
        others = np.flatnonzero((self._sounds == digest) & (digest != 0))
        return next((int(other) for other in others if other != number), None)

    def by_recording(self, recordings: NDArray[np.uint64]) -> dict[int, list[int]]:
        """Return the numbers of the clips of each of these recordings."""
        own, numbers = self._recordings, self._in(recordings)
        groups = defaultdict(list)
        for number, recording in zip(numbers.tolist(), own[numbers].tolist(), strict=True):
            groups[recording].append(number)
        return groups

    def addresses(self, numbers: Numbers) -> Iterator[dict[str, Any]]:
        """Yield the keys by which a decision names each of these clips."""
        clips, places = self._clips, self.table[numbers]
        neighbours = self._neighbours(places["recording"])
        ids = clips.original_ids.gather(numbers).to_list()
        sources = clips.fields["source"].gather(numbers).to_list()
        for number, name, source, place in zip(numbers, ids, sources, places.tolist(), strict=True):
            row, recording, start, end, channel = place
            address: dict[str, Any] = {"id": name, "source": source}
            if not recording:
                yield address
                continue
            row_id = _row_id(source, name, row)
            if row_id != name or clips.is_cut[number]:
                address["row"] = row_id
            ids_by_row = neighbours[recording][start, end, channel]
            # A copy of the file that is listed too must not inherit this clip's decisions.
            if len(ids_by_row) == 1:
                address["recording"] = f"{recording:016x}"
            is_part = start > 0 or "row" in address or len(neighbours[recording]) > 1
            # Pieces that have one span were not cut from the file, so only their ids differ.
            if is_part and end > start and len(ids_by_row[row]) == 1:
                address |= {"start": round(start, 3), "end": round(end, 3)}
                if channel >= 0:
                    address["channel"] = channel
            yield address

    def _neighbours(self, recordings: NDArray[np.uint64]) -> dict[int, Any]:
        """Return the ids of the clips of these recordings, by recording, span and row."""
        numbers = self._in(recordings)
        ids = self._clips.original_ids.gather(numbers).to_list()
        found: dict[int, Any] = defaultdict(dict)
        for name, (row, recording, *span) in zip(ids, self.table[numbers].tolist(), strict=True):
            found[recording].setdefault(tuple(span), {}).setdefault(row, set()).add(name)
        return found

    def _in(self, recordings: NDArray[np.uint64]) -> Numbers:
        return np.flatnonzero(np.isin(self._recordings, recordings[recordings != 0]))

    def _fill_kept(self) -> None:
        folder = self._clips.folder
        digests = load_digests(folder / format.DIGESTS)
        with open(folder / format.INDEX, "rb") as index:
            keys = _numbers_of(pl.read_parquet(index, columns=["key"])["key"])
        self._clips.check_not_rebuilt()
        # The digests are in the order of their keys.
        order = np.argsort(keys)
        for name in _PLACE.names or ():
            self.table[name][order] = digests[name]
        self._sounds[order] = digests["sounds"][:, -1]


def _numbers_of(digests: pl.Series) -> NDArray[np.uint64]:
    """Return the first 64 bits of each hexadecimal digest, or 0 for a null."""
    text = digests.fill_null("0" * 16).str.slice(0, 16).str.join("").item()
    return np.frombuffer(bytes.fromhex(text), ">u8").astype(np.uint64)


def _row_id(source: str, name: str, row: int) -> str:
    """Return the id of the source's row that a clip is from, given that row's key."""
    beginnings = (name[:end] for end in range(len(name), 0, -1))
    return next((each for each in beginnings if _key_number(source, each) == row), name)


_key_number = lru_cache(1024)(key_number)
