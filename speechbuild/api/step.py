"""Steps map one utterance's fields to new fields, drop it, or make several of it."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from os import PathLike
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Protocol, Self

from speechbuild.api.plugin import Plugin
from speechbuild.api.source import Recording, Utterance
from speechbuild.api.statistic import Statistic


@dataclass(frozen=True)
class Array:
    """Declares, in `Step.writes`, a field that holds a NumPy array, or a second `Audio`."""

    name: str
    _: KW_ONLY
    #: The axis whose length varies between utterances, if any.
    time_axis: int | None = 0
    #: Entries per second along that axis.
    rate: float | None = None
    #: Instead of `rate`: samples of `audio` per entry.
    hop_length: int | None = None
    #: Whether entry i is the audio from i / `rate` seconds up to the next entry, as a codec's frame
    #: is. The loader's `segment` can then cut the array.
    aligned: bool = False
    #: The value that fills a batch.
    pad: int | float = 0
    #: For code points: the statistic whose `symbols` the reader numbers them by. An instance,
    #: which may have settings, also gets the values of the step's `statistics` in its `finish`.
    vocabulary: str | Statistic | None = None
    #: Whether NaN and infinities may ship. Otherwise one fails the build.
    allow_nan: bool = False

    def __post_init__(self) -> None:
        if not math.isfinite(self.pad):
            raise ValueError(f"the pad of {self.name!r} should be finite, since JSON holds it")


class Drop(Exception):
    """Leaves an utterance out.

    `faulty` marks unreadable data, which `max_faulty` limits. A corpus step may give as `twin` the
    number of the row that it keeps in this one's place.
    """

    def __init__(
        self, reason: str, detail: str = "", *, faulty: bool = False, twin: int | None = None
    ) -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail
        self.faulty = faulty
        self.twin = twin


@dataclass(frozen=True)
class Piece:
    """One of several utterances that a step makes. Its id is the parent's plus `suffix`."""

    suffix: str
    #: The fields that the step writes, or a Drop for a part that it leaves out.
    fields: Mapping[str, Any] | Drop
    #: For a part that is left out: its cut of the recording, which the review page then plays.
    recording: Recording | None = field(default=None, kw_only=True)


@dataclass(frozen=True)
class Sidecar:
    """What a step needs for one utterance from outside its fields: a name, and perhaps a file."""

    #: Part of the cache key, as the file's content is. It should not depend on the machine.
    name: str
    path: str | PathLike[str] | None = None
    _reader: Callable[[], bytes] | None = field(default=None, repr=False, compare=False)

    def read(self) -> bytes | None:
        """Return the file's content, or None if there is no such file. Call this in `process`."""
        return self._reader() if self._reader else None


@dataclass(frozen=True)
class BuildIds:
    """The utterances of a finished build, each as its source and its id. Read on demand."""

    #: The ids that reached the step and for which `names_id` holds, without their sources.
    met: Collection[str]
    #: The utterances that ship, of the splits and sources that the step applies to.
    shipped: Callable[[], Iterable[tuple[str, str]]]
    #: The utterances of the dataset that this build replaces.
    replaced: Callable[[], Iterable[tuple[str, str]]]
    dropped: Callable[[], Iterable[tuple[str, str]]]


#: The default hop length of the `features` step.
_DEFAULT_HOP_LENGTH = 256

#: What a step gives for one utterance: new fields, pieces, a drop, or None for no change.
Outcome = Mapping[str, Any] | Sequence[Piece] | Drop | None


