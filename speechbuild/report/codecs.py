"""What the report shows of a dataset's codecs: the use of their codebooks, and their sound."""

from collections.abc import Iterator, Sequence
from typing import Any

from speechbuild.errors import DatasetError
from speechbuild.report.charts import Chart
from speechbuild.report.clips import Clip
from speechbuild.report.codebooks import codebook_charts
from speechbuild.report.media import Media
from speechbuild.report.reconstructions import find_reconstructors


class Codecs:
    """The codecs of one report. A failure of theirs leaves out a chart or a player, and no more.

    Decoding takes seconds and a model's memory. So unless `decodes` is set, only the sounds that
    `media` has kept are played.
    """

    def __init__(self, info: dict[str, Any], media: Media, decodes: bool) -> None:
        self._reconstructors = find_reconstructors(info)
        self._fields = info["fields"]
        self._media = media
        self._decodes = decodes
        #: By field: why a chart or a player is missing.
        self.failures: dict[str, str] = {}
        #: Whether `speechbuild report` would add players.
        self.could_decode = False

    def charts(self, clips: Sequence[Clip]) -> Iterator[Chart]:
        """Yield the charts of each field's codebooks."""
        for field, reconstructor in self._reconstructors.items():
            found = (clip.stored_array(field) for clip in clips)
            arrays = [array for array in found if array is not None]
            if not arrays:
                continue
            try:
                counts = reconstructor.step.count_codes(arrays, self._fields[field])
                yield from codebook_charts(field, counts)
            except Exception as error:
                self.failures[field] = f"cannot count the codes of {field!r}: {error!r}"

    def sounds(self, clip: Clip) -> dict[str, str]:
        """Return what each of the clip's fields of codes decodes to, as a data URL of an MP3."""
        sounds = {field: self._sound(clip, field) for field in self._reconstructors}
        return {field: sound for field, sound in sounds.items() if sound}

    def _sound(self, clip: Clip, field: str) -> str | None:
        reconstructor = self._reconstructors[field]
        names = filter(reconstructor.reads, self._fields)
        arrays = {name: clip.stored_array(name) for name in names}
        if arrays[field] is None:
            return None
        key = f"{reconstructor.fingerprint} {clip.digest(*(f'{name}.npy' for name in arrays))}"
        sound = self._media.kept_reconstruction(key)
        if sound or field in self.failures:
            return sound
        if not self._decodes:
            self.could_decode = True
            return None
        try:
            audio = reconstructor(arrays | {"duration": clip.seconds})
        except DatasetError as error:
            self.failures[field] = str(error)
            return None
        return self._media.keep_reconstruction(key, audio)
