from importlib.util import find_spec
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ByteSize, Field

from speechbuild import Check, Dataset


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


class RnntCheck(Check):
    """Finds what would go wrong in training a transducer on the shards as they are."""

    name = "rnnt"
    version = 1
    libraries = ("numba", "torch", "torchaudio", "webdataset")
    gpu = find_spec("numba_cuda") is not None

    #: The array that the model hears.
    features: str = "fbank"
    #: Frames of features to one frame of your encoder.
    subsampling: int = Field(4, ge=1)
    #: Your model's classes, with the blank. By default the dataset's symbols.
    vocabulary_size: int | None = Field(None, ge=2)

    # These two bound the cost, whatever the size of the corpus.
    #: About how many bytes of the shards are read, as in `200MB`.
    max_read: ByteSize = Field(ByteSize(200_000_000), ge=1)
    #: How many of the utterances that are read go through the loss.
    max_utterances: int = Field(256, ge=1)
    #: Arrays that may hold infinities, or need not last as long as the audio.
    ignore_fields: Annotated[tuple[str, ...], BeforeValidator(_listed)] = ()

    #: The bytes that the loss may take on one GPU, as in `8GB`.
    memory: ByteSize = Field(ByteSize(8_000_000_000), ge=1000)
    #: The type of your model's logits, which decides how many fit in `memory`.
    logits_dtype: Literal["float32", "float16", "bfloat16"] = "float32"

    #: Whether to look for wrong transcripts.
    probe: bool = False
    #: Training steps, shared between the probe's two models.
    probe_steps: int = Field(2000, ge=2)
    #: The most hours of audio that the probe scores, whatever `max_read` is.
    probe_hours: float = Field(10, gt=0, allow_inf_nan=False)
    #: Chooses the utterances that are read, and seeds the probe.
    seed: int = Field(0, ge=0, lt=2**63)

    @property
    def reads(self) -> tuple[str, str]:
        """The features and the tokens."""
        return self.features, "text_tokens"

    def run(self, dataset: Dataset, device: str) -> dict[str, Any]:
        """Return the findings, or raise CheckFailed if some utterance cannot be trained on."""
        from speechbuild_rnnt.validation.findings import examine

        return examine(self, dataset, device)
