"""Applies the decisions of a review to one row, at one point of the chain."""

from difflib import SequenceMatcher
from typing import Any

from msgspec.structs import replace

from speechbuild.dataset.format import is_training_split
from speechbuild.decisions.rulings import COUNTS_AT, ClipDecision, Fit, Ruling, fit_of, stretch
from speechbuild.digests import hash_point
from speechbuild.drops import IGNORED, REVIEWED, STALE_CORRECTION, DropRecord
from speechbuild.errors import BuildError
from speechbuild.job.review import ReviewPoint
from speechbuild.sources.rows import Row
from speechbuild.sources.splits import drop_if_withheld, split_of_group

#: The forms of a transcript, each of which a correction replaces.
TEXTS = ("text", "normalized_text", "raw_text")

_DROPS = {
    "drop": DropRecord(REVIEWED, "it was dropped in a review"),
    "stale": DropRecord(
        STALE_CORRECTION, "it has part of a clip whose text was corrected before the cuts moved"
    ),
}


def reviewed(row: Row, point: ReviewPoint) -> Row:
    """Return a row with all that the decisions can do to it at this point."""
    old_name = row.scalars.get("speaker")
    if point.renames and old_name in point.renames:
        ruling = row.ruling or Ruling(row.id)
        ruling = replace(ruling, applied=(*ruling.applied, rename_number(old_name)))
        row = _with_speaker(replace(row, ruling=ruling), point.renames[old_name], point)
    elif point.renames and point.splits and old_name in point.splits.origins:
        row = _with_speaker(row, old_name, point)
    if row.ruling is None:
        return row

    ruling = row.ruling
    if ruling.clip != row.id:
        # A piece with a text of its own does not inherit the correction of the whole.
        ruling = replace(ruling, clip=row.id, text=None if point.gives_text else ruling.text)
    if point.gives_text and ruling.text:
        row = _with_text(row, ruling.text)
    if ruling.pending:
        row, ruling = _apply_pending(row, ruling, point)
    if point.speakers_are_final and ruling.speaker:
        row = _with_speaker(row, ruling.speaker, point)
    return replace(row, ruling=ruling)


def rename_number(speaker: str) -> int:
    """Return the number that shows, among a row's applied decisions, that it had this speaker."""
    return hash_point("rename", speaker)


def may_overrule(point: ReviewPoint, drop: DropRecord) -> bool:
    """Tell whether a keep can bring back a clip that a step dropped.

    It cannot if the clip is on a list to ignore, or if two splits would then share audio or text.
    """
    is_leak = drop.reason.startswith("held_out") or drop.twin_is_in_another_split
    return point.is_filter and not (is_leak or drop.faulty or drop.reason == IGNORED)


def overruling(row: Row, point: ReviewPoint, drop: DropRecord | None) -> Row | None:
    """Return the row that goes on in spite of a step's drop, or None if the drop stands."""
    if drop and row.ruling and row.ruling.verdict == "keep" and may_overrule(point, drop):
        return replace(row, ruling=replace(row.ruling, has_overruled=True))
    return None


def drop_by_review(row: Row, *, drops_leaks: bool) -> DropRecord | None:
    """Return the drop for a row that has been through every step, if a decision leaves it out.

    It comes this late so that a dropped clip's copies stay dropped, and no other clip changes.
    """
    if row.ruling is None:
        return None
    drop = _DROPS.get(row.ruling.verdict or "")
    if drop is None and drops_leaks:
        return drop_if_withheld(row.split, row.held_out_in)
    return drop


def _apply_pending(row: Row, ruling: Ruling, point: ReviewPoint) -> tuple[Row, Ruling]:
    clip, pending = stretch(row.span.offset, row.span.duration), []
    for decision in ruling.pending:
        if decision.span is None:
            fit = Fit.SAME if decision.id == row.id else None
            is_awaited = fit is None and decision.id.startswith(row.id)
        elif decision.span[0] >= clip[1] or decision.span[1] <= clip[0]:
            continue
        else:
            fit = Fit.SAME if decision.id == row.id and not row.span.duration else None
            fit = fit or fit_of(clip, decision.span)
            is_awaited = not point.cuts_are_final and (fit != Fit.SAME or decision.id != row.id)
        if is_awaited:
            pending.append(decision)
        elif fit in COUNTS_AT[decision.action]:
            ruling = _ruled(row, ruling, decision, fit == Fit.SAME, point)
            if ruling.text and decision.action == "set_text":
                row = _with_text(row, ruling.text)
    return row, replace(ruling, pending=tuple(pending))


def _ruled(
    row: Row, ruling: Ruling, decision: ClipDecision, is_same: bool, point: ReviewPoint
) -> Ruling:
    """Return a ruling with one more decision in it."""
    ruling = replace(ruling, applied=(*ruling.applied, decision.number))
    if decision.action == "keep" and ruling.verdict == "stale" and not is_same:
        # That keep was for the corrected text, which this clip does not have.
        return ruling
    if decision.action == "keep" or decision.action == "drop":
        return replace(ruling, verdict=decision.action)
    if decision.action == "set_speaker":
        return replace(ruling, speaker=decision.value)
    if point.text_is_used:
        raise BuildError(
            f"the text of {row.id!r} is corrected in a review, and that clip is made only after "
            "its text is tokenized. Move the step that makes it above `text`."
        )
    if is_same:
        verdict = None if ruling.verdict == "stale" else ruling.verdict
        return replace(ruling, text=decision.value, verdict=verdict)
    now = row.scalars.get("normalized_text") or row.scalars.get("text") or ""
    if decision.was and now.count(decision.was) == 1:
        return replace(ruling, text=now.replace(decision.was, decision.value or ""))
    return replace(ruling, verdict="drop" if ruling.verdict == "drop" else "stale")


def _with_text(row: Row, text: str) -> Row:
    fields: dict[str, Any] = {name: text for name in TEXTS if row.scalars.get(name)}
    if "words" in row.timed and row.scalars.get("words") and row.scalars.get("text") != text:
        fields["words"] = _relabelled(row.scalars["words"], text.split())
    return replace(row, scalars=row.scalars | fields | {"text": text})


def _relabelled(words: list[Any], labels: list[str]) -> list[Any]:
    """Return the times of the corrected words, or none if a word has no old word's place."""
    matcher = SequenceMatcher(None, [str(word[0]) for word in words], labels, autojunk=False)
    relabelled = []
    for kind, first, stop, new_first, new_stop in matcher.get_opcodes():
        if kind == "delete":
            continue
        if stop - first != new_stop - new_first:
            return []
        pairs = zip(labels[new_first:new_stop], words[first:stop], strict=True)
        relabelled += [[label, start, end] for label, (_, start, end) in pairs]
    return relabelled


def _with_speaker(row: Row, speaker: str, point: ReviewPoint) -> Row:
    row = replace(row, scalars=row.scalars | {"speaker": speaker})
    if point.splits is None or row.source not in point.splits.sources:
        return row
    names = point.splits.origins.get(speaker, [speaker])
    splits = [split_of_group(point.splits.shares, name) for name in names]
    # Speakers that were merged are held out if one of them was.
    return replace(row, split=min(splits, key=is_training_split))
