"""How long the review page takes with a million clips, as Chromium sees it.

    SPEECHBUILD_CORPORA=/data/corpora python -m benchmarks.review

The dataset is a build of 320 LJ Speech clips whose lists are then made a million rows long. Each
row has an id, a text and scores of its own, and the audio of one of those clips.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet
from playwright.sync_api import Page, sync_playwright

from benchmarks.processes import Report, digits_folder, speechbuild
from speechbuild.dataset import format
from speechbuild.shards.review_files import DROPS
from speechbuild.sources.sample_digests import load_digests

KEPT, DROPPED, SPEAKERS, WORDS = 900_000, 100_000, 5000, 18
STARTS, REPEATS = 5, 5
#: Runs an action in the page, and gives the seconds until a test holds and that is painted.
TIMER = """async ([action, test]) => {
    const by = (id) => document.getElementById(id);
    const press = (key, target = by("table")) =>
        target.dispatchEvent(new KeyboardEvent("keydown", {key, bubbles: true}));
    const [row, sound, start] = [by("rows").firstChild, by("player").src, performance.now()];
    eval(action);
    do await new Promise(setTimeout); while (!eval(test));
    await new Promise(requestAnimationFrame);
    await new Promise(setTimeout);
    return (performance.now() - start) / 1000;
}"""
NEW_ROWS = "by('rows').firstChild !== row"
NEW_SOUND = (
    "by('player').src !== sound && by('player').readyState >= 3 && !by('player').paused"
    " && !by('picture').classList.contains('waiting')"
)


def build_seed(work: Path) -> list[str]:
    """Build the small dataset, and return the words of its texts."""
    corpus, rows = digits_folder().with_name("ljspeech"), []
    for line in (corpus / "metadata.csv").read_text().splitlines():
        name, _, text = line.split("|")
        (path,) = corpus.glob(f"wavs/{name}.*")
        row = {"audio_filepath": str(path), "text": text, "heard": text, "speaker": "a"}
        rows += [row | {"id": f"{name}-{at}", "offset": at / 100} for at in range(10)]
    (work / "manifest.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    recipe = {
        "name": "large",
        "sources": [{"manifest": {"path": "manifest.jsonl"}}],
        "review": "decisions.jsonl",
        "steps": ["resample", "quality", {"filter": {"where": {"snr_db": {"min": 35}}}}, "text"],
        "report": False,
    }
    (work / "recipe.yaml").write_text(json.dumps(recipe))
    speechbuild("build", work / "recipe.yaml")
    return " ".join(str(row["text"]) for row in rows).split()


def enlarge(folder: Path, words: list[str]) -> None:
    """Make the lists of a dataset a million rows long."""
    rng, info = np.random.default_rng(0), format.read_description(folder)
    drawn = np.array(words, object)[rng.integers(len(words), size=(KEPT + DROPPED, WORDS))]
    texts = [" ".join(each) for each in drawn]
    ids = [f"book{n // 1000:04}/chapter{n // 50 % 20:02}/{n:07}" for n in range(KEPT + DROPPED)]
    rng.shuffle(ids)
    seed = pyarrow.parquet.read_table(folder / format.INDEX)
    index = seed.take(np.arange(KEPT) % len(seed))
    keys = [format.sample_key("manifest", name) for name in ids[:KEPT]]
    columns: dict[str, Any] = dict.fromkeys(("text", "raw_text", "heard"), texts[:KEPT])
    columns |= {"key": keys, "speaker": [f"voice{n}" for n in rng.integers(SPEAKERS, size=KEPT)]}
    columns["id"] = ids[:KEPT]
    for score in info["scores"]:
        columns[score] = index[score].to_numpy() * rng.lognormal(0, 0.05, KEPT)
    for name, values in columns.items():
        index = index.set_column(index.column_names.index(name), name, pa.array(values))
    pyarrow.parquet.write_table(index, folder / format.INDEX, row_group_size=4096)

    digests = np.resize(load_digests(folder / format.DIGESTS), KEPT)
    digests["key"] = digests["row"] = np.sort(np.array([int(key[:16], 16) for key in keys], "u8"))
    digests["recording"] = rng.integers(1, 2**63, KEPT)
    np.save(folder / format.DIGESTS, digests)
    drop = json.loads((folder / format.REVIEW / DROPS).read_text().partition("\n")[0])
    with open(folder / format.REVIEW / DROPS, "wb") as file:
        for name, text in zip(ids[KEPT:], texts[KEPT:], strict=True):
            fields = drop["fields"] | {"text": text, "heard": text}
            key = format.sample_key("manifest", name)[:16]
            line = drop | {"id": name, "row": key, "recording": key, "fields": fields}
            file.write(msgspec.json.encode(line) + b"\n")


@contextmanager
def serving(work: Path) -> Iterator[str]:
    command = [sys.executable, "-m", "speechbuild", "review", str(work / "recipe.yaml")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            assert server.stdout
            yield server.stdout.readline().decode().strip()
        finally:
            server.terminate()


def actions() -> dict[str, tuple[list[str], str]]:
    """Return each measure's actions, with the test that shows one to be done."""
    search = "by('search').value = '{}'; press('Enter', by('search'))"
    sort = "document.querySelector('[data-key=\"{}\"]').click()"
    rare = ("Sweynheim and", "0012345", "no such words", "chapter07/00", "Gutenberg Bible")
    return {
        "the next clip, until it plays": (["press('ArrowDown')"] * REPEATS, NEW_SOUND),
        "a keep, until the next clip plays": (["press('k')"] * REPEATS, NEW_SOUND),
        "a clip on the next page, until it plays": (["press('PageDown')"] * REPEATS, NEW_SOUND),
        "a search with few hits": ([search.format(each) for each in rare], NEW_ROWS),
        "a search with many": ([search.format(each) for each in ("e", "the", "IN", "")], NEW_ROWS),
        "a sort by a score": ([sort.format(".snr_db")] * REPEATS, NEW_ROWS),
        "a sort by speaker": ([sort.format(".speaker")] * REPEATS, NEW_ROWS),
        "a sort by id": ([sort.format(".id")] * REPEATS, NEW_ROWS),
        "a sort by text": ([sort.format(".text")] * REPEATS, NEW_ROWS),
    }


