"""Refuses a plugin class that describes itself wrongly."""

import inspect
import re
from collections.abc import Iterator
from contextlib import contextmanager

from speechbuild.api.corpus_step import CorpusStep
from speechbuild.api.plugin import Plugin
from speechbuild.api.statistic import Statistic
from speechbuild.api.step import Array, Step, has_sidecars, is_batched, written_names
from speechbuild.dataset.format import RESERVED_FIELDS
from speechbuild.errors import describe
from speechbuild.recipe.model import Entry

_SEQUENCES: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(
        ("reads", "optional_reads", "expected_reads", "libraries", "file_patterns"), (str,)
    ),
    "writes": (str, Array),
    "statistics": (Statistic,),
    "preceded_by": (Step,),
}


def check_declarations(entry: Entry[Plugin], plugin: Plugin) -> None:
    """Raise RecipeError if a plugin's `reads`, `writes` or the like are malformed."""
    for attribute, types in _SEQUENCES.items():
        if attribute not in plugin.__class_vars__:
            continue
        with _wrap_errors(entry):
            value = getattr(plugin, attribute)
        if not isinstance(value, tuple | list):
            raise entry.error(f"`{attribute}` should be a tuple, as in ({value!r},)")
        wrong = [item for item in value if not isinstance(item, types)]
        if wrong:
            kinds = " or ".join(each.__name__ for each in types)
            raise entry.error(f"`{attribute}` should hold instances of {kinds}, not {wrong[0]!r}")
    if isinstance(plugin, Step):
        _check_writes(entry, plugin)
        _check_scores(entry, plugin)
        _check_timed(entry, plugin)
        _check_preceding(entry, plugin)
    if isinstance(plugin, CorpusStep):
        _check_corpus_step(entry, plugin)
    elif isinstance(plugin, Step):
        _check_arguments(entry, plugin)


@contextmanager
def _wrap_errors(entry: Entry[Plugin]) -> Iterator[None]:
    """Report an error in a plugin's property at the plugin's line of the recipe."""
    try:
        yield
    except ValueError as error:
        raise entry.error(str(error)) from None
    except Exception as error:
        raise entry.error(describe(error)) from error


def _check_writes(entry: Entry[Plugin], step: Step) -> None:
    for name in written_names(step):
        if name in RESERVED_FIELDS - {"audio", "recording"}:
            raise entry.error(f"it writes {name!r}, which is speechbuild's own. Rename the field.")
        # WebDataset lower-cases member names and splits them at dots.
        if not re.fullmatch(r"_?[a-z][a-z0-9_]{0,63}", name):
            raise entry.error(f"it writes {name!r}; field names take a-z, 0-9 and '_'")


def _check_scores(entry: Entry[Plugin], step: Step) -> None:
    with _wrap_errors(entry):
        scores = dict(step.score_directions)
    for name, better in scores.items():
        if name not in step.writes or better not in ("higher", "lower"):
            raise entry.error('`score_directions` should map written fields to "higher" or "lower"')


def _check_timed(entry: Entry[Plugin], step: Step) -> None:
    for name in step.timed_fields:
        if name not in step.writes or name in ("audio", "recording"):
            raise entry.error("`timed_fields` should be a tuple of fields that it writes as JSON")


def _check_preceding(entry: Entry[Plugin], step: Step) -> None:
    for earlier in step.preceded_by:
        cls = type(earlier)
        if not re.fullmatch(r"[A-Za-z]\w*", str(getattr(cls, "name", ""))):
            raise entry.error(f"{cls.__name__}, in `preceded_by`, needs a `name`")
        if "<locals>" in cls.__qualname__:
            raise entry.error(f"define {cls.__name__} at the top of a module, for workers to find")
        for name in written_names(earlier):
            if not name.startswith("_"):
                raise entry.error(
                    f"{cls.name}, in `preceded_by`, writes {name!r}. Call the field '_{name}', so "
                    "that it neither ships nor replaces a column."
                )


def _check_corpus_step(entry: Entry[Plugin], step: CorpusStep) -> None:
    if type(step).process_corpus is CorpusStep.process_corpus:
        raise entry.error("the class does not define `process_corpus`")
    if any(isinstance(each, Array) or each in ("audio", "recording") for each in step.writes):
        raise entry.error("a corpus step writes JSON values, and no audio or arrays")
    for name in ("recording", "seed"):
        if name in (*step.reads, *step.optional_reads):
            raise entry.error(f"a corpus step cannot read {name!r}. A step in `preceded_by` can.")
    if step.statistics or has_sidecars(step):
        raise entry.error("a corpus step takes no statistics and no sidecars")
    if step.remembers and step.remembers not in step.writes:
        raise entry.error(f"it remembers {step.remembers!r}, which it does not write")


def _check_arguments(entry: Entry[Plugin], step: Step) -> None:
    if not is_batched(step) and type(step).process is Step.process:
        raise entry.error("the class defines neither `process` nor `process_batch`")
    method = step.process_batch if is_batched(step) else step.process
    names = [*step.reads, *step.optional_reads, *(each.name for each in step.statistics)]
    if has_sidecars(step):
        names.append("sidecar")
    try:
        inspect.signature(method).bind(**dict.fromkeys(names))
    except TypeError as error:
        raise entry.error(
            f"`{method.__name__}` should take the arguments ({', '.join(names)}): {error}"
        ) from None
