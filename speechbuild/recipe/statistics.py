"""Chooses the statistics that summarise a recipe's finished dataset."""

from collections.abc import Iterable, Iterator, Mapping, Set

from speechbuild.api.numbering import Numbering
from speechbuild.api.source import Utterance
from speechbuild.api.statistic import Statistic
from speechbuild.api.step import Array, Step, written_names
from speechbuild.recipe.model import Recipe
from speechbuild.recipe.schema import Only


class FinalStatistics:
    """The automatic statistics whose fields exist, and those that number an array."""

    def __init__(
        self,
        recipe: Recipe,
        steps: list[Step],
        arrays: Mapping[str, Array],
        available: Set[str],
        rows: Mapping[str, Iterable[Utterance]],
    ) -> None:
        self._recipe, self._steps, self._shipped = recipe, steps, arrays.keys()
        #: For a vocabulary that a step made: the index of that step, if it asks for statistics.
        self.owners: dict[str, int] = {}
        named = {array.vocabulary for array in arrays.values()}
        wanted = {
            cls.name: cls()
            for cls in recipe.statistics
            if (cls.automatic or cls.name in named)
            and not any(setting.is_required() for setting in cls.model_fields.values())
        }
        wanted |= {name: each for name, each in self._made_by_steps().items() if name in named}
        self.chosen = [
            each.prepare_for(rows) for each in wanted.values() if available >= set(each.reads)
        ]
        lacking = named - {None, *(each.name for each in self.chosen)}
        for step_index, array in self._arrays():
            name = vocabulary_name(array)
            if name in lacking:
                raise recipe.steps[step_index].error(
                    f"no statistic {name!r} applies to {array.name!r}"
                )

    def warnings(self, columns: Set[str]) -> Iterator[str]:
        """Yield a warning for each source column that hides the field that a numbering gives."""
        for each in self.chosen:
            numbered = {*each.reads, *each.optional_reads}
            if isinstance(each, Numbering) and columns >= {*numbered, each.gives}:
                yield (
                    f"the reader gives a source's own column {each.gives!r} where a row has it, "
                    f"and not the row's number among the {each.name}"
                )

    def _made_by_steps(self) -> dict[str, Statistic]:
        """Return the vocabularies that steps give as instances, and fill in `owners`."""
        made: dict[str, tuple[Statistic, int]] = {}
        for step_index, array in self._arrays():
            vocabulary = array.vocabulary
            if not isinstance(vocabulary, Statistic):
                continue
            entry, step = self._recipe.steps[step_index], self._steps[step_index]
            if type(vocabulary) not in self._recipe.statistics:
                raise entry.error(
                    f"its statistic {vocabulary.name!r} is not registered with a hook"
                )
            other, earlier = made.get(vocabulary.name, (vocabulary, step_index))
            left = set(written_names(self._steps[earlier])) - set(written_names(step))
            replaces_all = entry.only == Only() and not left & self._shipped
            if (
                earlier != step_index
                and not replaces_all
                and (other != vocabulary or step.statistics)
            ):
                raise entry.error(
                    f"it numbers {array.name!r} in another way than "
                    f"`{self._recipe.steps[earlier].label}`, and a dataset has one "
                    f"{vocabulary.name}"
                )
            made[vocabulary.name] = vocabulary, step_index
        self.owners = {
            name: index for name, (_, index) in made.items() if self._steps[index].statistics
        }
        return {name: statistic for name, (statistic, _) in made.items()}

    def _arrays(self) -> Iterator[tuple[int, Array]]:
        for step_index, step in enumerate(self._steps):
            yield from ((step_index, each) for each in step.writes if isinstance(each, Array))


def vocabulary_name(array: Array) -> str | None:
    """Return the name of the statistic that numbers an array, if one does."""
    if isinstance(array.vocabulary, Statistic):
        return array.vocabulary.name
    return array.vocabulary
