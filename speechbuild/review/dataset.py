"""One build of the dataset under review, in the forms in which the page shows it."""

import secrets
import threading
from collections import OrderedDict
from typing import Any

import numpy as np

from speechbuild.dataset import format
from speechbuild.decisions.file import Decision
from speechbuild.recipe.model import Recipe
from speechbuild.redaction import redact_urls
from speechbuild.report.reconstructions import find_reconstructors
from speechbuild.report.rendering import shown
from speechbuild.review.clips import Clips
from speechbuild.review.differences import differences
from speechbuild.review.journal import Journal
from speechbuild.review.marks import DROP, KEEP, Marks
from speechbuild.review.places import Places
from speechbuild.review.sounds import LONGEST_SECONDS, Sounds
from speechbuild.review.suspicion import Suspicion
from speechbuild.review.views import FIELD, WHY, Query, Table, View

ROWS_PER_PAGE = 50
_VIEWS_HELD, _SPEAKERS_OFFERED = 16, 500
_VERDICTS = {KEEP: "keep", DROP: "drop"}


class Outdated(Exception):
    """The page asks about a dataset or a view that the server no longer has."""


class ReviewedDataset:
    def __init__(self, recipe: Recipe) -> None:
        self.clips = clips = Clips(recipe.output)
        self._places: Places | None = None
        self._places_lock = threading.Lock()
        self.sounds = Sounds(clips, recipe)
        self.reconstructions = find_reconstructors(clips.info)
        self._suspicion = Suspicion(clips)
        self._table = Table(clips, self._suspicion)
        self.marks = Marks(clips, self.places, {})
        self._reading = 0
        self._views: OrderedDict[str, View] = OrderedDict()

    def places(self) -> Places:
        """Return where the clips lie. The first call is slow, and any thread may make it."""
        with self._places_lock:
            self._places = self._places or Places(self.clips)
            return self._places

    def follow(self, journal: Journal, added: dict[int, Decision] | None = None) -> None:
        """Bring the marks up to date with the file, to which the page may have added lines."""
        has_renames = any(decision.to for decision in (added or {}).values())
        if has_renames or self._reading != journal.readings:
            self.marks = Marks(self.clips, self.places, journal.lines)
            self._reading = journal.readings
        elif added:
            self.marks.add(added)

    def describe(self) -> dict[str, Any]:
        """Return the dataset's totals and its columns."""
        clips = self.clips
        columns = [
            {
                "key": key,
                "label": shown(key.removeprefix(FIELD)),
                "is_number": key != WHY and self._table.column(key, self.marks).dtype.is_numeric(),
            }
            for key in self._table.keys
        ]
        return {
            "version": clips.version,
            "kept": clips.kept_count,
            "dropped": len(clips) - clips.kept_count,
            "suspect": int(self._suspicion.is_suspect.sum()),
            "seconds": float(clips.seconds[: clips.kept_count].sum()),
            "decided": int(self.marks.is_decided.sum()),
            "columns": columns,
            "warnings": clips.info.get("warnings", []),
        }

    def open_view(self, query: Query, wanted: tuple[str, str] | None) -> dict[str, Any]:
        """Fix the clips of a query, so that they keep their places while decisions are made.

        The view starts at the clip with the `wanted` source and id, or at the first undecided one.
        """
        clips, name = self.clips, secrets.token_hex(8)
        view = self._views[name] = self._table.select(query, self.marks)
        if len(self._views) > _VIEWS_HELD:
            self._views.popitem(last=False)
        is_start = np.zeros(len(clips), bool)
        number = clips.find(*wanted) if wanted else None
        if number is not None:
            is_start[number] = True
        elif query == Query():
            is_start = clips.is_decidable & ~self.marks.is_decided
        return {
            "view": name,
            "count": len(view),
            "seconds": float(clips.seconds[view.numbers].sum()),
            "start": view.place_of(is_start),
        }

    def view(self, name: str) -> View:
        """Return a view that was opened, or raise Outdated."""
        if name not in self._views:
            raise Outdated
        self._views.move_to_end(name)
        return self._views[name]

    def page(self, name: str, offset: int) -> dict[str, Any]:
        """Return some rows of a view, and how many of all its clips are decided."""
        view = self.view(name)
        numbers = view.first(offset + ROWS_PER_PAGE)[offset:]
        keys = [key for key in self._table.keys if key != WHY]
        columns = [self._table.column(key, self.marks).gather(numbers) for key in keys]
        rows = []
        for number, *values in zip(numbers.tolist(), *columns, strict=True):
            cells = dict(zip(keys, map(shown, values), strict=True))
            cells[WHY] = "; ".join(self._suspicion.reasons(number))
            rows.append(self._state_of(number) | {"cells": cells})
        return {"rows": rows, "decided": int(self.marks.is_decided[view.numbers].sum())}

    def clip(self, number: int) -> dict[str, Any]:
        """Return all that the page shows of the clip in hand."""
        clips, drop = self.clips, self.clips.drop_of(number)
        text, heard = self.marks.given_text(number), clips.value("heard", number)
        text_parts, heard_parts = [(text, False)], None
        if isinstance(heard, str):
            text_parts, heard_parts = differences(text, heard)
        decisions = self.marks.decisions.get(number, ())
        scores = {name: clips.value(name, number) for name in format.scores_in(clips.info)}
        return self._state_of(number) | {
            "scores": [(name, shown(value)) for name, value in scores.items() if value is not None],
            "text": text,
            "text_parts": text_parts,
            "heard": heard if isinstance(heard, str) else None,
            "heard_parts": heard_parts,
            "speaker": self.marks.column("speaker")[number] or "",
            "split": clips.value("split", number),
            "duration": clips.value("duration", number),
            "longest": LONGEST_SECONDS,
            "reasons": self._suspicion.reasons(number),
            "origin": drop and redact_urls(drop["origin"] or ""),
            "twin": self._twin_of(number),
            "reconstructions": [] if drop else list(self.reconstructions),
            "decisions": [{"action": each.action, "at": each.at} for each in decisions],
        }

    def speakers(self, part: str) -> list[tuple[str, int]]:
        """Return each speaker whose name contains `part`, and their clip count, largest first."""
        names = self.marks.column("speaker").drop_nulls().alias("name")
        names = names.filter((names != "") & names.str.contains(part, literal=True))
        return names.value_counts(sort=True).head(_SPEAKERS_OFFERED).rows()

    def may_keep(self, number: int) -> bool:
        """Tell whether a keep would have a clip ship. A build warns of any that does not."""
        drop = self.clips.drop_of(number)
        return drop is None or drop["may_keep"] is not False

    def _state_of(self, number: int) -> dict[str, Any]:
        clips, marks = self.clips, self.marks
        decisions = marks.decisions.get(number, ())
        return {
            "number": number,
            "id": clips.value("id", number),
            "source": clips.value("source", number),
            "is_kept": bool(clips.is_kept[number]),
            "is_decidable": bool(clips.is_decidable[number]),
            "may_keep": self.may_keep(number),
            "verdict": _VERDICTS.get(int(marks.verdicts[number])),
            "is_corrected": any(each.text or each.speaker for each in decisions),
        }

    def _twin_of(self, number: int) -> dict[str, Any] | None:
        """Return the clip that was kept in this one's place, or one that was dropped for this."""
        clips, drop = self.clips, self.clips.drop_of(number)
        twin = None
        if drop and drop["twin"]:
            twin = clips.find(drop["twin_source"], drop["twin"])
        elif not drop:
            is_copy = clips.drops["twin"] == clips.value("id", number)
            copies = is_copy & (clips.drops["twin_source"] == clips.value("source", number))
            twin = next((clips.kept_count + each for each in copies.arg_true()), None)
        has_repeats = any(name.startswith("same_audio") for name in clips.info.get("flagged", ()))
        if twin is None and not drop and has_repeats:
            twin = self.places().with_the_audio_of(number)
        if twin is None:
            return None
        return self._state_of(twin) | {
            "text": self.marks.given_text(twin),
            "split": clips.value("split", twin),
        }
