"""Finds an exporter, verifies the dataset, and has the exporter write it."""

import json
import os
import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from speechbuild.api.exporter import Export, Exporter
from speechbuild.dataset import format, hub
from speechbuild.dataset.reader import DatasetReader
from speechbuild.dataset.verification import verify
from speechbuild.errors import BuildError, DatasetError, RecipeError, SpeechbuildError, describe
from speechbuild.export.output import OutputFolder
from speechbuild.loader.options import parse_options
from speechbuild.registry import PluginError, Registry
from speechbuild.report.rendering import as_markdown


def make_exporter(name: str, settings: Mapping[str, Any], plugin_files: Sequence[Path]) -> Exporter:
    """Return the exporter of this name with these settings, or raise RecipeError."""
    try:
        cls = Registry(file.absolute() for file in plugin_files).find(Exporter, name)
    except PluginError as error:
        hint = "" if plugin_files else " An exporter in a local file needs --file."
        raise RecipeError(f"{error}{hint}") from None
    try:
        return parse_options(cls, settings, context={"folder": Path.cwd()})
    except (TypeError, ValueError) as error:
        raise RecipeError(f"--to {name}: {error}") from None


def export_dataset(
    folder: Path, exporter: Exporter, output: Path | None, report: Callable[[int, int], None]
) -> dict[str, Any]:
    """Export the dataset in `folder`, and return the summary that `export --json` prints.

    `report` is called with the number of samples that are done, and the number in all.
    """
    dataset = DatasetReader(folder)
    output = (output or Path(f"{os.path.abspath(folder)}-{exporter.name}")).resolve()
    target = OutputFolder(output)
    target.refuse_unsuitable()
    target.refuse_another_dataset(dataset.info["name"])
    export = Export(dataset, report, output=output, reuse=target.reuse)
    for note in (*_step_notes(dataset), *exporter.notes):
        export.note(note)
    dataset.require_fields(exporter.reads, f"--to {exporter.name}")
    with _explaining_bugs(exporter):
        exporter.prepare(export)
    _refuse_damaged(folder)
    with target.staging() as staging:
        _copy_description(dataset, staging)
        with _explaining_bugs(exporter):
            exporter.write(export, staging)
            data_files = dict(exporter.data_files(export))
            command = exporter.next_command(export)
        if data_files:
            (staging / format.CARD).write_text(_card(dataset, data_files), encoding="utf-8")
        _list_left_out(export, staging)
        dataset.shard_reader.check_not_rebuilt()
        update = target.publish()
    lost = Counter(each["split"] for each in export.left_out)
    splits = dataset.info["splits"]
    return {
        "output": str(output),
        "splits": {name: split["count"] - lost[name] for name, split in splits.items()},
        "left_out": dict(Counter(each["reason"] for each in export.left_out)),
        "files": {name: getattr(update, name) for name in ("written", "unchanged", "removed")},
        "notes": export.notes + update.notes,
        "next": command,
    }


def _list_left_out(export: Export, folder: Path) -> None:
    """Write left_out.jsonl if any sample was left out, and add a note for each reason."""
    lines = sorted(export.left_out, key=lambda each: (each["source"], each["id"]))
    if not lines:
        return
    with open(folder / format.LEFT_OUT, "w", encoding="utf-8") as file:
        file.writelines(json.dumps(each, ensure_ascii=False) + "\n" for each in lines)
    for reason, count in Counter(each["reason"] for each in lines).most_common():
        first = next(each for each in lines if each["reason"] == reason)
        export.note(f"{count:,} left out as {reason}, such as {first['id']}: {first['detail']}")


def _refuse_damaged(folder: Path) -> None:
    """Raise if the dataset is damaged. An export copies bytes, and has no checksums of its own."""
    problems = verify(folder, lambda done, total: None).problems
    if problems:
        name = next(iter(problems))
        raise DatasetError(f"{folder / name}: {problems[name]}. Build the dataset again.")


def _copy_description(dataset: DatasetReader, folder: Path) -> None:
    """Copy dataset.json and the files that statistics wrote."""
    shutil.copyfile(dataset.path / format.DESCRIPTION, folder / format.DESCRIPTION)
    for name in dataset.info["files"]:
        if name.startswith(f"{format.STATISTICS}/"):
            (folder / format.STATISTICS).mkdir(exist_ok=True)
            shutil.copyfile(dataset.path / name, folder / name)


def _step_notes(dataset: DatasetReader) -> list[str]:
    """Return the caveats that the dataset's steps recorded."""
    return [note for step in dataset.info["provenance"]["steps"] for note in step.get("notes", ())]


def _card(dataset: DatasetReader, data_files: dict[str, str]) -> str:
    paragraphs = [
        hub.front_matter(dataset.info["name"], data_files),
        "Exported by speechbuild. Give this folder to `datasets.load_dataset`. `dataset.json` has "
        "its steps and statistics.",
        *(f"**Warning:** {as_markdown(note)}" for note in _step_notes(dataset)),
    ]
    return "\n\n".join(paragraphs) + "\n"


@contextmanager
def _explaining_bugs(exporter: Exporter) -> Iterator[None]:
    """Report an exporter's exception with the exporter's own frames."""
    try:
        yield
    except (SpeechbuildError, OSError, MemoryError):
        raise
    except Exception as error:
        raise BuildError(f"the exporter {exporter.name} failed: {describe(error)}") from error
