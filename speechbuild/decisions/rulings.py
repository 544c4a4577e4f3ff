"""The decisions that travel with a row, and how each fits a clip once the cuts have moved."""

import math
from enum import Enum
from typing import Literal

from msgspec import Struct

from speechbuild.decisions.file import Action

Stretch = tuple[float, float]
Verdict = Literal["keep", "drop", "stale"]

# An end that moves by less than this stays within a pause, so the clip has the same words.
SAME_SECONDS = 0.25
# Neighbours share this many seconds of a pause when a margin changes.
_SHARED_PAUSE = 0.5


class Fit(Enum):
    """How a clip lies to the stretch that a decision is about."""

    SAME = "same"
    WITHIN = "within"
    MOSTLY = "mostly within"
    PARTLY = "partly within"


#: The fits at which each action counts. A keep covers only audio that was heard.
COUNTS_AT = {
    "keep": (Fit.SAME, Fit.WITHIN),
    "drop": tuple(Fit),
    "set_text": tuple(Fit),
    "set_speaker": (Fit.SAME, Fit.WITHIN, Fit.MOSTLY),
}


class ClipDecision(Struct, frozen=True, array_like=True, gc=False):
    """A decision as a row holds it. It has no line number, so an undo changes no other row."""

    #: By this the build tells whether the decision was applied.
    digest: int
    action: Action
    id: str
    span: Stretch | None
    #: Whether its clip had been through a step that cuts, if only to be left whole.
    is_cut: bool
    #: The new text or speaker.
    value: str | None
    was: str | None


class Ruling(Struct, frozen=True, array_like=True, gc=False):
    """What the decisions have made of a row so far."""

    #: The row's id when this was last brought up to date.
    clip: str
    #: The decisions that may be about pieces which are yet to be made, in their order.
    pending: tuple[ClipDecision, ...] = ()
    #: The digests of the others.
    applied: tuple[int, ...] = ()
    #: `stale` is for a clip with a part of a text that was corrected for other cuts.
    verdict: Verdict | None = None
    #: Once its text is corrected: each form of that text, as the last step left it.
    texts: dict[str, str] | None = None
    speaker: str | None = None
    #: Whether a step would have dropped it.
    has_overruled: bool = False


class Expectation(Struct, frozen=True, array_like=True, gc=False):
    """A line of the file that some clip should show to have been applied."""

    line: int
    #: What `Ruling.applied` then has.
    digest: int
    #: The clip's id, or the speaker's name.
    name: str
    #: Whether the row with that id has other audio than was heard.
    has_new_audio: bool = False


def fit_of(clip: Stretch, decided: Stretch) -> Fit | None:
    """Return how a clip lies to a stretch, or None if they share no more than a pause."""
    (start, end), (first, last) = clip, decided
    shared = min(end, last) - max(start, first)
    if shared <= min(_SHARED_PAUSE, (end - start) / 2, (last - first) / 2):
        return None
    if abs(start - first) <= SAME_SECONDS and abs(end - last) <= SAME_SECONDS:
        return Fit.SAME
    if start >= first - SAME_SECONDS and end <= last + SAME_SECONDS:
        return Fit.WITHIN
    if shared > (end - start) / 2:
        return Fit.MOSTLY
    return Fit.PARTLY


def stretch(offset: float, duration: float | None) -> Stretch:
    """Return the start and the end of a span, which has no end if it runs to that of its file."""
    return offset, offset + (duration or math.inf)
