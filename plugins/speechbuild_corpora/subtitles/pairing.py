"""Finds the audio that a file of subtitles is for, and the best file for each recording."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from speechbuild import BadRow, Language, Origin
from speechbuild_corpora.reading.files import AUDIO_EXTENSIONS, composed, is_audio
from speechbuild_corpora.subtitles.cues import Track

#: Of several files for one recording, the first of these is read.
Format = Literal["vtt", "srt", "stm", "textgrid", "rttm"]
FORMATS: tuple[Format, ...] = get_args(Format)

_FLAGS = ("auto", "cc", "default", "forced", "orig", "sdh", "transcript")
_TAG = re.compile(r"[^\W\d]+([-_]\w+)*")
# Many words are also the code of a small language, as `old` and `raw` are.
_LONG_CODES = ("ceb", "fil", "haw", "hmn", "yue")


def format_of(name: str) -> Format | None:
    """Return the format of subtitles that a file's extension names."""
    extension = name.rpartition(".")[2].lower()
    return next((each for each in FORMATS if each == extension), None)


@dataclass
class Candidate:
    """A file that has cues for a recording."""

    file: str
    format: Format
    #: What the file's name adds to the audio's, as `en` and `sdh` in talk.en.sdh.srt.
    tags: Sequence[str] = ()
    #: The cues, if the file had to be read to learn its recordings.
    track: Track | None = None

    @property
    def origin(self) -> Origin:
        """The place of its first cue, or else the file."""
        return self.track.cues[0].origin if self.track and self.track.cues else Origin(self.file)

    @property
    def language(self) -> Language:
        """The language that its name gives, which may be none."""
        tags = (tag.removesuffix("-orig") for tag in self.tags if tag.lower() not in _FLAGS)
        languages = map(Language.of, tags)
        usual = (each for each in languages if len(each.code) == 2 or each.code in _LONG_CODES)
        return next(usual, Language.of(None))

    @property
    def is_original(self) -> bool:
        """Whether yt-dlp's name for it says that it is no translation."""
        return any(tag.endswith("orig") for tag in self.tags)


class AudioFiles:
    """The audio under a folder, by name."""

    def __init__(self, folders: Iterable[tuple[str, list[str]]]) -> None:
        #: For each recording, the other files of its name, such as the video that it is from.
        self.copies: dict[str, list[str]] = {}
        self._by_name: dict[str, dict[str, str]] = defaultdict(dict)
        self._with_audio: set[str] = set()
        self._with_subtitles: set[str] = set()
        for folder, names in folders:
            if any(map(format_of, names)):
                self._with_subtitles.add(folder)
            for name in sorted(filter(is_audio, names), key=_preference):
                self._add(folder, name)

    def _add(self, folder: str, name: str) -> None:
        path = f"{folder}/{name}"
        first = self._by_name[composed(os.path.splitext(name)[0])].setdefault(folder, path)
        self._by_name[composed(name)][folder] = first
        self._with_audio.add(folder)
        if first == path:
            self.copies[path] = []
        else:
            self.copies[first].append(path)

    def of_file(self, folder: str, name: str) -> tuple[str, list[str]] | None:
        """Return the audio that a file is named for, and the tags that its name adds."""
        parts = composed(name).split(".")[:-1]
        for count in range(len(parts), 0, -1):
            found = self._beside(folder, ".".join(parts[:count]))
            if found and all(map(_is_tag, parts[count:])):
                return found, parts[count:]
        return None

    def of_name(self, folder: str, name: str) -> str | None:
        """Return the audio that a line of a file in this folder names, at any depth."""
        name = name.rpartition("/")[2]
        found = self._by_name.get(name, {})
        if len(found) == 1:
            return next(iter(found.values()))
        return self._beside(folder, name)

    def _beside(self, folder: str, name: str) -> str | None:
        """Return the audio of a name in a folder, or in its twin, as `wav/ann` is of `srt/ann`."""
        found = self._by_name.get(name, {})
        if folder in found or folder in self._with_audio:
            return found.get(folder)
        apart = [each for each in found if each not in self._with_subtitles]
        twins = [each for each in apart if _differ_in_one_part(folder, each)]
        return found[twins[0]] if len(twins) == 1 else None


def choose(
    candidates: Sequence[Candidate], spoken: Language, wanted: Format | None
) -> Iterator[Candidate | BadRow]:
    """Yield the one file to read for a recording, if there is one, and a BadRow for each other."""
    usable = []
    for each in candidates:
        if wanted not in (None, each.format):
            yield _unread(each, f"its format is not {wanted}")
        elif spoken.is_known and each.language.is_known and each.language.code != spoken.code:
            yield _unread(each, f"its language is not {spoken.written}")
        elif "forced" in each.tags:
            yield _unread(each, "forced subtitles translate what is said in another language")
        else:
            usable.append(each)
    if not usable:
        return
    texts = [each for each in usable if each.format != "rttm"] or usable
    codes = {each.language.code for each in texts}
    if len(codes) > 1:
        untagged = [each for each in texts if not each.language.is_known]
        if spoken.is_known:
            texts = [each for each in texts if each.language.is_known]
        else:
            originals = [each.language.code for each in texts if each.is_original]
            texts = [each for each in texts if each.language.code in originals[:1]] or untagged
    if not texts:
        detail = (
            f"its audio has subtitles in {', '.join(sorted(codes))}. Set `lang` to the language "
            "that is spoken."
        )
        yield from (BadRow(each.origin, detail, needs_setting="lang") for each in usable)
        return
    # What people wrote comes before YouTube's own recognition.
    best = min(texts, key=lambda each: (each.is_original, FORMATS.index(each.format), each.tags))
    yield best
    name = best.file.rpartition("/")[2].partition("?")[0]
    yield from (_unread(each, f"{name} is read instead") for each in usable if each is not best)


def _unread(candidate: Candidate, cause: str) -> BadRow:
    return BadRow(candidate.origin, cause, reason="other_subtitles")


def _is_tag(part: str) -> bool:
    if part.lower() in _FLAGS:
        return True
    return bool(_TAG.fullmatch(part)) and Language.of(part).is_known


def _preference(name: str) -> int:
    return AUDIO_EXTENSIONS.index(f".{name.rpartition('.')[2].lower()}")


def _differ_in_one_part(first: str, second: str) -> bool:
    own, other = first.split("/"), second.split("/")
    while own and other and own[0] == other[0]:
        del own[0], other[0]
    while own and other and own[-1] == other[-1]:
        del own[-1], other[-1]
    return max(len(own), len(other)) == 1
