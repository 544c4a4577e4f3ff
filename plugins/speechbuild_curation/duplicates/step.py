import math
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np

from speechbuild import CorpusStep, Drop, Step, Table
from speechbuild_curation.duplicates.fingerprint import Fingerprint, speed_of
from speechbuild_curation.duplicates.grouping import Grouping
from speechbuild_curation.duplicates.index import LandmarkIndex
from speechbuild_curation.duplicates.lossless import Format
from speechbuild_curation.duplicates.sentences import held_out_sentences

_SCORES = ("mos", "bandwidth_hz", "snr_db", "clipped_share")
#: In points of MOS: more than a lossy copy gains by chance, and less than half the band is worth.
_LOSSLESS_MERIT = 0.3


class Dedupe(CorpusStep):
    """Keep one copy of each recording, however the others were encoded, resampled or cut."""

    name = "dedupe"
    version = 3
    reads = ("_dedupe_levels", "_dedupe_landmarks")
    optional_reads = ("text", "speed_factor", *_SCORES, "_dedupe_is_lossless")
    libraries = ("numpy",)

    #: What to do with a train clip whose sentence is also in a held-out split.
    held_out_text: Literal["warn", "keep", "drop"] = "warn"

    @property
    def preceded_by(self) -> Sequence[Step]:
        return [Fingerprint(), Format()]

    def process_corpus(self, table: Table) -> Iterator[Drop | None]:
        """Yield a drop for each copy but the best, and on request for each held-out sentence."""
        sentences = {}
        if self.held_out_text != "keep":
            sentences = held_out_sentences(table["text"], table.held_out)
        unwanted = sentences if self.held_out_text == "drop" else {}
        copies = _find_copies(table, _best_first(table))
        shipping = [row for row in sentences if row not in copies]
        if shipping and self.held_out_text == "warn":
            table.warn(
                f"{len(shipping):,} of the clips in train have a sentence that is also held out, "
                f"such as {table.ids[shipping[0]]!r}. `held_out_text: drop` drops them, and "
                "`held_out_text: keep` silences this."
            )
        for row in range(len(table)):
            best = copies.get(row, row)
            if best in unwanted:
                held_out = copies.get(unwanted[best], unwanted[best])
                yield Drop("held_out_text", _detail("sentence", table, held_out))
            elif best != row:
                yield Drop("near_duplicate", _detail("recording", table, best), twin=best)
            else:
                yield None


def _detail(what: str, table: Table, row: int) -> str:
    return f"it has the {what} of {table.ids[row]!r}, in the split {table.splits[row]!r}"


def _best_first(table: Table) -> list[int]:
    """Return the rows in the order in which their copies are kept. Ties keep the table's order."""
    merits = np.fromiter(map(_merit, *(table[name] for name in _SCORES)), float, len(table))
    merits += _LOSSLESS_MERIT * np.fromiter(map(bool, table["_dedupe_is_lossless"]), bool)
    lacks_text = [text is None or not str(text).strip() for text in table["text"]]
    trains = np.logical_not(table.held_out)
    return list(np.lexsort((-merits, np.array(lacks_text), trains)).tolist())


def _merit(*scores: Any) -> float:
    """Return the scores as one number, in points of MOS. A score that is lacking counts as 0."""
    mos, bandwidth_hz, snr_db, clipped_share = (
        score if isinstance(score, int | float) else 0 for score in scores
    )
    return mos + math.log2(max(bandwidth_hz, 1)) / 2 + snr_db / 50 - 20 * clipped_share


def _find_copies(table: Table, rows: list[int]) -> dict[int, int]:
    """Return the row that is kept for each row that is not, given the rows from the best down."""
    landmarks, levels = table["_dedupe_landmarks"], table["_dedupe_levels"]
    index = LandmarkIndex(landmarks[row] for row in rows)
    index.search()
    held_out = [table.held_out[row] for row in rows]
    leaders = Grouping(index, lambda clip: levels[rows[clip]], held_out).find_leaders()
    # `speed` makes its copies on purpose, so a group keeps a clip for each factor.
    speeds = table["speed_factor"]
    kept: dict[tuple[int, float], int] = {}
    copies = {}
    for clip in sorted(leaders):
        row, leader = rows[clip], rows[leaders[clip]]
        speed = speed_of(speeds[row])
        if speed == speed_of(speeds[leader]) or table.held_out[row] != table.held_out[leader]:
            copies[row] = leader
        elif kept.setdefault((leader, speed), row) != row:
            copies[row] = kept[leader, speed]
    return copies
