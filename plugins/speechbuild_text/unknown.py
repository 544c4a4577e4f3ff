from collections import Counter
from collections.abc import Iterator
from typing import Any

from speechbuild import Statistic

_SHOWN = 10


def describe_unknown(counts: dict[str, int]) -> str:
    """Return a list of the commonest unknown symbols with their counts, for a message."""
    common = sorted(counts, key=lambda symbol: (-counts[symbol], symbol))
    cases = [f"{symbol!r} ({counts[symbol]:,})" for symbol in common[:_SHOWN]]
    if len(common) > _SHOWN:
        cases.append(f"and {len(common) - _SHOWN:,} more")
    return ", ".join(cases)


class UnknownSymbols(Statistic):
    """The characters that the tokenizer has no token for, in the utterances that were kept."""

    name = "unknown_symbols"
    version = 1
    reads = ("unknown_symbols",)

    def summarize(self, unknown_symbols: Any) -> dict[str, Any]:
        """Count one utterance's unknown symbols."""
        found = unknown_symbols if isinstance(unknown_symbols, str) else ""
        return {"utterances": int(bool(found)), "counts": Counter(found)}

    def merge(self, left: dict[str, Any], right: dict[str, Any]) -> dict[str, Any]:
        """Add the counts."""
        if right["utterances"]:
            left["utterances"] += right["utterances"]
            left["counts"] = Counter(left["counts"]) + Counter(right["counts"])
        return left

    def extend(self, old: Any, new: Any) -> Any:
        """Return this corpus's own counts. Nothing is inherited."""
        return new

    def warnings_about(self, value: dict[str, Any]) -> Iterator[str]:
        """Warn if any utterance has unknown symbols."""
        count = value["utterances"]
        if count:
            subject = "1 utterance has" if count == 1 else f"{count:,} utterances have"
            yield (
                f"{subject} symbols that the tokenizer does not know: "
                f"{describe_unknown(value['counts'])}. The index lists them as `unknown_symbols`."
            )