def measure(work: Path, page: Page, report: Report) -> None:
    starts = []
    for _ in range(STARTS):
        start = time.perf_counter()
        with serving(work) as address:
            page.goto(address)
            page.wait_for_function("document.getElementById('rows').rows.length === 50")
            starts.append(time.perf_counter() - start)
    detail = f"the slowest of {', '.join(f'{each:.2f}' for each in starts)}"
    report.at_most("seconds from the command to the first page", max(starts), 3, detail)
    with serving(work) as address:
        page.goto(address)
        page.wait_for_selector("#scores svg")
        assert f"{KEPT + DROPPED:,} clips" in page.inner_text("#count")
        # A real key, after which the browser lets a page play.
        page.keyboard.press("r")
        for name, (steps, test) in actions().items():
            seconds = []
            for action in steps:
                # As a person looks, or listens, before the next key.
                page.wait_for_timeout(700)
                seconds.append(page.evaluate(TIMER, [action, test]))
            detail = f"the slowest of {len(seconds)}; median {median(seconds):.3f}"
            report.at_most(f"seconds for {name}", max(seconds), 0.3, detail)


def main() -> int:
    report = Report()
    with TemporaryDirectory() as name, sync_playwright() as playwright:
        work = Path(name)
        # In another process, so that neither its memory nor its unwritten pages are in the way.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            pool.submit(enlarge, work / "build/large", build_seed(work)).result()
        os.sync()
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        measure(work, browser.new_page(bypass_csp=True), report)
    return report.exit_status


if __name__ == "__main__":
    sys.exit(main())
