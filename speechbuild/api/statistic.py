"""Statistics are mergeable summaries of many utterances."""

from typing import Any, ClassVar

from speechbuild.api.plugin import Plugin


class Statistic(Plugin):
    """Summaries are JSON values. The result must not depend on the order of the merges."""

    #: If false, it is computed only when a step asks for it or an `Array` names it.
    automatic: ClassVar[bool] = True

    def summarize(self, *args: Any, **kwargs: Any) -> Any:
        """Take one keyword argument per field read, and return that utterance's summary."""
        raise NotImplementedError

    def merge(self, left: Any, right: Any) -> Any:
        """Combine two summaries. It may change and return `left`."""
        raise NotImplementedError

    def finish(self, summary: Any) -> Any:
        """Turn the summary of the whole corpus into the value that is kept."""
        return summary
