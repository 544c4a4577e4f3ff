"""Drops from train the audio that is also in a held-out split.

This follows the last step, since a filter may decide which split keeps a row. It comes before the
dataset's statistics, which must not count what does not ship.
"""

from collections import defaultdict
from pathlib import Path

import numpy as np

from speechbuild.cache import files
from speechbuild.cache.records import Refusal
from speechbuild.dataset.format import sample_key
from speechbuild.engine.rows import HELD_OUT_COPY, Dropped, Ledger, Row, load_ledger
from speechbuild.engine.run import Run
from speechbuild.engine.sample_digests import Digests, digests_of
from speechbuild.engine.twins import Numbers, find_twins


def copies_file(run: Run) -> Path:
    """Exists once every partition has its list of copies."""
    return run.folder / "copies"


def held_out_twins(digests: Digests) -> Numbers:
    """Return, for each sample, the held-out sample of which it is a copy in train, or -1."""
    training, held_out = np.flatnonzero(digests["trains"]), np.flatnonzero(~digests["trains"])
    found = find_twins(digests[training], digests[held_out])
    twins = np.full(len(digests), -1)
    twins[training[found >= 0]] = held_out[found[found >= 0]]
    return twins


def find_copies(run: Run) -> None:
    """List each partition's copies of held-out audio. Only one partition's rows are held."""
    tables = [digests_of(_rows_with_audio(run, partition)) for partition in run.partitions]
    starts = np.cumsum([0, *map(len, tables)])
    digests = np.concatenate(tables)
    # By key, so that the same twin is named for any number of partitions.
    order = np.argsort(digests["key"], kind="stable")
    twins = held_out_twins(digests[order])
    pairs = dict(zip(order[twins >= 0].tolist(), order[twins[twins >= 0]].tolist(), strict=True))
    wanted: dict[int, list[int]] = defaultdict(list)
    for number in {*pairs, *pairs.values()}:
        wanted[int(np.searchsorted(starts, number, "right")) - 1].append(number)
    names = {}
    for partition, numbers in wanted.items():
        rows = _rows_with_audio(run, partition)
        for number in numbers:
            row = rows[number - starts[partition]]
            names[number] = row.source, row.id, row.split
    for partition, numbers in wanted.items():
        details = {
            sample_key(*names[number][:2]): _describe(*names[pairs[number]])
            for number in numbers
            if number in pairs
        }
        files.save(run.folder / f"copies-{partition}", details)
    files.save(copies_file(run), sorted(wanted))


def copies_in(run: Run, partition: int) -> dict[str, str]:
    """Return the keys of a partition's copies, each with a sentence on its twin."""
    if not run.job.drops_leaks or partition not in files.load(copies_file(run), list[int]):
        return {}
    return files.load(run.folder / f"copies-{partition}", dict[str, str])


def finished_ledger(run: Run, partition: int) -> Ledger:
    """Return a partition after the last step, with its copies of held-out audio dropped."""
    ledger = load_ledger(run.ledger(len(run.job.steps), partition))
    copies = copies_in(run, partition)
    if not copies:
        return ledger
    rows, dropped = [], list(ledger.dropped)
    for row in ledger.rows:
        if detail := copies.get(sample_key(row.source, row.id)):
            refusal = Refusal(HELD_OUT_COPY, detail, False)
            dropped.append(Dropped(row.id, row.source, row.root, "splits", refusal))
        else:
            rows.append(row)
    return Ledger(rows, dropped, ledger.tallies)


def _rows_with_audio(run: Run, partition: int) -> list[Row]:
    rows = load_ledger(run.ledger(len(run.job.steps), partition)).rows
    return [row for row in rows if "audio" in row.blobs]


def _describe(source: str, utterance_id: str, split: str) -> str:
    return f"it has the audio of {utterance_id!r}, of the source {source!r}, in the split {split!r}"
