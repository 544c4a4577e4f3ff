"""The lines of dropped.jsonl and flagged.jsonl, and the limit on how many a source may lose."""

from collections import Counter

from msgspec import Struct

from speechbuild.errors import BuildError


class DroppedLine(Struct, frozen=True, gc=False):
    id: str | None
    source: str
    origin: str
    step: str
    reason: str
    detail: str


class FlaggedLine(Struct, frozen=True, gc=False):
    id: str
    source: str
    origin: str
    split: str
    reason: str
    detail: str


def by_origin(line: DroppedLine | FlaggedLine) -> tuple[str, int, str, str]:
    file, _, number = line.origin.rpartition(":")
    if not number.isdecimal():
        file, number = line.origin, "0"
    return file, int(number), line.source, line.id or ""


def refuse_faulty_sources(
    totals: dict[str, int], faulty: Counter[str], limit: float, lines: list[DroppedLine]
) -> None:
    """An unmounted disk must not replace a good dataset with a small one."""
    for source, count in faulty.items():
        if count > limit * totals[source]:
            own = [line for line in lines if line.source == source]
            raise BuildError(
                f"{count} of the {totals[source]} rows of the source {source!r} are unreadable, "
                f"which is more than max_faulty ({limit:g}) allows.\n{examples(own)}"
            )


def refuse_missing_field(source: str, lines: list[DroppedLine], steps: list[str]) -> None:
    """Refuse a source that keeps no row, if the last of them were lost for lack of a field."""
    own = [line for line in lines if line.source == source and line.step in steps]
    last_step = max((line.step for line in own), key=steps.index, default=None)
    last = [line for line in own if line.step == last_step]
    if last and all(line.reason == "missing_field" for line in last):
        raise BuildError(
            f"no row of the source {source!r} has what {last_step} needs, so none is left. Give "
            f"it that field, as with `set`, or limit the step with `only`.\n{examples(last)}"
        )


def examples(lines: list[DroppedLine]) -> str:
    shown = [f"  {line.origin}: {line.reason}: {line.detail}" for line in lines[:5]]
    return "\n".join(shown + [f"  and {len(lines) - 5} more"] * (len(lines) > 5))
