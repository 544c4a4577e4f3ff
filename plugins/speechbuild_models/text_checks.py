"""The statistic that warns of what `check_text` could not check."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from speechbuild import Language, Statistic

_POOR_CER = 0.5
# Among fewer clips, most may well be wrong.
_FEWEST_CLIPS = 5


class TextChecks(Statistic):
    """Counts the unchecked texts by reason, and the checked and the poor ones by language."""

    name = "text_checks"
    version = 1
    reads = ("text_mismatch",)
    optional_reads = ("cer", "text_unchecked", "lang")
    libraries = Language.libraries

    def summarize(
        self, text_mismatch: Any, cer: Any, text_unchecked: Any, lang: Any
    ) -> dict[str, dict[str, int]]:
        """Count one utterance."""
        if not isinstance(cer, int | float):
            return {"unchecked": {str(text_unchecked): 1}, "checked": {}, "poor": {}}
        code = Language.of(lang).code
        poor = {code: 1} if cer > _POOR_CER else {}
        return {"unchecked": {}, "checked": {code: 1}, "poor": poor}

    def merge(self, left: dict[str, Any], right: dict[str, Any]) -> dict[str, Any]:
        """Add the counts."""
        return {name: Counter(left[name]) + Counter(right[name]) for name in left}

    def extend(self, old: Any, new: Any) -> Any:
        """Return this corpus's own counts. Nothing is inherited."""
        return new

    def warnings_about(self, value: dict[str, Any]) -> Iterator[str]:
        """Warn of texts that have no error rate, and of languages in which most have a high one."""
        reasons = [
            f"{count:,} for {reason}"
            for reason, count in sorted(value["unchecked"].items())
            if reason != "no_text"
        ]
        if reasons:
            yield (
                f"`check_text` could not check some texts, so they have no cer: "
                f"{', '.join(reasons)}. The index has the reason as `text_unchecked`."
            )
        for code, total in sorted(value["checked"].items()):
            poor = value["poor"].get(code, 0)
            if total >= _FEWEST_CLIPS and poor > total / 2:
                which = "without a `lang`" if code == "und" else f"in {code!r}"
                yield (
                    f"the cer of {poor:,} of {total:,} utterances {which} is over {_POOR_CER}. "
                    "Either their texts are shifted, or this Whisper hears them badly. Read "
                    "`heard` in the index before you filter, and try a larger `model`."
                )
