from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from speechbuild import BuildError, CorpusStep, Table
from speechbuild_curation.speakers.clustering import Vectors, cluster
from speechbuild_curation.speakers.names import inherited_names, new_name

#: Chosen by benchmarks/speakers.py.
RESEMBLYZER_THRESHOLD = 0.75
#: A shorter clip tells too little of its voice.
_SHORT_SECONDS = 1.5


class FindSpeakers(CorpusStep):
    """Give a speaker to each clip without one, and score how well the others fit theirs."""

    name = "find_speakers"
    version = 1
    reads = ("speaker_embedding",)
    optional_reads = ("speaker",)
    writes = ("speaker", "speaker_match")
    score_directions: ClassVar = {"speaker_match": "higher"}
    remembers = "speaker"
    libraries = ("numpy",)

    #: The least mean cosine similarity of two groups of clips with one voice. By default 0.75,
    #: which suits `resemblyzer`. Other models need their own.
    threshold: float | None = Field(None, gt=0, le=1)

    def process_corpus(self, table: Table) -> Iterator[dict[str, Any]]:
        """Yield each row's speaker, with its match if the speaker was given."""
        speakers = list(table["speaker"])
        labelled = _rows_by_name(speakers, range(len(table)))
        unlabelled = [row for row, name in enumerate(speakers) if not name]
        matches: dict[int, float] = {}
        means = {}
        for name, rows in labelled.items():
            vectors = _unit_vectors(table, rows)
            means[name] = vectors.mean(axis=0, dtype=np.float64).astype(np.float32)
            if len(rows) > 1:
                # The mean similarity to all the speaker's clips, less the 1 to the clip itself.
                to_others = (vectors @ means[name] * len(rows) - 1) / (len(rows) - 1)
                matches.update(zip(rows, to_others.tolist(), strict=True))
        if unlabelled:
            _warn_of_short_clips(table, unlabelled)
            for name, rows in self._find_voices(table, unlabelled, means):
                for row in rows:
                    speakers[row] = name
        for row, speaker in enumerate(speakers):
            match = round(matches[row], 3) if row in matches else None
            yield {"speaker": speaker, "speaker_match": match}

    def keep_names(self, table: Table, old: Sequence[Any], new: Sequence[Any]) -> list[Any]:
        """Give each found voice the name that most of its clips had."""
        labels = set(filter(None, table["speaker"]))
        voices = _rows_by_name(new, (row for row, name in enumerate(new) if name not in labels))
        names = inherited_names(voices, old, labels)
        taken = labels | set(names.values())
        kept = list(new)
        for voice, rows in voices.items():
            name = names.get(voice) or new_name(_keys(table, rows), taken)
            taken.add(name)
            for row in rows:
                kept[row] = name
        return kept

    def _find_voices(
        self, table: Table, rows: list[int], labelled: dict[str, Vectors]
    ) -> Iterator[tuple[str, list[int]]]:
        """Yield each voice's name and rows. A labelled speaker's voice takes that label."""
        vectors = _unit_vectors(table, rows)
        threshold = self.threshold or _default_threshold(vectors)
        clusters, means = cluster(vectors, threshold)
        members: list[list[int]] = [[] for _ in means]
        for row, number in zip(rows, clusters.tolist(), strict=True):
            members[number].append(row)
        labels, taken = list(labelled), set(labelled)
        label_means = np.array(list(labelled.values()), np.float32).reshape(-1, vectors.shape[1])
        for own_rows, mean in zip(members, means, strict=True):
            similarities = label_means @ mean
            if labels and similarities.max() >= threshold:
                name = labels[similarities.argmax()]
            else:
                name = new_name(_keys(table, own_rows), taken)
                taken.add(name)
            yield name, own_rows


def _rows_by_name(names: Sequence[Any], rows: Iterable[int]) -> dict[str, list[int]]:
    groups = defaultdict(list)
    for row in rows:
        if names[row]:
            groups[names[row]].append(row)
    return groups


def _keys(table: Table, rows: list[int]) -> Iterator[str]:
    return (f"{table.sources[row]}\n{table.ids[row]}" for row in rows)


def _unit_vectors(table: Table, rows: list[int]) -> Vectors:
    embeddings = table["speaker_embedding"]
    size = np.size(embeddings[0])
    vectors = np.empty((len(rows), size), np.float32)
    for place, row in enumerate(rows):
        vector = np.ravel(embeddings[row])
        if vector.dtype.kind not in "fiu" or len(vector) != size:
            raise BuildError(
                f"find_speakers needs a speaker_embedding of {size} numbers for every clip, "
                f"and {table.ids[row]!r} has another"
            )
        vector = vector.astype(np.float32)
        vectors[place] = vector / (np.linalg.norm(vector) or 1)
    return vectors


def _default_threshold(vectors: Vectors) -> float:
    """Return the threshold for Resemblyzer, whose 256 numbers are never negative."""
    if vectors.shape[1] != 256 or vectors.min() < 0:
        raise BuildError(
            "find_speakers needs a `threshold`, since these embeddings are not those of the "
            "default model. Set it to the cosine similarity at which your model takes two clips "
            "for one speaker. The embeddings are cached."
        )
    return RESEMBLYZER_THRESHOLD


def _warn_of_short_clips(table: Table, rows: list[int]) -> None:
    count = sum(0 < table.durations[row] < _SHORT_SECONDS for row in rows)
    if count:
        table.warn(
            f"{count:,} of the clips without a speaker are under {_SHORT_SECONDS} s, "
            "which is too short to tell a voice reliably"
        )
