"""The statistic that warns of what `align` found."""

from collections.abc import Iterator
from typing import Any

from speechbuild import Statistic

_POOR_SCORE = 0.01
_SYMBOLS_SHOWN = 20


class Alignments(Statistic):
    """Counts the utterances whose durations are not to be trusted."""

    name = "alignments"
    version = 1
    reads = ("align_mismatch",)
    optional_reads = ("align_score", "unspelled_symbols")

    def summarize(
        self, align_mismatch: float, align_score: float | None, unspelled_symbols: str | None
    ) -> dict[str, Any]:
        """Count one utterance, as poorly aligned, unscored or neither."""
        if align_score is None:
            symbols = _first_symbols(unspelled_symbols or "")
            return {"utterances": 1, "poor": 0, "unscored": 1, "unspelled": symbols}
        is_poor = align_mismatch > 1 - _POOR_SCORE
        return {"utterances": 1, "poor": int(is_poor), "unscored": 0, "unspelled": ""}

    def merge(self, left: dict[str, Any], right: dict[str, Any]) -> dict[str, Any]:
        """Add the counts, and keep a few of the symbols that could not be spelt."""
        counts = {name: left[name] + right[name] for name in ("utterances", "poor", "unscored")}
        return counts | {"unspelled": _first_symbols(left["unspelled"] + right["unspelled"])}

    def extend(self, old: Any, new: Any) -> Any:
        """Return this corpus's own counts. Nothing is inherited."""
        return new

    def warnings_about(self, value: dict[str, Any]) -> Iterator[str]:
        """Warn of poor scores, and of texts that the model cannot spell."""
        total = value["utterances"]
        if value["poor"]:
            yield (
                f"the align_score of {value['poor']:,} of {total:,} utterances is under "
                f"{_POOR_SCORE}: their text may not be what is said. To drop them, add "
                f"`filter: {{where: {{align_mismatch: {{max: {1 - _POOR_SCORE}}}}}}}` below "
                "`align`."
            )
        if value["unscored"]:
            yield (
                f"the model of `align` cannot spell most of the text of {value['unscored']:,} of "
                f"{total:,} utterances: it lacks characters such as {value['unspelled']!r}. That "
                "does not mean that those texts are wrong. They have no align_score, and their "
                "durations are spread evenly, not measured. Set `model` to a CTC model of their "
                "language, and write numbers as words."
            )


def _first_symbols(symbols: str) -> str:
    """Return the first few distinct symbols, in an order that does not depend on the rows'."""
    return "".join(sorted(set(symbols))[:_SYMBOLS_SHOWN])
