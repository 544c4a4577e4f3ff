"""Finds the faults in a step that would make a cache give wrong results."""

import json
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

from speechbuild.api.corpus_step import CorpusStep
from speechbuild.api.source import Origin, Recording, Utterance
from speechbuild.api.statistic import Statistic
from speechbuild.api.step import Drop, Outcome, Sidecar, Step, has_sidecars, is_batched
from speechbuild.audio import encode_flac
from speechbuild.cache.packs import Author, Packs, PackWriter
from speechbuild.errors import BuildError, RecipeError, describe
from speechbuild.job.maker import check_portable, spec_of
from speechbuild.recipe.declarations import check_declarations
from speechbuild.recipe.model import Entry
from speechbuild.sources.rows import Row, Span
from speechbuild.sources.scalars import as_json
from speechbuild.steps.calling import call_step, fields_read_by
from speechbuild.steps.results import store_outcome
from speechbuild.steps.summaries import summarize_rows
from speechbuild.testing.comparing import difference
from speechbuild.testing.corpus_checking import check_corpus_step
from speechbuild.testing.samples import sample_utterances

Fields = Mapping[str, Any]
_SOURCE = "samples"


def check_step(
    step: Step, utterances: Iterable[Fields] | None = None, *, device: str = "cpu"
) -> list[Outcome]:
    """Raise AssertionError for a fault, and otherwise return each utterance's outcome.

    A step must return just what it declares, leave its arguments as they are, and give the same
    result again: in any order, and in a batch as alone, within its `batch_tolerance`. The steps in
    its `preceded_by` are checked first, and it gets what they write.
    """
    __tracebackhide__ = True
    given = sample_utterances() if utterances is None else utterances
    rows = [_completed(number, fields) for number, fields in enumerate(given)]
    for earlier in step.preceded_by:
        for row, outcome in zip(rows, check_step(earlier, rows, device=device), strict=True):
            if not isinstance(outcome, Mapping):
                raise AssertionError(f"{earlier.name}: it wrote no fields for {row['id']!r}")
            row.update(outcome)
    try:
        trial = _Trial(step, rows, device)
        if isinstance(step, CorpusStep):
            return check_corpus_step(lambda: cast(CorpusStep, trial.new_instance()), rows)
    except RecipeError as error:
        raise AssertionError(str(error)) from None
    except BuildError as error:
        raise AssertionError(f"{step.name}: {error}") from None
    numbers, first = range(len(rows)), trial.new_instance()
    alone = [trial.run(first, [number])[0] for number in numbers]
    if all(isinstance(each, Drop) for each in alone):
        raise trial.fault(f"it dropped every utterance, so nothing was checked: {alone[:1]}")
    second = trial.new_instance()
    for number in reversed(numbers):
        found = difference(alone[number], trial.run(second, [number])[0])
        if found:
            raise trial.fault(
                f"it is not deterministic, or keeps state between utterances: for "
                f"{rows[number]['id']!r}, {found}. For anything random, read `seed`."
            )
    if not is_batched(step):
        return alone
    for order in (numbers, numbers[::-1]):
        for number, outcome in zip(order, trial.run(second, order), strict=True):
            found = difference(alone[number], outcome, step.batch_tolerance)
            if found:
                raise trial.fault(
                    f"its result for {rows[number]['id']!r} depends on the batch: {found}. Its "
                    f"`batch_tolerance` is {step.batch_tolerance:g}."
                )
    return alone


class _Trial:
    """Prepares a step as a build would, and calls it as a worker would."""

    def __init__(self, step: Step, rows: list[dict[str, Any]], device: str) -> None:
        self._rows, self._device, self._name = rows, device, step.name
        entry = Entry(step, step.name, "check_step")
        check_declarations(entry, step)
        check_portable(entry)
        utterances = list(map(_as_utterance, rows))
        rates = {row.get("sample_rate") for row in rows}
        step = step.prepare(rates.pop() if len(rates) == 1 else None)
        self._step = step = step.prepare_for({_SOURCE: utterances}).prepare_beside({})
        check_declarations(entry, step)
        for name in step.reads:
            if any(row.get(name) is None for row in rows):
                raise self.fault(f"it reads {name!r}. Give check_step utterances that all have it.")
        self._statistics = {each.name: _value_of(each, rows) for each in step.statistics}
        self._sidecars = []
        if has_sidecars(step):
            self._sidecars = [_readable(step.find_sidecar(each)) for each in utterances]

    def fault(self, message: str) -> AssertionError:
        return AssertionError(f"{self._name}: {message}")

    def new_instance(self) -> Step:
        """Return the step as a worker would make it, from its settings alone."""
        step = self._step.model_validate(json.loads(spec_of(self._step, "").settings))
        step.setup(self._device)
        return step

    def run(self, step: Step, numbers: Sequence[int]) -> list[Outcome]:
        """Return the outcomes of some utterances as one batch, once they are known to be valid."""
        rows = [self._rows[number] for number in numbers]
        given = {name: [row.get(name) for row in rows] for name in fields_read_by(step)}
        if self._sidecars:
            given["sidecar"] = [self._sidecars[number] for number in numbers]
        arguments, statistics = deepcopy(given), deepcopy(self._statistics)
        # The lists themselves are the step's to reorder.
        lists = {name: list(values) for name, values in arguments.items()}
        try:
            outcomes = list(call_step(step, len(rows), lists, statistics))
        except Drop:
            return [self.run(step, [number])[0] for number in numbers]
        except BuildError as error:
            raise self.fault(str(error)) from None
        found = difference(given | self._statistics, arguments | statistics)
        if found:
            raise self.fault(f"it changes its arguments: {found}. Work on a copy.")
        for row, outcome in zip(rows, outcomes, strict=True):
            self._store(step, row, outcome)
        return deepcopy(outcomes)

    def _store(self, step: Step, fields: Fields, outcome: Outcome) -> None:
        digest = fields["recording"].digest if "recording" in fields else ""
        row = Row(fields["id"], _SOURCE, "train", "", Span(digest, 0, None, None), {}, {})
        with (
            TemporaryDirectory() as folder,
            PackWriter(Packs(Path(folder)), "", Author("", 0)) as pack,
        ):
            try:
                store_outcome(step, row, outcome, pack, encode_flac)
            except BuildError as error:
                raise self.fault(f"for {row.id!r}, {describe(error)}") from None


def _completed(number: int, fields: Fields) -> dict[str, Any]:
    row = {"id": str(number), "source": _SOURCE, "split": "train", "seed": number + 1, **fields}
    audio = row.get("audio")
    if audio:
        row |= {"duration": audio.duration, "sample_rate": audio.sample_rate}
    return row


def _as_utterance(row: Fields) -> Utterance:
    recording = row.get("recording") or Recording(row["id"])
    return Utterance(row["id"], recording, row, Origin("manifest.jsonl"))


def _readable(sidecar: Sidecar | None) -> Sidecar | None:
    if sidecar and sidecar.path and Path(sidecar.path).is_file():
        content = Path(sidecar.path).read_bytes()
        return replace(sidecar, _reader=lambda: content)
    return sidecar


def _value_of(statistic: Statistic, rows: list[dict[str, Any]]) -> Any:
    utterances = (
        (row["id"], {name: deepcopy(row.get(name)) for name in fields_read_by(statistic)})
        for row in rows
        if all(row.get(name) is not None for name in statistic.reads)
    )
    total = summarize_rows(statistic, utterances)
    return as_json(statistic.finish(total[0])) if total else None
