"""`export --to audiofolder`"""

import glob
import shlex
from pathlib import Path

from speechbuild import Export
from speechbuild_exports.clip_list import ClipList, SampleRate
from speechbuild_exports.clips import Clip

# Its place in the shards says nothing of a clip, and its file tells its length and rate.
_NOT_COPIED = ("shard", "members", "bucket", "key", "split", "duration", "sample_rate")


class AudioFolder(ClipList):
    """Hugging Face's AudioFolder: FLAC files and metadata.parquet in a folder for each split."""

    name = "audiofolder"
    extension = "flac"
    run_in = "an environment with datasets[audio]"

    #: The rate of the files, in Hz. By default the dataset's.
    sample_rate: SampleRate | None = None

    def rate(self) -> int | None:
        return self.sample_rate

    def folder_of(self, split: str) -> str:
        return split

    def write_list(self, export: Export, folder: Path, split: str, clips: list[Clip]) -> list[Path]:
        """Write Parquet, since `datasets` guesses the types of CSV and JSON anew in each split."""
        import pyarrow as pa
        import pyarrow.compute
        import pyarrow.parquet

        index, arrays = export.dataset.index, export.stored_fields
        keys = pa.array([clip.fields["key"] for clip in clips])
        left_out = {*_NOT_COPIED, *arrays, *(f"{name}_len" for name in arrays)}
        scalars = index.drop_columns(left_out.intersection(index.column_names))
        scalars = scalars.take(pyarrow.compute.index_in(keys, index["key"].combine_chunks()))
        columns = {"file_name": [Path(clip.path).name for clip in clips]}
        for name in scalars.column_names:
            columns[_column_name(export, name)] = scalars[name]
        columns["duration"] = pa.array([clip.duration for clip in clips])
        for name, numbering in export.dataset.numberings.items():
            if numbering.field == "speaker" and name not in columns:
                columns[name] = [clip.fields[name] for clip in clips]
        path = folder / split / "metadata.parquet"
        with open(path, "xb") as file:
            pyarrow.parquet.write_table(pa.table(columns), file)
        return [path]

    def data_files(self, export: Export) -> dict[str, str]:
        return {split: f"{glob.escape(split)}/*" for split in self._lists}

    def next_command(self, export: Export) -> str:
        program = "import sys, datasets; print(datasets.load_dataset(sys.argv[1]))"
        return shlex.join(["python", "-c", program, str(export.output)])


def _column_name(export: Export, name: str) -> str:
    """Return a field's column. `datasets` loads audio from any name that ends in file_name."""
    if not name.endswith(("file_name", "file_names")):
        return name
    other = export.unused_name(f"{name}_")
    export.note(f"{name!r} has another meaning in this format, so it is called {other!r}")
    return other
