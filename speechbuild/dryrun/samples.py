"""Predicts the samples that a build would publish."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from speechbuild.dryrun.predicted_rows import PredictedRow
from speechbuild.job.run import Run
from speechbuild.shards.assignment import Placements, place_rows, shard_point
from speechbuild.sources.reviewed_rows import drop_by_review
from speechbuild.sources.sample_digests import Digests, digests_of
from speechbuild.steps.leaks import held_out_twins
from speechbuild.steps.twins import look_up


@dataclass
class PredictedSamples:
    #: Of the rows whose results are all in the cache, by partition.
    placements: list[Placements]
    #: By split: the shard points of the rows that await a result.
    pending: dict[str, NDArray[np.uint64]]
    #: Of those rows and these, with no `sample` for these. Rows that are sure to go are left out.
    digests: Digests


def predict_samples(run: Run, partitions: Iterable[list[PredictedRow]]) -> PredictedSamples:
    """Return the samples that each partition's predicted rows would make."""
    placements, tables, is_reviewed_out = [], [], []
    pending: dict[str, list[int]] = {}
    for rows in partitions:
        for each in rows:
            if each.is_pending:
                pending.setdefault(each.row.split, []).append(shard_point(each.row))
        kept = [each for each in rows if not each.is_dropped]
        kept = [each for each in kept if each.is_pending or "audio" in each.row.blobs]
        placements.append(place_rows(run, [each.row for each in kept if not each.is_pending]))
        tables.append(digests_of(each.row for each in kept))
        is_pending = np.array([each.is_pending for each in kept], bool)
        tables[-1]["sample"][~is_pending] = placements[-1].places["sample"]
        is_reviewed_out += [_is_dropped_by_review(run, each) for each in kept]
    digests = np.concatenate(tables) if tables else digests_of([])
    is_dropped = np.array(is_reviewed_out, bool)
    if run.job.drops_leaks:
        is_dropped |= held_out_twins(digests) >= 0
    if is_dropped.any():
        ends = np.cumsum([len(each.places) for each in placements])
        stays = np.split(~is_dropped[digests["sample"] != 0], ends[:-1])
        placements = list(map(Placements.where, placements, stays))
        digests = digests[~is_dropped]
    points = {split: np.array(own, np.uint64) for split, own in pending.items()}
    return PredictedSamples(placements, points, digests[np.argsort(digests["key"])])


def _is_dropped_by_review(run: Run, predicted: PredictedRow) -> bool:
    if "recording" in predicted.unknown:
        return False
    return drop_by_review(predicted.row, drops_leaks=run.job.drops_leaks) is not None


def with_old_pieces(new: Digests, old: Digests) -> Digests:
    """Let each row that is yet to be cut or copied stand for the pieces that it had before."""
    pending = new[new["sample"] == 0]
    pieces = old[np.isin(old["row"], pending["row"]) & ~np.isin(old["key"], new["key"])]
    if not len(pieces):
        return new
    order = np.argsort(pending["row"])
    rows = pending[order[np.searchsorted(pending["row"][order], pieces["row"])]]
    pieces["sample"], pieces["split"], pieces["trains"] = 0, rows["split"], rows["trains"]
    is_replaced = np.isin(new["key"], pieces["row"]) & ~np.isin(new["key"], old["key"])
    return np.concatenate([new[~is_replaced], pieces])


def with_old_splits(new: Digests, old: Digests | None) -> Digests:
    """Let each row that awaits a result, and so perhaps its split, stay in its old split.

    A row that has no old split is not taken to be in train, so no refusal is predicted for it.
    """
    new, is_pending = new.copy(), new["sample"] == 0
    new["trains"][is_pending] = False
    if old is None:
        return new
    partners = look_up(new["key"], old["key"])
    stays = is_pending & (partners >= 0)
    for column in ("split", "trains"):
        new[column][stays] = old[column][partners[stays]]
    return new
