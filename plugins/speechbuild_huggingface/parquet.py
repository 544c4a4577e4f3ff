"""`export --to parquet`"""

from pathlib import Path
from typing import Any

from speechbuild import DatasetError, DatasetReader, Export, Exporter, RecipeError
from speechbuild_huggingface import orpheus
from speechbuild_huggingface.pretrained import load_pretrained


class Parquet(Exporter):
    """Parquet files with a card, which Hugging Face's `datasets` loads as a folder."""

    name = "parquet"

    #: The name or folder of the tokenizer for Orpheus's `input_ids`. By default the dataset's.
    tokenizer: str | None = None

    def prepare(self, export: Export) -> None:
        from speechbuild_huggingface.parquet_writer import ParquetWriter

        self._writer = ParquetWriter(export, self._load_orpheus_tokenizer(export))

    def write(self, export: Export, folder: Path) -> None:
        (folder / "data").mkdir()
        for split in export.dataset.info["splits"]:
            for number, rows in enumerate(export.parts(split)):
                self._writer.write(folder / f"data/{split}-{number:06d}.parquet", rows)

    def data_files(self, export: Export) -> dict[str, str]:
        # `test-*` would also find the files of `test-other`.
        digits = "[0-9]" * 6
        return {split: f"data/{split}-{digits}.parquet" for split in export.dataset.info["splits"]}

    def _load_orpheus_tokenizer(self, export: Export) -> Any:
        """Return the tokenizer for Orpheus's rows, or None if the export is to have none."""
        dataset = export.dataset
        if not _has_orpheus_codes(dataset):
            if self.tokenizer:
                raise RecipeError(
                    f"--tokenizer is for Orpheus, and {dataset.path} has no SNAC codes of three "
                    "levels, laid out as frames or orpheus"
                )
            return None
        given = self.tokenizer or orpheus.find_shipped_tokenizer(dataset)
        if not given:
            export.note("there are no input_ids for Orpheus, since no --tokenizer was given")
            return None
        try:
            return load_pretrained(given, "AutoTokenizer")
        except (OSError, ValueError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise RecipeError(f"cannot load the tokenizer {given}: {cause}") from None


def _has_orpheus_codes(dataset: DatasetReader) -> bool:
    if "snac_len" not in dataset.index.column_names:
        return False
    first_row = dataset.index["snac_len"].is_valid().index(True).as_py()
    try:
        orpheus.speech_ids(dataset.read(first_row, ["snac"])["snac"])
    except DatasetError:
        return False
    return True
