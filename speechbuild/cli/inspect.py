"""`speechbuild inspect`"""

import io
import math
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from speechbuild.cache.files import atomic_write
from speechbuild.cli import options
from speechbuild.cli.terminal import hours, inert, reporting_errors, show, table
from speechbuild.dataset.format import read_dropped, read_findings, read_flagged
from speechbuild.dataset.reader import DatasetReader
from speechbuild.dataset.sample import describe_value
from speechbuild.errors import DatasetError, explaining_faults

_LONGEST_BAR = 30


def inspect_command(
    folder: options.DatasetFolder,
    utterance: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="An utterance's id or key.")
    ] = None,
    save: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write the utterance's audio as .wav or .flac."),
    ] = None,
) -> None:
    """Print an overview of a dataset, or all that it holds about one utterance."""
    if save and (utterance is None or save.suffix.lower() not in (".wav", ".flac")):
        raise typer.BadParameter("give an ID, and a file such as clip.wav", param_hint="--save")
    with reporting_errors(as_json=False), explaining_faults():
        dataset = DatasetReader(folder)
        blocks = _overview(dataset) if utterance is None else _utterance(dataset, utterance)
        if save and utterance is not None:
            blocks.append([_save_audio(dataset, utterance, save.expanduser())])
    show(blocks)


def _overview(dataset: DatasetReader) -> list[list[str]]:
    info = dataset.info
    seconds = sum(split["duration"] for split in info["splits"].values())
    steps = info["provenance"]["steps"]
    heading = [
        inert(f"{info['name']}: {len(dataset):,} utterances, {hours(seconds / 3600)}"),
        inert(f"steps: {', '.join(step['name'] for step in steps)}"),
        *(inert(f"warning: {note}") for step in steps for note in step.get("notes", ())),
    ]
    splits: list[list[object]] = [["split", "utterances", "hours", "shards", "MB"]]
    for name, split in info["splits"].items():
        sizes = [shard["bytes"] for shard in info["shards"] if shard["split"] == name]
        duration = f"{split['duration'] / 3600:.3f}"
        splits.append([name, split["count"], duration, len(sizes), f"{sum(sizes) / 1e6:,.1f}"])
    fields: list[list[object]] = [["field", "dtype", "time axis", "per second", "pad"]]
    for name, field in info["fields"].items():
        axis = "" if field["time_axis"] is None else field["time_axis"]
        rate = f"{field['rate']:g}" if field["rate"] else ""
        fields.append([name, field["dtype"], axis, rate, str(field["pad"])])
    checks = [
        [name, each.get("summary", "passed")] for name, each in read_findings(dataset.path).items()
    ]
    return [
        heading,
        table(splits, numbers=(1, 2, 3, 4)),
        table(fields, numbers=(2, 3, 4)),
        table(_buckets(info), numbers=(0, 2)),
        _reasons("dropped", info["dropped"]),
        _reasons("flagged", info["flagged"]),
        table(checks),
    ]


def _reasons(title: str, counts: dict[str, int]) -> list[str]:
    if not counts:
        return []
    return table([[title, "utterances"], *counts.items()], numbers=(1,))


def _buckets(info: dict[str, Any]) -> list[list[object]]:
    counts = np.sum([shard["bucket_counts"] for shard in info["shards"]], axis=0).tolist()
    edges = [0, *info["buckets"], float("inf")]
    rows: list[list[object]] = [["bucket", "seconds", "utterances", ""]]
    for number, count in enumerate(counts):
        if count:
            bar = "#" * math.ceil(_LONGEST_BAR * count / max(counts))
            rows.append([number, f"{edges[number]:.2f} to {edges[number + 1]:.2f}", count, bar])
    return rows


def _utterance(dataset: DatasetReader, wanted: str) -> list[list[str]]:
    blocks = []
    for row in dataset.find_rows(wanted):
        sample = dataset[row] | dataset.index_reader.read_row(row, ["shard"])
        order = sorted(sample, key=lambda name: (name != "id", name in dataset.info["fields"]))
        blocks.append(table([[name, describe_value(sample[name])] for name in order]))
    for title, lines in (
        ("flagged", read_flagged(dataset.path)),
        ("dropped", read_dropped(dataset.path)),
    ):
        blocks += [[title, *table(list(line.items()))] for line in lines if line["id"] == wanted]
    if not blocks:
        example = dataset.index_reader.read_row(0, ["id"])["id"]
        raise DatasetError(
            f"{dataset.path} has no utterance {wanted!r}. Its ids look like {example!r}."
        )
    return blocks


def _save_audio(dataset: DatasetReader, wanted: str, file: Path) -> str:
    """Write one utterance's audio, and return a line that says so."""
    import soundfile

    dataset.require_fields(["audio"], "--save")
    try:
        sample = dataset.read(dataset.find_row(wanted), ["audio"], decode_audio=False)
    except KeyError as error:
        raise DatasetError(f"--save: {error.args[0]} A dropped clip has no audio here.") from None
    pcm, rate = soundfile.read(io.BytesIO(sample["audio"]), dtype="int16")
    with atomic_write(file) as stream:
        soundfile.write(stream, pcm, rate, "PCM_16", format=file.suffix[1:])
    return inert(f"Wrote {file}")
