"""Exporting an hour's speech for F5-TTS: the first time, again, and with one clip fewer.

SPEECHBUILD_CORPORA=/data/corpora python -m benchmarks.exports
"""

import json
import resource
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.corpora import varied_speech
from benchmarks.processes import speechbuild


def export(dataset: Path, label: str) -> float:
    """Print what an export did, and return its seconds of CPU."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    result = speechbuild("export", dataset, "--to", "f5")
    cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    print(f"{label}: {cpu:.1f} s of CPU, {result.summary['files']}", flush=True)
    return cpu


def measure(work: Path) -> None:
    (work / "clips").mkdir()
    corpus, recipe = varied_speech(work / "clips", 3600), work / "recipe.yaml"
    sources = [{"manifest": {"path": str(corpus.manifest)}}]
    keys = {"name": "hour", "report": False, "sources": sources, "steps": ["resample"]}
    recipe.write_text(json.dumps(keys))
    dataset = Path(speechbuild("build", recipe, "--workers", 1).summary["output"])
    first = export(dataset, f"first export of {len(corpus.rows)} clips")
    again = export(dataset, "again")
    corpus.manifest.write_text("".join(json.dumps(row) + "\n" for row in corpus.rows[1:]))
    speechbuild("build", recipe, "--workers", 1)
    export(dataset, "with one clip fewer")
    print(f"again is {first / again:.1f} times as fast as the first export")


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        measure(Path(folder))
