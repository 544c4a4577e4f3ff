"""Divides the hashing of a corpus into parts, so that the hosts of a cluster can share it.

A part only adds to the known files. Whatever none has hashed is hashed as the rows are listed.
"""

from collections.abc import Callable
from pathlib import Path

import msgspec
from msgspec.structs import replace

from speechbuild.api.source import Source
from speechbuild.cache import files
from speechbuild.cache.known_files import KnownFiles
from speechbuild.dataset.format import RUNS
from speechbuild.digests import digest_of
from speechbuild.engine.plan import Plan
from speechbuild.engine.recordings import Hasher, unknown_files
from speechbuild.engine.run import Run, open_run, setup_of
from speechbuild.engine.scalars import encode_scalars
from speechbuild.engine.survey import Found, Survey

_MAX_PARTS = 256
# Less than this is not worth a task.
_FILES_PER_PART, _BYTES_PER_PART = 64, 1 << 26
_FILES_AT_ONCE = 256

_decode_rows = msgspec.json.Decoder(Found).decode_lines


def start_hashing(plan: Plan) -> Run | None:
    """None if there is too little to share."""
    gather_hashes(plan)
    folder = plan.recipe.output / RUNS / f"{plan.token}-hashing"
    count = 0
    for survey, scope in plan.scoped_surveys:
        for rows in _parts(survey, plan.cache.known_files(scope), len(plan.recipe.sources)):
            about = survey.source.label, digest_of(scope)
            files.save(folder / "parts" / str(count), about, b"\n".join(rows), private=True)
            count += 1
    if not count:
        return None
    files.save(folder / "setup", replace(setup_of(plan), parts_to_hash=count), private=True)
    return open_run(str(folder))


def hash_part(run: Run, part: int, report: Callable[[float], None]) -> None:
    file = run.folder / "parts" / str(part)
    label, scope = files.load(file, tuple[str, str])
    rows = _decode_rows(files.load_bytes(file, 1))
    source = run.plugin(Source, run.setup.sources[label])
    with (
        KnownFiles(run.folder / f"{scope}-{part}.hashes") as known,
        Hasher(source, known) as hasher,
    ):
        for start in range(0, len(rows), _FILES_AT_ONCE):
            report(start / len(rows))
            batch = rows[start : start + _FILES_AT_ONCE]
            hasher.digests(batch)
            for row in batch:
                for sidecar in (row.sidecars or {}).values():
                    hasher.sidecar_digest(sidecar)
    _marker(run, part).touch()


def is_hashed(run: Run, part: int) -> bool:
    return _marker(run, part).exists()


def gather_hashes(plan: Plan) -> None:
    """Also those of a build that was cut short."""
    for _, scope in plan.scoped_surveys:
        if stores := list((plan.recipe.output / RUNS).glob(f"*/{digest_of(scope)}-*.hashes")):
            with plan.cache.known_files(scope) as known:
                for store in stores:
                    known.absorb(KnownFiles(store))


def _parts(survey: Survey, known: KnownFiles, sources: int) -> list[list[bytes]]:
    """In the order of the rows, so that an archive is read from front to back."""
    sizes = {
        encode_scalars(file): size
        for row in survey.found()
        for file, size in unknown_files(row, known)
    }
    rows = list(sizes)
    wanted = max(len(rows) // _FILES_PER_PART, sum(sizes.values()) // _BYTES_PER_PART)
    count = min(wanted, len(rows), max(1, _MAX_PARTS // sources))
    return [rows[len(rows) * at // count : len(rows) * (at + 1) // count] for at in range(count)]


def _marker(run: Run, part: int) -> Path:
    return run.folder / f"hashed-{part}"
