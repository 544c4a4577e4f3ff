"""The record of a dropped utterance, and the limits on how much a build may drop."""

from collections import Counter
from typing import Any

from msgspec import Struct

from speechbuild.errors import BuildError

HELD_OUT_COPY = "held_out_copy"
#: The reason for a clip that the user has named.
IGNORED = "ignored"
#: The reasons for a clip that was dropped in a review, and for one that outdates a correction.
REVIEWED, STALE_CORRECTION = "reviewed", "stale_correction"
#: The reasons for which a row is dropped when a value that a step needs is absent or blank.
INCOMPLETE = ("missing_field", "empty_text")
_EXAMPLES_SHOWN = 5


class DropRecord(Struct, frozen=True, omit_defaults=True, gc=False):
    """Why an utterance is left out. Each stage fills in what it knows.

    The cache holds only the first three fields, since equal utterances share a result.
    """

    reason: str
    detail: str
    #: Whether the data is unreadable, which `max_faulty` limits.
    faulty: bool = False
    #: The label of the step that dropped it, or "source", "splits", "review" or "shards".
    step: str = ""
    id: str | None = None
    source: str = ""
    #: The key of the source's row that it comes from.
    root_key: str = ""
    #: The file and line of that row.
    origin: str = ""
    #: The source and the id of the utterance that was kept in its place.
    twin: tuple[str, str] | None = None
    twin_is_in_another_split: bool = False
    #: If it had been scored: its scores, and its length in seconds.
    scores: dict[str, float] | None = None
    duration: float | None = None

    def as_line(self) -> dict[str, Any]:
        """Return the object that dropped.jsonl holds."""
        names = ("id", "source", "origin", "step", "reason", "detail")
        line = {name: getattr(self, name) for name in names}
        if self.twin:
            line["twin_source"], line["twin"] = self.twin
        if self.scores:
            line["duration"], line["scores"] = self.duration, self.scores
        return line


def origin_order(origin: str) -> tuple[str, int]:
    """Return a key that sorts origins by file, and then by line."""
    file, _, line = origin.rpartition(":")
    if not line.isdecimal():
        return origin, 0
    return file, int(line)


def drop_order(drop: DropRecord) -> tuple[str, int, str, str]:
    return *origin_order(drop.origin), drop.source, drop.id or ""


def refuse_faulty_sources(
    totals: dict[str, int], faulty: Counter[str], limit: float, drops: list[DropRecord]
) -> None:
    """Raise BuildError if more than the share `limit` of a source's rows are unreadable."""
    for source, count in faulty.items():
        if count > limit * totals[source]:
            own = [drop for drop in drops if drop.source == source and drop.faulty]
            raise BuildError(
                f"{count} of the {totals[source]} rows of the source {source!r} are unreadable, "
                f"which is more than max_faulty ({limit:g}) allows.\n{_examples(own)}"
            )


def refuse_missing_field(source: str, drops: list[DropRecord], steps: list[str]) -> None:
    """Raise BuildError if the last rows of a source that keeps none were lost for a field."""
    own = [drop for drop in drops if drop.source == source and drop.step in steps]
    last_step = max((drop.step for drop in own), key=steps.index, default=None)
    last = [drop for drop in own if drop.step == last_step]
    if last and all(drop.reason == "missing_field" for drop in last):
        raise BuildError(
            f"no row of the source {source!r} has what {last_step} needs, so none is left. Give "
            f"it that field, as with `set`, or limit the step with `only`.\n{_examples(last)}"
        )


def all_dropped_error(drops: list[DropRecord]) -> BuildError:
    return BuildError(f"every utterance was dropped.\n{_examples(drops)}")


def _examples(drops: list[DropRecord]) -> str:
    lines = [f"  {drop.origin}: {drop.reason}: {drop.detail}" for drop in drops[:_EXAMPLES_SHOWN]]
    if len(drops) > _EXAMPLES_SHOWN:
        lines.append(f"  and {len(drops) - _EXAMPLES_SHOWN} more")
    return "\n".join(lines)
