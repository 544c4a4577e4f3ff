"""What a step's result is cached under, and how a result changes its row."""

from typing import Any

from speechbuild.api.step import has_sidecars
from speechbuild.cache.records import Output
from speechbuild.digests import digest_of, number_of
from speechbuild.engine.inputs import identify
from speechbuild.engine.rows import Row, Span, seconds_of
from speechbuild.engine.run import Run
from speechbuild.recipe.schema import Only


class StepKeys:
    def __init__(self, run: Run, position: int, statistics: dict[str, Any]) -> None:
        step, spec = run.step(position), run.job.steps[position]
        self.fields = [*step.reads, *step.optional_reads]
        self._sidecar = spec.plugin.label if has_sidecars(step) else None
        self._only = Only.model_validate(spec.only)
        self._prefix = digest_of(spec.plugin.fingerprint, statistics)

    def of(self, row: Row) -> str | None:
        """None for a row that the step leaves as it is."""
        if not self._only.selects(row.split, row.source):
            return None
        values = [identify(row, field) for field in self.fields]
        if self._sidecar:
            values.append((row.sidecars or {}).get(self._sidecar))
        return digest_of(self._prefix, values)


def updated(row: Row, output: Output) -> Row:
    audio, sounds = output.blobs.get("audio"), row.sounds
    if audio and number_of(audio.digest) not in sounds[-1:]:
        sounds += (number_of(audio.digest),)
    return Row(
        id=row.id + output.suffix,
        source=row.source,
        split=row.split,
        root=row.root,
        span=Span(row.span.digest, *output.cut, row.span.channel) if output.cut else row.span,
        scalars={name: value for name, value in row.scalars.items() if name not in output.blobs}
        | output.scalars,
        blobs={name: blob for name, blob in row.blobs.items() if name not in output.scalars}
        | output.blobs,
        decoded=row.decoded or (seconds_of(audio) if audio else None),
        sidecars=row.sidecars,
        uncut=row.uncut or (row.span if output.cut else None),
        sounds=sounds,
    )
