"""A first build and a rebuild from one tar of an hour's speech, plain and gzipped.

SPEECHBUILD_CORPORA=/data/corpora python -m benchmarks.compressed_tars
"""

import io
import resource
import tarfile
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.corpora import Corpus, varied_speech
from benchmarks.processes import speechbuild

RECIPE = "name: {0}\ncache: cache-{0}\nreport: false\nsources: [webdataset: {{path: {1}}}]\n"
STEPS = "steps: [resample: {sample_rate: 16000}]\n"


def write_tar(path: Path, corpus: Corpus) -> None:
    with tarfile.open(path, "w:gz" if path.suffix == ".gz" else "w") as tar:
        for number, row in enumerate(corpus.rows):
            audio, text = corpus.manifest.parent / row["audio_filepath"], row["text"].encode()
            tar.add(audio, f"{number}{audio.suffix}")
            entry = tarfile.TarInfo(f"{number}.txt")
            entry.size = len(text)
            tar.addfile(entry, io.BytesIO(text))


def measure(work: Path) -> None:
    (work / "clips").mkdir()
    corpus = varied_speech(work / "clips", 3600)
    for name, tar in (("plain", "a.tar"), ("gzipped", "a.tar.gz")):
        write_tar(work / tar, corpus)
        # The stat of a file that has just been written is not trusted.
        time.sleep(2.5)
        recipe = work / f"{name}.yaml"
        recipe.write_text(RECIPE.format(name, tar) + STEPS)
        for build in ("first build", "nothing to do"):
            before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            result = speechbuild("build", recipe, "--workers", 2)
            cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
            if result.summary["kept"] != len(corpus.rows):
                raise SystemExit(f"expected {len(corpus.rows)} clips, but got {result.summary}")
            print(f"{name}, {build}: {result.seconds:.1f} s, {cpu:.1f} s of CPU", flush=True)
    print(f"{len(corpus.rows)} clips, {(work / 'a.tar').stat().st_size / 1e6:.0f} MB")


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        measure(Path(folder))
