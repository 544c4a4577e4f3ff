"""Transforms change samples as the loader reads them. Nothing that they make is stored."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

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

    else:
        writes: ClassVar = ()

    #: Transforms run in ascending order. The loader cuts a `segment` at 60, and calls the
    #: function given as `transform` at 100.
    order: ClassVar[int] = 80
    #: Whether a loader that evaluates leaves this transform out, as suits an augmentation.
    training_only: ClassVar[bool] = False
    #: Fields that no longer match a transformed sample. A batch has them only if `fields` asks.
    invalidates: ClassVar[Sequence[str]] = ()
    #: The options that cannot be given with this transform, each with the reason.
    excludes: ClassVar[Mapping[str, str]] = {}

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
