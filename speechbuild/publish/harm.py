"""What a rebuild must not do unasked: lose a source's rows, or train on held-out audio."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speechbuild.publish.comparison import Comparison, both, pair_up
from speechbuild.publish.previous import PreviousDataset
from speechbuild.publish.recuts import find_recut, find_regrouped
from speechbuild.sources.sample_digests import Digests, key_number, name_number
from speechbuild.steps.twins import find_twins, look_up

Mask = NDArray[np.bool_]

_MOST_LOST_SHARE, _FEWEST_LOST = 0.05, 5
_ROWS_ARE_GONE = (
    "They are no longer listed or readable, or have lost a field such as their text. Is a disk not "
    "mounted, a list cut short, or the output that of another recipe?"
)
_ANOTHER_RECIPE = "This recipe has none of that dataset's sources. Give it an output of its own."
_NEW_CUTS = (
    "Their recording is cut at other places, and a clip in train now has some of their audio. To "
    "keep the old splits, put back the text, the times or the setting that moved the cuts."
)
_UPGRADE = (
    " That dataset is from speechbuild 0.1, which made other ids of absolute paths. If that is the "
    "cause, see `Upgrading` in CHANGELOG.md: `audio_root` with the manifest's folder keeps them."
)


def lost_rows(comparison: Comparison, readable: NDArray[np.void]) -> Iterator[str]:
    """Yield a sentence for each source that has lost too many of its published rows.

    `readable` are the rows that are listed and not faulty, whatever a filter then did with them.
    A row is not lost if its audio ships in new rows of its source, as when cues are joined anew.
    """
    previous, old = comparison.previous, comparison.old
    if not previous.has_digests:
        old = _with_rows(comparison, readable)
    rows = old[np.unique(old["row"], return_index=True)[1]]
    partners = pair_up(
        (both(rows["row"], rows["row_audio"]), both(readable["row"], readable["row_audio"])),
        (rows["row_audio"], readable["row_audio"]),
        (rows["row"], readable["row"]),
    )
    added = comparison.new[~np.isin(comparison.new["row_audio"], rows["row_audio"])]
    kept = list(filter(comparison.is_in_recipe, comparison.old_sources))
    # With no source in common, this is another recipe that happens to have the same output.
    for source in kept or comparison.old_sources:
        is_own = rows["source"] == name_number(source)
        unlisted = rows[is_own & (partners < 0)]
        own_added = added[added["source"] == name_number(source)]
        total, lost = int(is_own.sum()), int((~find_regrouped(unlisted, own_added)).sum())
        if lost >= _FEWEST_LOST and lost > _MOST_LOST_SHARE * total:
            cause = _ROWS_ARE_GONE if kept else _ANOTHER_RECIPE
            yield (
                f"the source {source!r} has lost {lost:,} of its {total:,} published rows, which "
                f"leaves {total - lost:,}. {cause}{_upgrade_step(previous)}"
            )


def moved_into_training(comparison: Comparison, provenance: dict[str, Any]) -> Mask:
    """Return which new samples are in train, though their audio was held out and nowhere else."""
    old, new, partners = comparison.old, comparison.new, comparison.partners
    may_move = np.zeros(len(new), bool)
    if splits_were_edited(comparison.previous, provenance):
        # No edit of the splits explains the reshuffle that follows from a source's new name.
        renamed = np.array(list(map(name_number, comparison.renamed.values())), np.uint64)
        may_move = ~np.isin(new["source"], renamed)
    if may_move.all():
        return ~may_move
    was_held_out = find_twins(new, old[~old["trains"]]) >= 0
    was_held_out[partners[(partners >= 0) & ~old["trains"]]] = True
    is_moved: Mask = new["trains"] & was_held_out & ~may_move
    if is_moved.any():
        is_moved &= find_twins(new, old[old["trains"]]) < 0
        is_moved[partners[(partners >= 0) & old["trains"] & (old["sample"] == 0)]] = False
        is_moved[partners[_in_sources_with_a_new_split(comparison, provenance)]] = False
    may_move |= np.isin(new["source"], _sources_with_a_new_split(comparison.previous, provenance))
    is_moved |= (find_recut(old, new) >= 0) & ~may_move
    return is_moved


def twins_in_training(
    comparison: Comparison, provenance: dict[str, Any], is_new_in_train: Mask | bool = True
) -> Iterator[str]:
    """Yield a sentence if train has clips that were dropped for sounding like held-out clips."""
    previous, old, new = comparison.previous, comparison.old, comparison.new
    if splits_were_edited(previous, provenance):
        return
    lines = [line for line in previous.read_dropped() if "twin" in line]
    keys = np.array([key_number(line["source"], line["id"]) for line in lines], np.uint64)
    twins = np.array([key_number(line["twin_source"], line["twin"]) for line in lines], np.uint64)
    held_out = old["key"][~old["trains"]]
    # A row of a dry run that awaits a result may yet be dropped again.
    training = new["key"][new["trains"] & (new["sample"] != 0) & is_new_in_train]
    (numbers,) = np.nonzero(np.isin(keys, training) & np.isin(twins, held_out))
    if len(numbers):
        first = lines[numbers[0]]
        yield (
            f"{len(numbers):,} of the clips that {first['step']} dropped as copies of held-out "
            f"audio would be in train, such as {first['id']!r}, a copy of {first['twin']!r}. Keep "
            "that step and those held-out clips, or remove the copies too."
        )


def describe_move(comparison: Comparison, is_moved: Mask) -> str:
    """Return the sentence that refuses a move of held-out clips into train."""
    previous, old = comparison.previous, comparison.old
    is_held_out = ~old["trains"]
    is_followed = np.isin(comparison.partners, np.flatnonzero(is_moved))
    is_affected = is_followed | (find_twins(old, comparison.new[is_moved]) >= 0)
    taken_from = find_recut(old, comparison.new)[is_moved]
    is_affected[taken_from[taken_from >= 0]] = True
    advice = how_to_keep_splits(previous, comparison.renamed)
    if (taken_from >= 0).all() and not comparison.renamed:
        advice = _NEW_CUTS
    affected = old[is_held_out & is_affected]
    keys = set(affected["key"].tolist())
    examples = (name for source, name in previous.read_ids() if key_number(source, name) in keys)
    example = next((f", such as {name!r}," for name in examples), "")
    return (
        f"{len(affected):,} of the {is_held_out.sum():,} held-out clips of {previous.folder}"
        f"{example} would be in train. {advice}"
    )


def moves_by_review(provenance: dict[str, Any]) -> Iterator[str]:
    """Yield a sentence if a decision may be what moves clips into train."""
    if "review" in provenance and provenance["splits"]["by"] == "speaker":
        yield (
            f"Splits go by speaker, so a clip also moves if {provenance['review']['file']} gives "
            "it another speaker. In that case undo that decision, or drop the clip."
        )


def how_to_keep_splits(previous: PreviousDataset, renamed: dict[str, str]) -> str:
    """Return advice on keeping the old splits, given the sources that changed their names."""
    if renamed:
        steps = (f"the source that is now {new!r} `name: {old}`" for old, new in renamed.items())
        return (
            "A clip's split follows from its source's name, and a source without one is called "
            f"after its place. To keep the old splits, give {' and '.join(steps)}, and any new "
            "source a name of its own."
        )
    return (
        "A clip's split follows from its source's `name` and its id, or from what `by` names. To "
        "keep the old splits, put those back, as with `audio_root` or an `id` column. Or list the "
        f"held-out clips in a source with `split`. If train has a copy of a clip that was removed, "
        f"remove the copy too.{_upgrade_step(previous)}"
    )


def splits_were_edited(previous: PreviousDataset, provenance: dict[str, Any]) -> bool:
    return bool({"leaks": "drop"} | previous.provenance.get("splits", {}) != provenance["splits"])


def remembered_in_training(previous: PreviousDataset, new: Digests) -> Mask:
    """Return which new samples are in train, and among those that a description remembers."""
    remembered = [int(digest, 16) for digest in previous.description.get("held_out", ())]
    is_found: Mask = new["trains"] & np.isin(new["row_audio"], np.array(remembered, np.uint64))
    return is_found


def _sources_with_a_new_split(
    previous: PreviousDataset, provenance: dict[str, Any]
) -> NDArray[np.uint64]:
    """Return the sources whose own `split` was edited."""
    before = {each["name"]: each.get("split") for each in previous.provenance["sources"]}
    edited = [
        name_number(each["name"])
        for each in provenance["sources"]
        if each["split"] != before.get(each["name"], each["split"])
    ]
    return np.array(edited, np.uint64)


def _in_sources_with_a_new_split(comparison: Comparison, provenance: dict[str, Any]) -> Mask:
    """Return which old samples have kept their source, whose own `split` was edited."""
    old, partners = comparison.old, comparison.partners
    edited = _sources_with_a_new_split(comparison.previous, provenance)
    has_stayed = (partners >= 0) & (comparison.new["source"][partners] == old["source"])
    is_edited: Mask = has_stayed & np.isin(old["source"], edited)
    return is_edited


def _with_rows(comparison: Comparison, readable: NDArray[np.void]) -> Digests:
    """Work out the row of each piece from its id, for a dataset that does not record it."""
    old, new = comparison.old.copy(), comparison.new
    twins = look_up(old["key"], new["key"])
    old["row"][twins >= 0] = new["row"][twins[twins >= 0]]
    is_unlisted = look_up(old["row"], readable["row"]) < 0
    if is_unlisted.any():
        listed = set(readable["row"].tolist())
        for number, (source, name) in enumerate(comparison.previous.read_ids()):
            if is_unlisted[number]:
                ends = (at for at in range(len(name) - 1, 0, -1) if not name[at].isalnum())
                parents = (key_number(source, name[:end]) for end in ends)
                old["row"][number] = next(filter(listed.__contains__, parents), old["key"][number])
    return old


def _upgrade_step(previous: PreviousDataset) -> str:
    return "" if previous.has_digests else _UPGRADE
