import numpy as np
from pydantic import Field

from speechbuild import Audio, Step


class Pad(Step):
    """Add zeros on the right, up to a multiple of some number of samples."""

    name = "pad"
    version = 2
    reads = ("audio",)
    writes = ("audio",)

    #: The padded length is a multiple of this many samples.
    multiple: int = Field(1024, ge=1, le=100_000_000)

    def process(self, audio: Audio) -> dict[str, Audio]:
        """Return the padded audio."""
        lacking = -len(audio.samples) % self.multiple
        return {"audio": Audio(np.pad(audio.samples, (0, lacking)), audio.sample_rate, start=0)}
