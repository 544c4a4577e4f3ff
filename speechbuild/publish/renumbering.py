"""Keeps the numbers that the replaced dataset gave its tokens, speakers, labels and sources."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from speechbuild.dataset import format
from speechbuild.dataset.numbers import is_numbering
from speechbuild.decisions.speakers import after_renames
from speechbuild.job.run import Run
from speechbuild.publish.previous import PreviousDataset
from speechbuild.shards.review_files import read_contents
from speechbuild.steps.inherited import hand_on, load_inherited
from speechbuild.steps.statistics import statistics_at
from speechbuild.steps.summaries import wrap_errors

Statistics = dict[str, Any]


@dataclass
class Numbered:
    statistics: Statistics
    #: The numberings that moved: because the recipe or the call asked for it, or unasked.
    asked: list[str] = field(default_factory=list)
    unasked: list[str] = field(default_factory=list)


def keep_numbers(
    run: Run, fresh: Statistics, previous: PreviousDataset, renamed: dict[str, str]
) -> Numbered:
    """Continue the numberings of the dataset being replaced. `renamed` follows its sources."""
    old = {
        name: _with_new_names(value, renamed)
        for name, value in previous.description["statistics"].items()
        if is_numbering(value)
    }
    if run.setup.renumber:
        return Numbered(fresh, asked=[move for _, move in _moves(old, fresh)])
    inherited = load_inherited(run.paths.inherited)
    for name, numbering in old.items():
        if numbering.get("field") == "speaker" and name not in inherited:
            old[name] = _with_renames(numbering, fresh.get(name), run, previous)
    # `extends` goes before the replaced dataset, where the two disagree.
    overruled = {name for name in old if not _begins_with(old[name], inherited.get(name))}
    statistics = dict(fresh)
    final = {each.name: each for each in statistics_at(run, len(run.job.steps))}
    for name in sorted(old.keys() - overruled):
        if fresh.get(name) is None and old[name].get("stored") != "ids":
            statistics[name] = hand_on(old[name])
        elif name in final and is_numbering(fresh.get(name)):
            with wrap_errors(final[name]):
                statistics[name] = final[name].keep_numbers(old[name], fresh[name])
    numbered = Numbered(statistics)
    for name, move in _moves(old, statistics):
        if name in overruled:
            if _has_only_grown(previous, name, inherited[name]):
                numbered.unasked.append(move)
        elif is_trained_as_before(run, previous, name):
            numbered.unasked.append(move)
        else:
            numbered.asked.append(move)
    return numbered


def is_trained_as_before(run: Run, previous: PreviousDataset, name: str) -> bool:
    """Return whether a step puts a numbering into the shards, and has the settings that it had."""
    labels = [step.plugin.label for step in run.job.steps]
    step_index = run.job.owners.get(name)
    if step_index is None and name.rpartition(".")[0] in labels:
        step_index = labels.index(name.rpartition(".")[0])
    if step_index is None:
        return False
    return previous.has_step(run.job.provenance["steps"][step_index])


def describe_unasked(moves: list[str], previous: PreviousDataset) -> str:
    """Return the sentence that refuses a renumbering, with the ways forward."""
    return (
        f"{' and '.join(moves)} would be renumbered, which breaks checkpoints. To keep the numbers "
        f"and any trained tokenizer, set `extends: {previous.folder}`. To start afresh, build with "
        "--renumber."
    )


def keep_description(previous: PreviousDataset) -> Path:
    """Copy the description that is about to be replaced, so that its numbers can be had back."""
    copy = previous.folder / format.RENUMBERED / f"{format.sha256_of(previous.file)[:8]}.json"
    copy.parent.mkdir(exist_ok=True)
    shutil.copyfile(previous.file, copy)
    return copy


def _moves(before: Statistics, after: Statistics) -> Iterator[tuple[str, str]]:
    """Yield each numbering in which a number has a new meaning, with a description of that."""
    for name in sorted(before):
        if not is_numbering(after.get(name)):
            continue
        old, new = before[name]["symbols"], after[name]["symbols"]
        moved = [at for at, (was, now) in enumerate(zip(old, new, strict=False)) if was != now]
        if moved:
            at = moved[0]
            example = f"{at} was {old[at]!r:.60} and is now {new[at]!r:.60}"
            yield name, f"{name} ({len(moved):,} of {len(old):,}; {example})"


def _begins_with(numbering: dict[str, Any], inherited: Any) -> bool:
    start = inherited["symbols"] if is_numbering(inherited) else []
    return bool(numbering["symbols"][: len(start)] == start)


def _has_only_grown(previous: PreviousDataset, name: str, inherited: dict[str, Any]) -> bool:
    """Return whether `extends` names the same dataset as before, which has gained symbols."""
    size = previous.provenance.get("inherited", {}).get(name)
    symbols = previous.description["statistics"][name]["symbols"]
    return size is not None and symbols[:size] == inherited["symbols"][:size]


def _with_renames(
    numbering: dict[str, Any], fresh: Any, run: Run, previous: PreviousDataset
) -> dict[str, Any]:
    """Let a speaker keep its number when a review renames it, or takes a rename back."""
    contents = read_contents(previous.folder, previous.description)
    if not is_numbering(fresh) or (contents is None and "review" in previous.provenance):
        return numbering
    before = after_renames({}, contents.renames if contents else [])
    now, present = after_renames({}, run.job.renames), set(fresh["symbols"])
    heirs = {}
    for name in numbering["symbols"]:
        firsts = [first for first, last in before.items() if last == name]
        if name not in before:
            firsts.append(name)
        heirs[name] = sorted(present.intersection(now.get(first, first) for first in firsts))
    # Of merged speakers, the one that keeps its name keeps its number.
    owners = {name: name for name, own in heirs.items() if name in own}
    for name, own in heirs.items():
        if own and name not in own:
            owners.setdefault(own[0], name)
    renamed = {old: new for new, old in owners.items() if old != new}
    return _renamed(numbering, renamed)


def _with_new_names(numbering: dict[str, Any], renamed: dict[str, str]) -> dict[str, Any]:
    """Let a source's number follow its clips. A source whose name was taken keeps its place."""
    if numbering.get("field") != "source":
        return numbering
    return _renamed(numbering, renamed)


def _renamed(numbering: dict[str, Any], renamed: dict[str, str]) -> dict[str, Any]:
    symbols = []
    for number, name in enumerate(numbering["symbols"]):
        is_displaced = name not in renamed and name in renamed.values()
        symbols.append(f"{name} (former {number})" if is_displaced else renamed.get(name, name))
    return numbering | {"symbols": symbols}
