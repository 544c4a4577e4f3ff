"""Where in a recipe's chain the decisions of a review take effect."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any

from msgspec import Struct

from speechbuild.api.step import Array, Step, written_names
from speechbuild.decisions.speakers import SpeakerNames
from speechbuild.job.fingerprints import settings_of
from speechbuild.recipe.model import Recipe, StepEntry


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
    #: Whether a later step cuts, or else gives a text, before any step uses the text.
    cut_follows: bool
    text_follows: bool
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
    for entry, later in zip(recipe.steps[last_speaker:], steps[last_speaker:], strict=True):
        _refuse_old_names(entry, later, names.renames)
    splits = None
    if recipe.splits.by == "speaker":
        sources = [source.label for source in recipe.sources if source.split is None]
        splits = SpeakerSplits(recipe.splits.shares, sources, names.origins)
    points, text_is_used = [], False
    for number, step in enumerate([None, *steps]):
        text_is_used = text_is_used or bool(step and _makes_an_array_of_text(step))
        before_use = takewhile(lambda each: not _uses_text(each), steps[number:])
        givers = list(filter(_gives_text, before_use))
        point = ReviewPoint(
            cuts_are_final=number >= last_cut,
            gives_text=bool(step and _gives_text(step)),
            cut_follows=any("recording" in each.writes for each in givers),
            text_follows=bool(givers) and "recording" not in givers[0].writes,
            text_is_used=text_is_used,
            speakers_are_final=number >= last_speaker,
            renames=names.renames if number == last_speaker else {},
            splits=splits if number >= last_speaker else None,
            is_filter=bool(step and not step.writes),
        )
        points.append(point)
    return points


def _refuse_old_names(entry: StepEntry, step: Step, renames: dict[str, str]) -> None:
    """Raise RecipeError if a step chooses speakers by a name that no clip has any longer."""
    listed = set(_speakers_in([settings_of(step), settings_of(entry.only)])) if renames else set()
    for old in sorted(listed.intersection(renames).difference(renames.values())):
        raise entry.error(
            f"it names the speaker {old!r}, who is {renames[old]!r} since a review. "
            "Use that name here."
        )


def _speakers_in(settings: Any, is_under_speaker: bool = False) -> Iterator[str]:
    """Yield the values that stand under a key `speaker`, as in `where` and `only`."""
    if isinstance(settings, dict):
        for key, value in settings.items():
            yield from _speakers_in(value, is_under_speaker or key == "speaker")
    elif isinstance(settings, list):
        for value in settings:
            yield from _speakers_in(value, is_under_speaker)
    elif is_under_speaker:
        yield str(settings)


def _last_writer(steps: Sequence[Step], field: str) -> int:
    """Return the number of the point after the last step that writes a field, or else 0."""
    writers = (number for number, step in enumerate(steps, 1) if field in written_names(step))
    return max(writers, default=0)


def _gives_text(step: Step) -> bool:
    written = written_names(step)
    return "recording" in written or ("text" in written and "text" not in step.reads)


def _uses_text(step: Step) -> bool:
    return "text" in (*step.reads, *step.expected_reads) and bool(step.writes)


def _makes_an_array_of_text(step: Step) -> bool:
    arrays = [each for each in step.writes if isinstance(each, Array)]
    return "text" in step.reads and any(not each.name.startswith("_") for each in arrays)
