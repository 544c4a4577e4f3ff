from collections.abc import Iterable, Mapping
from typing import Any, Self

from xxhash import xxh3_64_hexdigest

from speechbuild import Numbering, Utterance


class Speakers(Numbering):
    """Rows without a speaker count as one, so that a lone voice has a number too."""

    name = "speakers"
    version = 1
    optional_reads = ("speaker",)
    gives = "speaker_id"

    def summarize(self, speaker: str | None) -> dict[str, int]:
        """Count one utterance for its speaker."""
        return {speaker or "": 1}


class Labels(Numbering):
    name = "labels"
    version = 1
    reads = ("label",)
    gives = "label_id"


class Sources(Numbering):
    """In the order of the recipe.

    A source without a `name` is called after its place, so a new one can take an old one's name.
    The lowest hash of each one's ids, its *mark*, shows where its clips have gone.
    """

    name = "sources"
    version = 1
    reads = ("source", "id")
    gives = "dataset_id"

    #: The sources' names in the order of the recipe. The build fills this in.
    listed: tuple[str, ...] = ()

    def prepare_for(self, sources: Mapping[str, Iterable[Utterance]]) -> Self:
        """Record the sources' names in the order of the recipe."""
        return self.model_copy(update={"listed": tuple(sources)})

    def summarize(self, source: str, id: str) -> dict[str, Any]:
        """Return a count of 1 and the hash of the id, under the source's name."""
        return {source: [1, xxh3_64_hexdigest(id.encode())]}

    def merge(self, left: dict[str, Any], right: dict[str, Any]) -> dict[str, Any]:
        """Add each source's counts, and keep its lowest hash."""
        for source, (count, mark) in right.items():
            before, lowest = left.get(source, (0, mark))
            left[source] = [before + count, min(lowest, mark)]
        return left

    def order(self, found: list[str]) -> list[str]:
        """Return the sources in the order of the recipe."""
        return list(self.listed)

    def finish(self, summary: dict[str, Any]) -> dict[str, Any]:
        """Return the numbering, with each source's mark."""
        counts = {source: count for source, (count, _) in summary.items()}
        marks = {source: mark for source, (_, mark) in summary.items()}
        return super().finish(counts) | {"marks": marks}

    def keep_numbers(self, old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
        """Keep the old numbers. A rebuild follows each source by its audio, not its mark."""
        return super().extend(old, new)

    def extend(self, old: dict[str, Any], new: dict[str, Any] | None) -> dict[str, Any]:
        """Keep the old numbers. Raise ValueError if a source's clips have another name now."""
        before = old["marks"]
        now = new["marks"] if new else {}
        for name, mark in before.items():
            for other in (each for each in now if now[each] == mark != before.get(each)):
                if now.get(name) != mark:
                    raise ValueError(
                        f"the clips of its source {name!r} are now in {other!r}, which gives them "
                        f"another dataset_id and other splits. Give that source `name: {name}`, "
                        "and any new source a name of its own."
                    )
        return super().extend(old, new)
