import hashlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from speechbuild import BadRow, Origin, RecipeError, Recording, Source, Utterance
from speechbuild_corpora.reading.json_rows import read_json_rows
from speechbuild_corpora.reading.own_exports import OwnIds, remove_derived
from speechbuild_corpora.reading.parts import SourceSettings

#: The checksums of the export's lists, and then each clip's file and fields.
_CLIPS = ".speechbuild-clips.jsonl"


class Export(Source):
    """An export of audio files and lists, with the ids, texts and speakers that its lists lack."""

    name = "export"
    recognition_order = -1

    #: The export's folder.
    path: Path
    #: Read only the clips that were in this split. It is needed if the export has several.
    subset: str | None = None

    @classmethod
    def recognise(cls, path: Path) -> list[SourceSettings]:
        """Recognise an export whose lists are as it wrote them. Other sources read edited lists."""
        if not (path / _CLIPS).is_file():
            return []
        with suppress(RecipeError):
            splits = {fields["split"] for _, _, fields in _read_clips(path)}
            sources = []
            for split in sorted(splits, key=lambda each: (not each.startswith("train"), each)):
                settings = {"path": path, "subset": split, "name": split}
                sources.append(settings if split == "train" else settings | {"split": split})
            return sources
        return []

    def utterances(self) -> Iterator[Utterance | BadRow]:
        """Yield each clip. Raise RecipeError if a list was edited, or splits would be mixed."""
        own_ids = OwnIds(lambda: (fields["id"] for _, _, fields in _read_clips(self.path)))
        splits = set()
        for origin, audio, fields in _read_clips(self.path):
            if self.subset not in (None, fields["split"]):
                continue
            splits.add(fields["split"])
            if len(splits) > 1:
                raise RecipeError(
                    f"{self.path} has the splits {' and '.join(sorted(splits))}. Give each a "
                    "source with its `subset`, as `speechbuild init` does."
                )
            name = own_ids(fields["source"], fields.pop("id"))
            seconds = fields.pop("duration", None)
            remove_derived(fields)
            yield Utterance(name, Recording(self.path / audio), fields, origin, seconds)


def _read_clips(folder: Path) -> Iterator[tuple[Origin, str, dict[str, Any]]]:
    """Yield the line, the file and the fields of each clip, once the lists are found unchanged."""
    for item in read_json_rows(folder / _CLIPS):
        match item:
            case (Origin(), {"lists": dict(checksums)}):
                _refuse_edited(folder, checksums)
            case (
                Origin() as origin,
                {"audio": str(audio), "fields": {"id": _, "source": _, "split": str()} as fields},
            ):
                yield origin, audio, fields
            case _:
                raise RecipeError(f"{folder / _CLIPS} is damaged. Export the dataset again.")


def _refuse_edited(folder: Path, checksums: dict[str, str]) -> None:
    for name, checksum in checksums.items():
        file = folder / name
        if not file.is_file() or hashlib.sha256(file.read_bytes()).hexdigest() != checksum:
            raise RecipeError(
                f"{file} has changed since it was exported, and this source would ignore the "
                "change. `speechbuild init` writes the sources that read the lists as they are."
            )
