"""What layout learns from one pass over the finished rows, beside their sizes."""

from collections import Counter, defaultdict
from typing import Any

from speechbuild.cache import files
from speechbuild.cache.records import Blob, Refusal
from speechbuild.digests import number_of
from speechbuild.engine.drops import (
    DroppedLine,
    by_origin,
    examples,
    refuse_faulty_sources,
    refuse_missing_field,
)
from speechbuild.engine.rows import HELD_OUT_COPY, Dropped, Ledger, Row
from speechbuild.engine.run import Run
from speechbuild.engine.samples import shipped_blobs, shipped_dtype
from speechbuild.errors import BuildError

_NO_AUDIO = Refusal("missing_field", "no step gave it audio", False)


class Census:
    def __init__(self, run: Run) -> None:
        self._run = run
        self.dropped = files.load(run.folder / "rejected", list[DroppedLine])
        self.steps = {step.plugin.label: {"computed": 0, "reused": 0} for step in run.job.steps}
        #: The audio that is left after each step.
        self.microseconds = [0] * len(self.steps)
        self.seconds = [0.0] * len(self.steps)
        #: For each step, the ids that it names and that reached it.
        self.met: list[list[str]] = [[] for _ in self.steps]
        #: The keys of the rows that a step found faulty.
        self.unreadable: list[int] = []
        sound = ("duplicate_id", HELD_OUT_COPY)
        self._faulty_lines = [line for line in self.dropped if line.reason not in sound]
        self._faulty = Counter(run.setup.faulty)
        self._kept: Counter[str] = Counter()
        self._types: dict[str, set[str]] = defaultdict(set)
        self._blobs: dict[str, tuple[Blob, str]] = {}
        self._uneven: set[str] = set()
        self._sample_rates: dict[str, set[int]] = defaultdict(set)

    def add(self, ledger: Ledger, partition: int) -> None:
        for counts, tally in zip(self.steps.values(), ledger.tallies, strict=True):
            computed = tally.computed if tally.run == self._run.token else 0
            counts["computed"] += computed
            counts["reused"] += tally.seen - computed
        for position, tally in enumerate(ledger.tallies):
            self.microseconds[position] += tally.microseconds
            self.met[position] += tally.met
            self.seconds[position] += tally.seconds * (tally.run == self._run.token)
        dropped = list(ledger.dropped)
        for row in ledger.rows:
            if "audio" in row.blobs:
                self._add_row(row)
            else:
                dropped.append(Dropped(row.id, row.source, row.root, "shards", _NO_AUDIO))
        if dropped:
            self._add_dropped(dropped, self._run.whereabouts(partition).origins)

    def close(self) -> None:
        """Refuse a dataset that has lost too much, and put the drops in a stable order."""
        for lines in (self.dropped, self._faulty_lines):
            lines.sort(key=by_origin)
        run = self._run
        refuse_faulty_sources(
            run.setup.totals, self._faulty, run.job.max_faulty, self._faulty_lines
        )
        if not self._kept:
            raise BuildError(f"every utterance was dropped.\n{examples(self.dropped)}")
        for source in run.setup.totals:
            if not self._kept[source]:
                refuse_missing_field(source, self.dropped, [*self.steps, "shards", "splits"])

    def columns(self) -> dict[str, str]:
        """The type of each scalar field: one that holds all its values."""
        return {name: _common_type(types) for name, types in sorted(self._types.items())}

    def fields(self) -> dict[str, dict[str, Any]]:
        """The description of each audio and array field."""
        fields = {}
        for name, (blob, _) in sorted(self._blobs.items()):
            if rates := self._sample_rates.get(name):
                rate = min(rates) if len(rates) == 1 else None
                fields[name] = {"dtype": blob.dtype, "time_axis": 0, "rate": rate, "pad": 0}
            else:
                array = self._run.job.arrays[name]
                fields[name] = {
                    "dtype": shipped_dtype(blob, self._run.job),
                    **{key: array[key] for key in ("time_axis", "rate", "pad")},
                    **{key: array[key] for key in ("hop_length", "vocabulary") if array[key]},
                }
        return fields

    def _add_row(self, row: Row) -> None:
        self._kept[row.source] += 1
        for name, value in row.scalars.items():
            self._types[name].add(_type_of(value))
        for name, blob in shipped_blobs(row, self._run.job).items():
            first, first_id = self._blobs.setdefault(name, (blob, row.id))
            if blob.dtype != first.dtype:
                raise BuildError(
                    f"the field {name!r} is {first.dtype} for {first_id!r} but {blob.dtype} for "
                    f"{row.id!r}. Its step should always return one dtype."
                )
            if blob.shape != first.shape:
                self._compare_shapes(name, first.shape, blob.shape)
            if blob.sample_rate:
                self._sample_rates[name].add(blob.sample_rate)

    def _compare_shapes(self, name: str, first: tuple[int, ...], other: tuple[int, ...]) -> None:
        """Frames at a steady rate should have one width."""
        array = self._run.job.arrays.get(name)
        if name in self._uneven or not array or not (array["rate"] or array["hop_length"]):
            return
        axis = (array["time_axis"] or 0) % max(len(first), 1)
        if (*first[:axis], *first[axis + 1 :]) != (*other[:axis], *other[axis + 1 :]):
            self._uneven.add(name)
            self._run.warn(
                f"the frames of {name!r} differ in shape: it is both {first} and {other}"
            )

    def _add_dropped(self, dropped: list[Dropped], origins: dict[str, str]) -> None:
        for each in dropped:
            reason, detail = each.refusal.reason, each.refusal.detail
            line = DroppedLine(each.id, each.source, origins[each.root], each.step, reason, detail)
            self.dropped.append(line)
            if each.refusal.faulty:
                self._faulty_lines.append(line)
        # The pieces of one row count once.
        roots = {each.root: each.source for each in dropped if each.refusal.faulty}
        self._faulty.update(roots.values())
        self.unreadable += map(number_of, roots)


def _type_of(value: Any) -> str:
    if type(value) is int and not -(2**63) <= value < 2**63:
        return "json"
    names = {type(None): "null", bool: "bool", int: "int64", float: "float64", str: "string"}
    return names.get(type(value), "json")


def _common_type(types: set[str]) -> str:
    present = types - {"null"} or {"string"}
    if present == {"int64", "float64"}:
        return "float64"
    return min(present) if len(present) == 1 else "json"
