from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from speechbuild import BadRow, Url, Utterance
from speechbuild_corpora.reading.columns import ALIASES, AUDIO, plain_name
from speechbuild_corpora.reading.files import Places, root_of
from speechbuild_corpora.reading.json_rows import read_json_rows
from speechbuild_corpora.reading.lists import recognise_lists
from speechbuild_corpora.reading.parts import SourceSettings
from speechbuild_corpora.reading.path_ids import IdMaker, PathIds
from speechbuild_corpora.reading.rows import Row, RowSource, listed_row

_OWN = (AUDIO, "id", "text", "normalized_text", "speaker", "duration", "offset", "label", "lang")
_FIELDS = {name: name for name in _OWN} | {"text_normalized": "normalized_text"}
# Its metadata.jsonl is a table in all but form.
_HUGGING_FACE = {name: field for field in ALIASES for name in ALIASES[field]} | {"file_name": AUDIO}


class Manifest(RowSource):
    """NeMo manifests: JSON Lines or a JSON array, with `audio_filepath` and any other columns."""

    name = "manifest"
    recognition_order = 1

    #: The manifests.
    path: Places
    #: What audio paths are relative to; by default each manifest's folder.
    audio_root: Url | Path | None = None

    @classmethod
    def recognise(cls, path: Path) -> list[SourceSettings]:
        """Recognise JSON lists whose first rows name audio that exists."""
        return recognise_lists(cls, path, (".json", ".jsonl", ".json.gz", ".jsonl.gz", ".manifest"))

    def utterances(self) -> Iterator[Utterance | BadRow]:
        """Yield each row of each manifest."""
        return self._rows(PathIds(self._rows, self.audio_root is not None))

    def _rows(self, make_id: IdMaker) -> Iterator[Utterance | BadRow]:
        for file in self._finder.expand_places(self.path):
            self._parts.add(file.name)
            yield from self._cut(self._read(file, make_id), {})

    def _read(self, file: Path | Url, make_id: IdMaker) -> Iterator[Row | BadRow]:
        root = root_of(self.audio_root or file.parent)
        for item in read_json_rows(file):
            if isinstance(item, BadRow):
                yield item
                continue
            origin, row = item
            for written, field in _respelt(tuple(row)):
                row[field] = row.pop(written)
            yield listed_row(row, root, origin, make_id)


@lru_cache(maxsize=64)
def _respelt(keys: tuple[str, ...]) -> list[tuple[str, str]]:
    """Return each key that is one of our columns under another spelling, with that column."""
    fields = _HUGGING_FACE | _FIELDS if "file_name" in keys else _FIELDS
    spellings = {fields.get(plain_name(key)): key for key in keys}
    return [(key, field) for field, key in spellings.items() if field and field not in keys]
