"""Codec steps write codes that decode back to audio, which the report charts and plays."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from speechbuild.api.step import Step
from speechbuild.audio import Audio

#: Takes a clip's codes, and any array named `FIELD_*`, by their names. Returns the clip's audio.
Decode = Callable[[Mapping[str, NDArray[Any]]], Audio]


class CodecStep(Step):
    """Define `codes_field`, `count_codes` and `load_decoder`, beside what any step defines.

    The arrays that these methods get may be the first seconds of a clip's, cut at any entry.
    """

    if TYPE_CHECKING:

        @property
        def codes_field(self) -> str:
            """The name of the written array that holds the codes."""

    else:
        codes_field: ClassVar = "codes"

    def count_codes(
        self, clips: Sequence[NDArray[Any]], field: Mapping[str, Any]
    ) -> NDArray[np.int64]:
        """Return how often these clips use each code, as (levels, codebook size).

        `field` is what dataset.json says of the codes. The step may be unprepared, and its model
        absent. Import nothing heavy here.
        """
        raise NotImplementedError

    def load_decoder(self) -> Decode:
        """Load the model on the CPU, and return the function that decodes one clip.

        The step is prepared, but `setup` has not run.
        """
        raise NotImplementedError
