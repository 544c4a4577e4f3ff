"""A review of one recipe: its dataset, its file of decisions, and its builds."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl
from msgspec import Struct

from speechbuild.cache.digest_cache import stamp_of
from speechbuild.dataset import format
from speechbuild.decisions.file import Decision
from speechbuild.errors import DatasetError, RecipeError, SpeechbuildError
from speechbuild.job.request import load_request
from speechbuild.recipe.model import Recipe
from speechbuild.review.dataset import Outdated, ReviewedDataset
from speechbuild.review.journal import Journal
from speechbuild.review.marks import DROP
from speechbuild.review.rebuilding import Rebuilder
from speechbuild.review.recipe_key import add_key, choose_file


class ClipChoice(Struct, frozen=True, forbid_unknown_fields=True):
    """What the page decides on one clip. It names the clip by its id, which outlasts a rebuild."""

    action: Literal["keep", "drop", "set_text", "set_speaker"]
    source: str
    id: str
    value: str = ""


class Review:
    """One thread at a time may use it. `options` are arguments of `speechbuild.build`."""

    def __init__(self, recipe_file: Path, options: dict[str, Any]) -> None:
        self._recipe_file, self._options = recipe_file.expanduser(), options
        self._recipe_stamp = _stamp(self._recipe_file)
        self.recipe = self._load_recipe()
        if self.recipe.review is False:
            raise RecipeError(
                f"{self.recipe.places['review']}: `review: false` would leave every decision "
                "unapplied. Take that line out, or name a file in it."
            )
        self.rebuilder = Rebuilder()
        self._dataset: ReviewedDataset | None = None
        self._dataset_stamp: object = None
        self._is_parted = False
        self._dataset_error = self._notice = ""
        self._has_key = self.recipe.review is not None
        self.journal = Journal(
            self.recipe.review or choose_file(recipe_file, self.recipe, self._ids)
        )
        self._file_name = os.path.relpath(self.journal.path, self.recipe.folder)

    def dataset(self, version: str | None = None) -> ReviewedDataset:
        """Return the dataset as it is now. Raise Outdated unless that is the version asked for."""
        self._refresh_dataset()
        self._follow_recipe()
        self.journal.refresh()
        if self._dataset is None or version not in (None, self._dataset.clips.version):
            raise Outdated
        self._dataset.follow(self.journal)
        return self._dataset

    def state(self) -> dict[str, Any]:
        """Return what the page needs to know of anything that may have changed."""
        # First, since the dataset of a build that is done must be the new one.
        build, dataset, built_with = self.rebuilder.status, None, None
        try:
            dataset, error = self.dataset(), ""
            built_with = dataset.clips.info["provenance"].get("review", {}).get("digest")
        except Outdated:
            error = self._dataset_error
        except SpeechbuildError as fault:
            dataset, error = self._dataset, str(fault)
        digest = self.journal.digest if self.journal.lines else None
        last = next((each for each in reversed(self.journal.lines.values()) if each.at), None)
        return {
            "name": self.recipe.name,
            "dataset": dataset and dataset.describe(),
            "error": error,
            "notice": self._notice,
            "file": self._file_name,
            "decisions": digest,
            "is_built": digest == built_with,
            "last_action": last and last.at,
            "build": build,
        }

    def decide(self, choice: ClipChoice) -> dict[str, Any]:
        """Save a decision on a clip. A corrected clip is also kept, unless it is a copy."""
        dataset = self.dataset()
        number = dataset.clips.find(choice.source, choice.id)
        if number is None or not dataset.clips.is_decidable[number]:
            raise ValueError(f"the dataset has no clip {choice.id!r} to decide on")
        if choice.action == "keep" and not dataset.may_keep(number):
            raise ValueError(f"a keep cannot bring {choice.id!r} back")
        (address,) = dataset.places().addresses(np.array([number]))
        decisions = [Decision(choice.action, **address)]
        if choice.action == "set_text":
            was = dataset.marks.given_text(number) or None
            decisions = [Decision("set_text", text=choice.value, was=was, **address)]
        elif choice.action == "set_speaker":
            decisions = [Decision("set_speaker", speaker=choice.value, **address)]
        is_out = dataset.marks.verdicts[number] == DROP or not dataset.clips.is_kept[number]
        drop = dataset.clips.drop_of(number)
        is_a_copy = bool(drop and drop["twin"])
        if choice.value and is_out and dataset.may_keep(number) and not is_a_copy:
            decisions.append(Decision("keep", **address))
        return self._save(dataset, decisions)

    def drop_view(self, view: str, note: str) -> dict[str, Any]:
        """Drop every clip of a view, as one action."""
        dataset = self.dataset()
        numbers = dataset.view(view).numbers
        numbers = numbers[dataset.clips.is_decidable[numbers]]
        numbers = numbers[dataset.marks.verdicts[numbers] != DROP]
        addresses = dataset.places().addresses(numbers)
        # The copies that `speed` made of a clip have one address.
        drops = {Decision("drop", note=note or None, **address) for address in addresses}
        if not drops:
            raise ValueError("none of these clips is left to drop")
        return self._save(dataset, sorted(drops, key=lambda each: (each.source, each.id)))

    def rename_speaker(self, old: str, new: str) -> dict[str, Any]:
        """Give all of a speaker's clips another name, which is a merge if that name is in use."""
        dataset = self.dataset()
        speakers, new = dataset.marks.column("speaker"), new.strip()
        if not (speakers == old).any():
            raise ValueError(f"no clip has the speaker {old!r}")
        if new == old:
            raise ValueError("the speaker has that name already")
        if (speakers == new).any():
            return self._save(dataset, [Decision("merge_speaker", speaker=old, to=new)])
        return self._save(dataset, [Decision("rename_speaker", speaker=old, to=new)])

    def undo(self, at: str, clip: tuple[str, str] | None) -> dict[str, Any]:
        """Take out the action that was made at this time, or just its lines about one clip."""
        own = None
        if clip:
            dataset = self.dataset()
            own = dataset.marks.decisions.get(dataset.clips.find(*clip), [])
        removed = self.journal.remove(lambda each: each.at == at and (own is None or each in own))
        if not removed:
            raise ValueError("That decision is no longer in the file.")
        is_whole = all(each.at != at for each in self.journal.lines.values())
        return _describe(removed) | {"is_whole": is_whole}

    def rebuild(self, *, accept_changes: bool) -> None:
        """Start a build with the decisions."""
        self._follow_recipe()
        overrides = dict(self._options["overrides"])
        if self.journal.lines and not self._give_recipe_the_key():
            overrides["review"] = self._file_name
        arguments = {
            "recipe": str(self._recipe_file),
            "output": str(self.recipe.output),
            "overrides": overrides,
            "accept_changes": accept_changes,
        }
        self.rebuilder.start(self._options | arguments)

    def _save(self, dataset: ReviewedDataset, decisions: list[Decision]) -> dict[str, Any]:
        added = self.journal.add(decisions)
        dataset.follow(self.journal, added)
        self._give_recipe_the_key()
        return _describe(list(added.values()))

    def _give_recipe_the_key(self) -> bool:
        """Have the recipe name the file of decisions, and return whether it does."""
        if not self._has_key:
            self._has_key = add_key(self._recipe_file, self._file_name)
            line, recipe = f"`review: {self._file_name}`", self._recipe_file.name
            self._notice = f"Added {line} to {recipe}, so that every build applies the decisions."
            if not self._has_key:
                self._notice = f"Add {line} to {recipe}. A build refuses to go on without that."
        return self._has_key

    def _follow_recipe(self) -> None:
        """Raise RecipeError if an edit of the recipe has parted its builds from this review."""
        stamp = _stamp(self._recipe_file)
        if stamp == self._recipe_stamp:
            return
        # A build names any other mistake in it.
        with suppress(RecipeError):
            now = self._load_recipe()
            is_same_file = now.review is None or now.review == self.journal.path
            self._is_parted = not (is_same_file and now.output == self.recipe.output)
            self._has_key = now.review is not None
        if self._is_parted:
            raise RecipeError(
                f"{self._recipe_file.name} now has another `review` or output, so its builds would "
                "not apply these decisions. Change it back, or start the review again."
            )
        self._recipe_stamp = stamp

    def _ids(self) -> pl.Series | None:
        self._refresh_dataset()
        return self._dataset.clips.fields["id"] if self._dataset else None

    def _load_recipe(self) -> Recipe:
        known = {name: self._options[name] for name in ("output", "cache", "overrides")}
        return load_request(self._recipe_file, **known).recipe

    def _refresh_dataset(self) -> None:
        """Load the dataset if it has changed. The old one stays while a build replaces it."""
        names = (format.DESCRIPTION, format.VALIDATION, format.JOURNAL, format.REVIEW)
        stamp = [_stamp(self.recipe.output / name) for name in names]
        is_being_replaced = (self.recipe.output / format.JOURNAL).exists()
        if stamp == self._dataset_stamp or (is_being_replaced and self._dataset):
            return
        self._dataset, self._dataset_stamp, self._dataset_error = None, stamp, ""
        if (self.recipe.output / format.DESCRIPTION).exists():
            try:
                self._dataset = ReviewedDataset(self.recipe)
            except DatasetError as error:
                self._dataset_error = str(error)


def _stamp(path: Path) -> object:
    try:
        return stamp_of(os.stat(path))
    except (FileNotFoundError, NotADirectoryError):
        return None


def _describe(decisions: list[Decision]) -> dict[str, Any]:
    """Return what the page says of one action."""
    first = decisions[0]
    return {
        "at": first.at,
        "actions": list(dict.fromkeys(decision.action for decision in decisions)),
        "clips": len({(each.source, each.id) for each in decisions if each.id}),
        **{key: getattr(first, key) for key in ("id", "source", "speaker", "to")},
    }
