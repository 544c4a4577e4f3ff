"""The cache look-up: what a step's result is stored under, and how a result changes its row.

A build and a dry run both look results up here, so they cannot disagree.
"""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from speechbuild.api.step import has_sidecars
from speechbuild.cache.packs import Author, Hit
from speechbuild.cache.records import Output
from speechbuild.digests import digest_of, number_of
from speechbuild.job.run import Run
from speechbuild.recipe.schema import Only
from speechbuild.sources.rows import Row, Span, seconds_of
from speechbuild.steps.calling import fields_read_by
from speechbuild.steps.fields import identify, is_selected
from speechbuild.steps.times import updated_times


class StepLookup:
    """Finds one step's results in the cache."""

    def __init__(self, run: Run, step_index: int, statistics: dict[str, Any]) -> None:
        step, spec = run.load_step(step_index), run.job.steps[step_index]
        self._packs = run.cache.packs
        self._spec = spec.plugin
        self._fields = fields_read_by(step)
        self._has_sidecars = has_sidecars(step)
        self.only = Only.model_validate(spec.only)
        self._prefix = digest_of(spec.plugin.fingerprint, statistics)

    def key_of(self, row: Row) -> str | None:
        """Return the digest of all that the step reads, or None if `only` leaves the row out."""
        if not is_selected(row, self.only):
            return None
        return self.key_if_selected(row)

    def key_if_selected(self, row: Row) -> str:
        """Return the digest of all that the step reads, whatever `only` says of the row."""
        values = [identify(row, field) for field in self._fields]
        if self._has_sidecars:
            values.append((row.sidecars or {}).get(self._spec.label))
        return digest_of(self._prefix, values)

    def find(
        self,
        keys: Iterable[str | None],
        asker: Author | None = None,
        on_damage: Callable[[Path], None] = lambda _: None,
    ) -> dict[str, Hit]:
        """Return the results that the cache has for these keys."""
        wanted = {key for key in keys if key}
        return self._packs.find(self._spec.namespace, wanted, asker, on_damage)


def apply_output(row: Row, output: Output) -> Row:
    """Return a row with the fields that a step wrote for it."""
    sounds, decoded = row.audio_digests, row.decoded_seconds
    audio = output.blobs.get("audio")
    if audio:
        decoded = decoded or seconds_of(audio)
        if number_of(audio.digest) not in sounds[-1:]:
            sounds += (number_of(audio.digest),)
    span, uncut = row.span, row.uncut
    if output.cut:
        uncut = uncut or span
        span = Span(span.digest, *output.cut, span.channel, span.overrun)
    scalars = {name: value for name, value in row.scalars.items() if name not in output.blobs}
    blobs = {name: blob for name, blob in row.blobs.items() if name not in output.scalars}
    timed = [name for name in row.timed if name in scalars and name not in output.scalars]
    return Row(
        id=row.id + output.suffix,
        source=row.source,
        split=row.split,
        root_key=row.root_key,
        span=span,
        scalars=scalars | updated_times(row, output) | output.scalars,
        blobs=blobs | output.blobs,
        decoded_seconds=decoded,
        sidecars=row.sidecars,
        uncut=uncut,
        audio_digests=sounds,
        held_out_in=row.held_out_in,
        timed=(*timed, *output.timed),
        ruling=row.ruling,
    )
