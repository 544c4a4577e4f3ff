"""`align_prior=`"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from speechbuild import DatasetReader, Transform

if TYPE_CHECKING:
    from numpy.random import Generator


class AlignPrior(Transform):
    """Add `align_prior_matrix`, the beta-binomial prior over each clip's frames and tokens."""

    name = "align_prior"
    writes = ("align_prior_matrix",)
    excludes: ClassVar = {"segment": "a segment has no text of its own"}
    # After the user's function, which may change the lengths.
    order = 110

    #: `interpolated` is NeMo's, which is resized from a rounded size.
    align_prior: Literal["exact", "interpolated"]

    #: The array whose frames the prior is over.
    _framed_field: str = "log_mel"

    @property
    def reads(self) -> list[str]:
        return ["text_tokens", self._framed_field]

    def setup(self, dataset: DatasetReader, fields: Sequence[str]) -> None:
        from speechbuild_tts.beta_binomial import exact_prior, interpolated_prior

        self._prior = exact_prior if self.align_prior == "exact" else interpolated_prior
        described = dataset.info["fields"]
        framed = [name for name, field in described.items() if field.get("hop_length")]
        if framed:
            # Prefer an array that the batch has, and then `log_mel`.
            best = min(framed, key=lambda name: (name not in fields, name != "log_mel"))
            self._framed_field = best
            self._time_axis = described[best]["time_axis"]
        elif "log_mel" in described:
            self._time_axis = described["log_mel"]["time_axis"]

    def apply(self, sample: Mapping[str, Any], random: "Generator") -> dict[str, Any]:
        frames = sample[self._framed_field].shape[self._time_axis]
        return {"align_prior_matrix": self._prior(frames, len(sample["text_tokens"]))}
