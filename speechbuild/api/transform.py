"""Transforms change samples as the loader reads them. Nothing that they make is stored."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import Field

from speechbuild.api.plugin import Plugin
from speechbuild.api.step import Array
from speechbuild.dataset.reader import DatasetReader

if TYPE_CHECKING:
    from numpy.random import Generator


class Transform(Plugin):
    """Define `apply`, `apply_batch` or both.

    Each setting is a keyword option of `Dataset.loader`. One setting must have the transform's own
    name, and the transform runs when that option is given and is neither None nor False.
    """

    if TYPE_CHECKING:

        @property
        def writes(self) -> Sequence[str | Array]:
            """The fields that `apply` returns, which a batch has whenever the transform runs.

            An `Array` gives a new array's `time_axis` and `pad`.
            """

        @property
        def training_only(self) -> bool:
            """Whether a loader that evaluates leaves this transform out."""

    else:
        writes: ClassVar = ()
        training_only: ClassVar = False

    #: Transforms run in ascending order. The loader cuts a `segment` at 60, and calls the
    #: function given as `transform` at 100.
    order: ClassVar[int] = 80
    #: Fields that no longer match a transformed sample. A batch has them only if `fields` asks.
    invalidates: ClassVar[Sequence[str]] = ()
    #: The options that cannot be given with this transform, each with the reason.
    excludes: ClassVar[Mapping[str, str]] = {}

    @property
    def model_inputs(self) -> Mapping[str, float]:
        """The model's inputs and labels that `apply_batch` makes, each with the value that pads it.

        If a transform has any, a dataset opened for a trainer leaves out the stored fields. That
        is asked before `setup`, and the values are read after it.
        """
        return {}

    def setup(self, dataset: DatasetReader, fields: Sequence[str]) -> None:
        """Load what the transform needs, once, when the loader is made. Keep it in `self._name`.

        `fields` are the dataset's fields that the batches will have. Raise ValueError for settings
        that do not suit the dataset. `reads` and `writes` may depend on what is found here.
        """

    def apply(self, sample: Mapping[str, Any], random: "Generator") -> Mapping[str, Any]:
        """Return the sample's new or changed fields.

        Draw only from `random`, so that a resumed loader gives the same batches.
        """
        return {}

    def apply_batch(self, samples: Sequence[Mapping[str, Any]]) -> Mapping[str, Any]:
        """Return entries for the batch, such as a model's inputs. They are added as they are.

        This is called after every transform's `apply`, with the samples before they are padded.
        """
        return {}

    def finish_batch(self, batch: Mapping[str, Any], random: "Generator") -> Mapping[str, Any]:
        """Return new or changed entries of the padded batch. This is called last."""
        return {}


class Augmentation(Transform):
    """A transform that is an item of the loader's `augment`: its name, with its settings.

    One that writes `audio` must keep the clip's length and timing. Those run before all other
    transforms, in the order of the list, and the loader then computes the batch's features again.
    An augmentation adds no stored field to a batch, so evaluation has the same keys as training.
    """

    #: The share of the clips that are changed.
    probability: float = Field(1, ge=0, le=1)
    #: Also change the clips of a loader that evaluates, in the same way in every epoch.
    in_evaluation: bool = False

    @property
    def training_only(self) -> bool:
        """Whether a loader that evaluates leaves this augmentation out."""
        return not self.in_evaluation

    def draw_turn(self, random: "Generator") -> bool:
        """Draw whether to change one clip. The loader asks this before each call of `apply`."""
        return random.random() < self.probability
