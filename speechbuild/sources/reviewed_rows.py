"""Applies the decisions of a review to one row, at one point of the chain."""

from msgspec.structs import replace

from speechbuild.dataset.format import is_training_split
from speechbuild.decisions.rulings import COUNTS_AT, ClipDecision, Fit, Ruling, fit_of, stretch
from speechbuild.digests import hash_point
from speechbuild.drops import IGNORED, REVIEWED, STALE_CORRECTION, DropRecord
from speechbuild.errors import BuildError
from speechbuild.job.review import ReviewPoint
from speechbuild.sources.corrections import texts_of, with_part_replaced, with_texts
from speechbuild.sources.rows import Row
from speechbuild.sources.splits import drop_if_withheld, split_of_group

_KINDS = {"keep": "verdict", "drop": "verdict", "set_text": "text", "set_speaker": "speaker"}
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
        ruling = replace(ruling, applied=(*ruling.applied, rename_digest(old_name)))
        row = _with_speaker(replace(row, ruling=ruling), point.renames[old_name], point)
    elif point.renames and point.splits and old_name in point.splits.origins:
        row = _with_speaker(row, old_name, point)
    if row.ruling is None:
        return row

    ruling = row.ruling
    if ruling.texts and point.gives_text:
        # A piece with a text of its own does not inherit the correction of the whole.
        if ruling.clip == row.id:
            row = with_texts(row, ruling.texts)
        else:
            ruling = replace(ruling, texts=None)
    if ruling.pending:
        row, ruling = _apply_pending(row, ruling, point)
    ruling = replace(ruling, clip=row.id, texts=ruling.texts and texts_of(row))
    if point.speakers_are_final and ruling.speaker:
        row = _with_speaker(row, ruling.speaker, point)
    return replace(row, ruling=ruling)


def rename_digest(speaker: str) -> int:
    """Return the digest that shows, among a row's applied decisions, that it had this speaker."""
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
    """Apply the decisions that are due, and keep those that a later point may have to apply."""
    start, end = stretch(row.span.offset, row.span.duration)
    near = [
        each
        for each in ruling.pending
        if not each.span or (start < each.span[1] and each.span[0] < end)
    ]
    awaits_text = point.text_follows and not _has_the_text_to_correct(row, near)
    waiting: list[ClipDecision] = []
    for decision in near:
        fit = _fit(row, decision)
        is_early = awaits_text or (decision.is_cut and point.cut_follows)
        if _may_be_for_a_piece(row, decision, fit, point):
            waiting.append(decision)
        elif fit not in COUNTS_AT[decision.action]:
            continue
        elif decision.action == "set_text" and is_early:
            waiting.append(decision)
        else:
            row, ruling = _apply(row, ruling, decision, fit == Fit.SAME, point)
            # A decision on the whole outranks the earlier ones on its parts.
            outranked = [each for each in waiting if _KINDS[each.action] == _KINDS[decision.action]]
            waiting = [each for each in waiting if each not in outranked]
            applied = [each.digest for each in (*outranked, decision)]
            ruling = replace(ruling, applied=(*ruling.applied, *applied))
    return row, replace(ruling, pending=tuple(waiting))


def _fit(row: Row, decision: ClipDecision) -> Fit | None:
    # The end of a row without a duration is not known before it is decoded.
    if decision.span is None or (decision.id == row.id and not row.span.duration):
        return Fit.SAME if decision.id == row.id else None
    return fit_of(stretch(row.span.offset, row.span.duration), decision.span)


def _may_be_for_a_piece(
    row: Row, decision: ClipDecision, fit: Fit | None, point: ReviewPoint
) -> bool:
    if decision.span is None:
        return fit is None and decision.id.startswith(row.id)
    is_the_row = fit == Fit.SAME and (decision.id == row.id or not decision.is_cut)
    return not (point.cuts_are_final or is_the_row)


def _has_the_text_to_correct(row: Row, decisions: list[ClipDecision]) -> bool:
    """Tell whether a correction is of the text that a row has now, or is its first text.

    Any other waits for the step that gives the text, so that `transcribe` still finds the language.
    """
    texts = [None, *texts_of(row).values()]
    return any(each.action == "set_text" and each.was in texts for each in decisions)


def _apply(
    row: Row, ruling: Ruling, decision: ClipDecision, is_same: bool, point: ReviewPoint
) -> tuple[Row, Ruling]:
    if decision.action == "keep" and ruling.verdict == "stale" and not is_same:
        # That keep was for the corrected text, which this clip does not have.
        return row, ruling
    if decision.action == "keep" or decision.action == "drop":
        return row, replace(ruling, verdict=decision.action)
    if decision.action == "set_speaker":
        return row, replace(ruling, speaker=decision.value)
    if point.text_is_used:
        raise BuildError(
            f"the text of {row.id!r} is corrected in a review, and that clip is made only after "
            "its text is tokenized. Move the step that makes it above `text`."
        )
    text = decision.value
    if is_same and ruling.verdict == "stale":
        ruling = replace(ruling, verdict=None)
    elif not is_same:
        if decision.digest in ruling.applied:
            return row, ruling
        text = with_part_replaced(row, decision.was, decision.value or "")
        if text in texts_of(row).values():
            return row, ruling
    if text is None:
        return row, replace(ruling, verdict="drop" if ruling.verdict == "drop" else "stale")
    return with_texts(row, {"text": text}), replace(ruling, texts={"text": text})


def _with_speaker(row: Row, speaker: str, point: ReviewPoint) -> Row:
    row = replace(row, scalars=row.scalars | {"speaker": speaker})
    if point.splits is None or row.source not in point.splits.sources:
        return row
    names = point.splits.origins.get(speaker, [speaker])
    splits = [split_of_group(point.splits.shares, name) for name in names]
    # Speakers that were merged are held out if one of them was.
    return replace(row, split=min(splits, key=is_training_split))
