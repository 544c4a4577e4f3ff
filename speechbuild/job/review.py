"""Where in a recipe's chain the decisions of a review take effect."""

from collections.abc import Sequence

from msgspec import Struct

from speechbuild.api.step import Array, Step, written_names
from speechbuild.decisions.speakers import SpeakerNames
from speechbuild.recipe.model import Recipe


class SpeakerSplits(Struct, frozen=True):
    """How to give a clip the split of its new speaker."""

    shares: dict[str, float]
    #: The sources that have no `split` of their own.
    sources: list[str]
    #: For a speaker that was renamed or merged: the names that decide its split.
    origins: dict[str, list[str]]


class ReviewPoint(Struct, frozen=True):
    """What decisions can do before the first step, or after one step."""

    #: Whether no later step cuts recordings.
    cuts_are_final: bool
    #: Whether the step cuts, or gives a text that need not come from the text before.
    gives_text: bool
    #: Whether a step so far has made an array of the text.
    text_is_used: bool
    #: Whether no later step cuts or gives speakers.
    speakers_are_final: bool
    #: Filled in at the first point at which speakers are final.
    renames: dict[str, str]
    #: Set from that point on, if splits go by speaker.
    splits: SpeakerSplits | None
    #: Whether the step writes nothing, so that a clip which it drops could go on.
    is_filter: bool


def review_points(recipe: Recipe, steps: Sequence[Step], names: SpeakerNames) -> list[ReviewPoint]:
    """Return the point before the first step, and then the point after each step."""
    last_cut = _last_writer(steps, "recording")
    # A corrected speaker must not reach `find_speakers`, which would name other clips after it.
    last_speaker = max(last_cut, _last_writer(steps, "speaker"))
    splits = None
    if recipe.splits.by == "speaker":
        sources = [source.label for source in recipe.sources if source.split is None]
        splits = SpeakerSplits(recipe.splits.shares, sources, names.origins)
    points, text_is_used = [], False
    for number, step in enumerate([None, *steps]):
        text_is_used = text_is_used or bool(step and _makes_an_array_of_text(step))
        point = ReviewPoint(
            cuts_are_final=number >= last_cut,
            gives_text=bool(step and _gives_text(step)),
            text_is_used=text_is_used,
            speakers_are_final=number >= last_speaker,
            renames=names.renames if number == last_speaker else {},
            splits=splits if number >= last_speaker else None,
            is_filter=bool(step and not step.writes),
        )
        points.append(point)
    return points


def _last_writer(steps: Sequence[Step], field: str) -> int:
    """Return the number of the point after the last step that writes a field, or else 0."""
    writers = (number for number, step in enumerate(steps, 1) if field in written_names(step))
    return max(writers, default=0)


def _gives_text(step: Step) -> bool:
    written = written_names(step)
    return "recording" in written or ("text" in written and "text" not in step.reads)


def _makes_an_array_of_text(step: Step) -> bool:
    arrays = [each for each in step.writes if isinstance(each, Array)]
    return "text" in step.reads and any(not each.name.startswith("_") for each in arrays)
