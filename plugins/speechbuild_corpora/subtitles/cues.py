"""What every format of subtitles is read into."""

from dataclasses import dataclass, field

from speechbuild import BadRow, Origin


@dataclass(slots=True)
class Cue:
    """A stretch of a recording, with what is said in it and by whom."""

    origin: Origin
    start: float
    end: float
    #: None if the format has no text.
    text: str | None
    speaker: str | None = None
    channel: int | None = None
    #: Whether it must not be joined to the cue before it, as when another person begins to speak.
    opens_turn: bool = False
    #: Whether it is a forced aligner's word, which is no utterance until it is joined.
    is_word: bool = False
    #: Whether a second person speaks in it.
    is_overlapped: bool = False
    #: The reason for which it does not ship, and the detail.
    drop: tuple[str, str] | None = None

    @property
    def has_a_voice(self) -> bool:
        """Whether someone is heard in it, even if it does not ship."""
        return self.drop is None or self.drop[0] in ("incomplete_text", "music")


@dataclass
class Track:
    """All that one file says of one recording."""

    cues: list[Cue] = field(default_factory=list)
    #: What could not be made into cues.
    rejected: list[BadRow] = field(default_factory=list)
    #: Whether its cues are parts of sentences, which are joined by default.
    has_fragments: bool = False


def check_times(start: float, end: float) -> None:
    """Raise ValueError unless these seconds are those of a span of a recording."""
    if not 0 <= start < 1e9:
        raise ValueError(f"it starts at {start:g} s, which is outside any recording")
    if not start < end < 1e9:
        raise ValueError(f"it ends at {end:g} s, which is not after its start at {start:g} s")