class Step(Plugin):
    """Define `process` or `process_batch`. Results depend on arguments and settings alone."""

    if TYPE_CHECKING:

        @property
        def writes(self) -> Sequence[str | Array]:
            """The fields of every result."""

        @property
        def statistics(self) -> Sequence[Statistic]:
            """Summaries of the corpus as it reaches this step; each is one more argument."""

        @property
        def output_sample_rate(self) -> int | None:
            """The rate of the `audio` that this step writes, if it sets one."""

        @property
        def gpu(self) -> bool | None:
            """Whether to run on a GPU. None: yes, given both `setup` and `process_batch`."""

        @property
        def runs_in_plan(self) -> bool:
            """Whether `process` is so cheap that `plan` may call it, to foresee what it drops."""

        @property
        def expected_reads(self) -> Sequence[str]:
            """The fields among `optional_reads` that some source or earlier step must provide."""

        @property
        def preceded_by(self) -> Sequence["Step"]:
            """Steps to run just before this one, so that their results are cached on their own.

            They need no registration. The names of the fields that they write begin with `_`,
            which marks a field that later steps can read and that never ships.
            """

        @property
        def score_directions(self) -> Mapping[str, Literal["higher", "lower"]]:
            """The written fields that rate a clip, each with the direction that is better.

            The build's summary and the report show their distributions and their worst clips.
            """

        @property
        def field_bounds(self) -> Sequence[tuple[str, float]]:
            """Each limit that it sets on a field. The report marks those on scores."""

        @property
        def timed_fields(self) -> Sequence[str]:
            """The written fields that are lists of `[label, start, end]`, in seconds of the clip.

            Their times are kept right when a later step cuts the clip or changes its speed.
            """

    else:
        score_directions: ClassVar = {}
        field_bounds: ClassVar = ()
        timed_fields: ClassVar = ()
        preceded_by: ClassVar = ()
        writes: ClassVar = ()
        statistics: ClassVar = ()
        output_sample_rate: ClassVar = None
        gpu: ClassVar = None
        runs_in_plan: ClassVar = False
        expected_reads: ClassVar = ()

    #: How far a float of its result in a batch may be from that of the utterance alone.
    batch_tolerance: ClassVar[float] = 0
    #: Tells `plan` that it cannot count the work of later steps in advance.
    makes_pieces: ClassVar[bool] = False
    #: What the loader does with each of the step's arrays once `augment` has changed the audio.
    #: It refuses an array that is not listed. A step that recomputes is made from the settings in
    #: dataset.json, so they must name no file or model. It may read only `audio` and `seed`.
    after_augmentation: ClassVar[Mapping[str, Literal["recompute", "keep"]]] = {}

    def prepare(self, sample_rate: int | None) -> Self:
        """Return the step to run, once per build, before any work. Import nothing heavy here.

        This is the place to turn a model's name into files, and to raise ValueError for settings
        that do not suit audio of this rate (None if it is not known).
        """
        return self

    def prepare_for(self, sources: Mapping[str, Iterable[Utterance]]) -> Self:
        """Return the step to run, given each source's rows. Called after `prepare`.

        A step can match a list of ids against the rows here.
        """
        return self

    def prepare_beside(self, arrays: Mapping[str, Array]) -> Self:
        """Return the step to run, given the arrays that the other steps declare. Called last.

        A step can take its `hop_length` from them here, with `choose_hop_length`.
        """
        return self

    def prepare_to_recompute(self, fields: Collection[str]) -> "Step":
        """Return the step for a loader that wants these fields of augmented audio, and no more."""
        return self

    def find_sidecar(self, utterance: Utterance) -> Sidecar | None:
        """Return the sidecar of a source's row, which `process` gets as `sidecar`.

        This is called for every row, before any step runs.
        """
        raise NotImplementedError

    def setup(self, device: str) -> None:
        """Load what is costly. Runs once per worker, on its first cache miss."""

    def process(self, *args: Any, **kwargs: Any) -> Outcome:
        """Take one keyword argument per field read, and return the fields written."""
        raise NotImplementedError

    def process_batch(self, *args: Any, **kwargs: Any) -> Iterable[Outcome]:
        """Take one list per field read, and return or yield one outcome per utterance."""
        raise NotImplementedError

    def names_id(self, id: str) -> bool:
        """Tell whether the settings, or a file that they name, mention this utterance."""
        return False

    def check_ids(self, ids: BuildIds) -> None:
        """Raise ValueError if an id in the settings missed its clip. Called before publishing."""


def choose_hop_length(setting: int | None, arrays: Mapping[str, Array]) -> int:
    """Return the hop length for a step whose frames should line up with the other steps' frames.

    Call it in `prepare_beside`. The result is the step's own `setting` if it has one, or else the
    first `hop_length` among `arrays`, or else 256, which is the default of `features`.
    """
    if setting:
        return setting
    for array in arrays.values():
        if array.hop_length:
            return array.hop_length
    return _DEFAULT_HOP_LENGTH


def is_batched(step: Step) -> bool:
    """Tell whether a step defines `process_batch`."""
    return type(step).process_batch is not Step.process_batch


def has_sidecars(step: Step) -> bool:
    """Tell whether a step defines `find_sidecar`."""
    return type(step).find_sidecar is not Step.find_sidecar


def wants_gpu(step: Step) -> bool:
    """Tell whether a step should run on a GPU where there is one."""
    if step.gpu is not None:
        return step.gpu
    return is_batched(step) and type(step).setup is not Step.setup


class _WritesFields(Protocol):
    @property
    def writes(self) -> Sequence[str | Array]: ...


def written_names(plugin: _WritesFields) -> list[str]:
    """Return the names of the fields that a step or a transform writes."""
    return [each.name if isinstance(each, Array) else each for each in plugin.writes]
