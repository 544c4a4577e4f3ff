"""Builds a small dataset for a test."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from speechbuild.audio import encode_flac
from speechbuild.builder import build
from speechbuild.loader.dataset import Dataset, open_dataset
from speechbuild.testing.samples import sample_utterances


@contextmanager
def build_samples(
    steps: Sequence[Any],
    utterances: Iterable[Mapping[str, Any]] | None = None,
    *,
    plugins: Sequence[str | os.PathLike[str]] = (),
    **recipe: Any,
) -> Iterator[Dataset]:
    """Build a dataset in this process, in a folder that lasts as long as the `with` block.

    `steps` and any other keys are as in a recipe. Each utterance has `audio` and any columns.
    """
    with TemporaryDirectory(prefix="speechbuild-") as name:
        folder, lines = Path(name), []
        for number, fields in enumerate(sample_utterances() if utterances is None else utterances):
            (folder / f"{number}.flac").write_bytes(encode_flac(fields["audio"]))
            columns = {key: fields[key] for key in fields if key not in ("audio", "recording")}
            lines.append(json.dumps({"audio_filepath": f"{number}.flac"} | columns))
        (folder / "manifest.jsonl").write_text("\n".join(lines))
        keys = {
            "name": "samples",
            "plugins": list(map(os.path.abspath, plugins)),
            "sources": [{"manifest": {"path": "manifest.jsonl"}}],
            "steps": list(steps),
            "report": False,
        }
        text = json.dumps(keys | recipe, indent=1, default=os.path.abspath, ensure_ascii=False)
        (folder / "recipe.yaml").write_text(text, encoding="utf-8")
        summary = build(folder / "recipe.yaml", workers=1, progress=False, debug=True)
        yield open_dataset(summary["output"])
