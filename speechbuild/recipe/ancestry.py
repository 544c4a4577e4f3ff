"""What a recipe inherits from the dataset that it `extends`."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from speechbuild.api.statistic import Statistic
from speechbuild.dataset.format import DESCRIPTION, read_description_file
from speechbuild.dataset.numbers import is_numbering
from speechbuild.digests import digest_of
from speechbuild.errors import DatasetError, RecipeError


class Ancestor:
    """The dataset that a recipe extends. Only its dataset.json is read, so a copy is enough."""

    def __init__(self, path: Path, where: str, output: Path) -> None:
        self._where = where
        self.file = path / DESCRIPTION if path.is_dir() else path
        if not self.file.is_file():
            raise self._error(f"{self.file} does not exist. A first build needs no `extends`.")
        try:
            description = read_description_file(self.file)
        except DatasetError as error:
            raise self._error(str(error)) from None
        if not isinstance(description.get("statistics"), dict):
            raise self._error(f"{self.file} has no `statistics`")
        self.statistics: dict[str, Any] = {
            name: value for name, value in description["statistics"].items() if value is not None
        }
        # To extend a dataset with its own corpus changes nothing, so a build that has done so
        # is up to date, though the file that it started from is gone.
        self.is_own = self.file.resolve() == output / DESCRIPTION
        self._provenance: dict[str, Any] = description.get("provenance") or {}
        #: Identifies what is inherited, in the build's digest.
        self.identity = "itself" if self.is_own else digest_of(self.statistics)

    def check(self, name: str, statistic: Statistic) -> None:
        """Raise RecipeError if a statistic cannot extend its old value."""
        if name not in self.statistics:
            return
        try:
            statistic.extend(self.statistics[name], None)
        except ValueError as error:
            raise self._error(f"cannot keep the {name} of {self.file}: {error}") from None
        except (LookupError, TypeError, AttributeError) as error:
            raise self._error(f"the {name} of {self.file} is damaged: {error!r}") from None

    def check_conditions(self, statistic: Statistic, now: Mapping[str, Any]) -> None:
        """Refuse to freeze a statistic whose values were measured on other features."""
        if statistic.name not in self.statistics:
            return
        recorded = self._provenance.get("conditions", {}).get(statistic.name)
        before = recorded or statistic.conditions(self._provenance.get("steps", []))
        for name in sorted(before.keys() & now.keys()):
            if before[name] != now[name]:
                raise self._error(
                    f"the {statistic.name} statistics of {self.file} no longer fit: its {name} "
                    f"was {before[name]}, and is now {now[name]}. Set that back, or extend a copy "
                    f"without {statistic.name!r} among its `statistics`."
                )

    def provenance(self, conditions: dict[str, Any]) -> dict[str, Any]:
        """Return what a new dataset records of its ancestor, with its own steps' `conditions`."""
        recorded = self._provenance.get("conditions", {})
        inherited = {name: value for name, value in recorded.items() if name in self.statistics}
        record: dict[str, Any] = {"extends": self.identity, "conditions": inherited | conditions}
        if not self.is_own:
            record["inherited"] = {
                name: len(value["symbols"])
                for name, value in self.statistics.items()
                if is_numbering(value)
            }
        return record

    def drop_unwanted(self, idle: Iterable[Statistic]) -> None:
        """Forget the old value of each `idle` statistic whose `extend` would not keep it.

        An idle statistic is one that this recipe does not compute. The other old values are handed
        on to later datasets.
        """
        for statistic in idle:
            if statistic.name not in self.statistics:
                continue
            with suppress(ValueError, LookupError, TypeError, AttributeError):
                if statistic.extend(self.statistics[statistic.name], None) is None:
                    del self.statistics[statistic.name]

    def _error(self, message: str) -> RecipeError:
        return RecipeError(f"{self._where}: extends: {message}")
