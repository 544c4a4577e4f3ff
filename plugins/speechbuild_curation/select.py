"""`select`: keeps the best part of a corpus."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Self

from pydantic import Field, model_validator
from xxhash import xxh3_64_intdigest

from speechbuild import BuildError, CorpusStep, Drop, Language, Table

_WHOLE_NUMBER = re.compile(r"([0-9]+)\.0+")


class Select(CorpusStep):
    """Keep the best share, or so many hours, by any score: overall, or for each speaker."""

    name = "select"
    version = 2
    libraries = Language.libraries
    runs_in_plan = True

    #: The field whose highest values are kept, such as `mos`.
    best: str | None = None
    #: Or the field whose lowest values are kept, such as `cer`. With neither, a hash of the id
    #: decides, so that few clips change as the corpus grows.
    lowest: str | None = None
    #: The share of the clips to keep, rounded up.
    share: float | None = Field(None, gt=0, le=1)
    #: The most hours to keep. With `share` too, the stricter of the two holds.
    hours: float | None = Field(None, gt=0)
    #: A field, such as `speaker` or `lang`. The limits then hold for each of its values.
    per: str | None = None
    #: Whether to select in the held-out splits too, each on its own.
    held_out: bool = False

    @model_validator(mode="after")
    def _ask_for_one_thing(self) -> Self:
        if self.best and self.lowest:
            raise ValueError("give `best` or `lowest`, not both")
        if self.share is None and self.hours is None:
            raise ValueError("say how much to keep, with `share` or `hours`")
        return self

    @property
    def reads(self) -> list[str]:
        """The duration, if hours are counted, so that the step must follow `resample`."""
        return ["duration"] if self.hours else []

    @property
    def optional_reads(self) -> list[str]:
        """The score and the group. A clip without a score ranks last."""
        names = dict.fromkeys((self.best, self.lowest, self.per))
        return [name for name in names if name and name not in self.reads]

    @property
    def expected_reads(self) -> list[str]:
        """The same fields, so that a misspelt one refuses the recipe."""
        return self.optional_reads

    def process_corpus(self, table: Table) -> list[Drop | None]:
        """Drop each group's clips from the first that does not fit on."""
        verdicts: list[Drop | None] = [None] * len(table)
        costs, unscored = self._costs(table), 0
        for group, rows in self._groups(table).items():
            rows.sort(key=lambda row: (costs[row], _lot(table, row)))
            kept = self._count_to_keep([table.durations[row] for row in rows])
            unscored += sum(costs[row] == math.inf for row in rows)
            for row in rows[kept:]:
                verdicts[row] = Drop("not_selected", self._explain(table, row, group[1]))
        if unscored:
            score = self.best or self.lowest
            table.warn(f"clips that have no {score} were ranked last: {unscored:,}")
        return verdicts

    def _costs(self, table: Table) -> list[float]:
        """Return a number for each row that is the lower, the sooner the row is kept."""
        score = self.best or self.lowest
        if score is None:
            return [0.0] * len(table)
        sign = -1 if self.best else 1
        numbers = _numbers(table, score)
        return [math.inf if math.isnan(number) else sign * number for number in numbers]

    def _groups(self, table: Table) -> dict[tuple[str, str], list[int]]:
        """Return the rows that compete, by their held-out split and their value of `per`."""
        groups = defaultdict(list)
        for row, is_held_out in enumerate(table.held_out):
            if is_held_out and not self.held_out:
                continue
            split = table.splits[row] if is_held_out else ""
            value = table[self.per][row] if self.per else None
            groups[split, _group_of(self.per, value)].append(row)
        if not groups:
            table.warn("it had nothing to select from. For held-out splits, set `held_out: true`.")
        return groups

    def _count_to_keep(self, durations: list[float]) -> int:
        """Return how many clips are within the limits, given their durations from the best on."""
        # The rounding keeps 0.07 of 100 from being 8.
        count = math.ceil(round((self.share or 1) * len(durations), 9))
        if self.hours is None:
            return count
        left = round(self.hours * 3.6e9)
        for number, duration in enumerate(durations[:count]):
            left -= round(duration * 1e6)
            if left < 0:
                return number
        return count

    def _explain(self, table: Table, row: int, group: str) -> str:
        """Return a drop's detail. It names no rank, which would change with every added clip."""
        limits = []
        if self.share:
            limits.append(f"{100 * self.share:g}%")
        if self.hours:
            limits.append(f"{self.hours:g} hours")
        part = " and ".join(limits)
        if self.per:
            part += f" of the {self.per} {group!r}"
        score = self.best or self.lowest
        if score is None:
            return f"it is not among the {part} that were drawn"
        value = table[score][row]
        if value in (None, ""):
            return f"it has no {score}, and so is not among the best {part}"
        return f"its {score} of {float(value):.4g} is not among the best {part}"


def _group_of(field: str | None, value: Any) -> str:
    """Return one name for all spellings of a value, such as `en` and `English`, or 12 and 12.0."""
    if value is None:
        return ""
    if field == "lang" and Language.of(value).is_known:
        return Language.of(value).tag
    text = str(value).strip()
    whole = _WHOLE_NUMBER.fullmatch(text)
    return whole[1] if whole else text


def _numbers(table: Table, score: str) -> Iterator[float]:
    """Yield a score's values, with NaN for none. A table's cells are text, as in `4.2`."""
    value: Any
    for name, value in zip(table.ids, table[score], strict=True):
        try:
            yield math.nan if value in (None, "") else float(value)
        except (TypeError, ValueError):
            raise BuildError(f"the {score} of {name!r} is {value!r:.60}, not a number") from None


def _lot(table: Table, row: int) -> int:
    """Return the number that settles a tie. Ids alone would favour the first chapters."""
    return xxh3_64_intdigest(f"{table.sources[row]}\0{table.ids[row]}".encode())
