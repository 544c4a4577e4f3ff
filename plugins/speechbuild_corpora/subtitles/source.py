import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, PrivateAttr, field_validator

from speechbuild import BadRow, Language, Origin, RecipeError, Recording, Url, Utterance, open_text
from speechbuild_corpora.reading.files import Root, composed, relative, root_of
from speechbuild_corpora.reading.lines import Encoding, Line
from speechbuild_corpora.reading.parts import PartedSource, SourceSettings, names_a_split
from speechbuild_corpora.reading.remote import mapping_for
from speechbuild_corpora.subtitles.captions import read_srt_or_vtt
from speechbuild_corpora.subtitles.cues import Cue, Track
from speechbuild_corpora.subtitles.nist import read_rttm, read_stm
from speechbuild_corpora.subtitles.overlaps import settle_overlaps
from speechbuild_corpora.subtitles.pairing import AudioFiles, Candidate, Format, choose, format_of
from speechbuild_corpora.subtitles.recognition import recognise_subtitles
from speechbuild_corpora.subtitles.sentences import join_cues
from speechbuild_corpora.subtitles.speakers import is_anonymous
from speechbuild_corpora.subtitles.textgrid import read_textgrid

#: The seconds for which a last cue may outlast its audio.
_OVERRUN = 0.5
# Each of these is one line of dropped.jsonl and may be hours of speech.
_WHOLE_RECORDINGS = {
    "no_subtitles": "no subtitles",
    "unusable": "subtitles of which no cue can be read",
    "undecided": "subtitles in several languages, among which `lang` must choose",
}


class Subtitles(PartedSource):
    """Audio or video with SRT, WebVTT, TextGrid, STM or RTTM files, cut at their times."""

    name = "subtitles"
    recognition_order = 8

    #: A folder, which is searched at any depth, or one file of subtitles.
    path: Url | Path
    #: The language that is spoken. It chooses between files such as talk.en.vtt and talk.de.vtt.
    lang: str | None = None
    #: Read only files of this format. By default the first of these that a recording has.
    format: Format | None = None
    #: Whether to join cues into sentences. By default for SRT and WebVTT.
    join: bool | None = None
    #: Seconds. No cues are joined into more than this.
    max_duration: float = Field(20, gt=0)
    #: What becomes of speech in which a second person is heard.
    overlaps: Literal["drop", "keep"] = "drop"
    #: Whether a speaker's label means one person in all recordings. `auto` takes names as global,
    #: and labels such as SPEAKER_00 as local.
    speakers: Literal["auto", "local", "global"] = "auto"
    #: The names of the TextGrid tiers to read. By default those that hold speech.
    tiers: tuple[str, ...] = ()
    #: Such as `cp1252`. By default UTF-8 or UTF-16.
    encoding: Encoding = None

    _left_out: Counter[str] = PrivateAttr(default_factory=Counter)

    @field_validator("lang")
    @classmethod
    def _know_the_language(cls, lang: str | None) -> str | None:
        if lang is not None and not Language.of(lang).is_known:
            raise ValueError("should be a language, such as en or pt-BR")
        return lang

    @classmethod
    def recognise(cls, path: Path) -> list[SourceSettings]:
        """Recognise a file of subtitles, or a folder in which most of the audio has one."""
        return recognise_subtitles(path)

    @property
    def notes(self) -> list[str]:
        """The usual warnings, and one for each way in which whole recordings are left out."""
        notes = [
            f"{count:,} of its recordings gave no clip, for having {_WHOLE_RECORDINGS[cause]}. "
            "dropped.jsonl names the files."
            for cause, count in sorted(self._left_out.items())
        ]
        return [*super().notes, *notes]

    def utterances(self) -> Iterator[Utterance | BadRow]:
        """Yield each recording's clips, and a BadRow for each cue and file that gives none."""
        self._left_out.clear()
        is_one_file = bool(format_of(self.path.name)) and self.path.is_file()
        root = root_of(self.path.parent if is_one_file else self.path)
        folders = list(self._finder.walk(root))
        audio = AudioFiles(folders)
        if is_one_file:
            folders = [(folders[0][0], [self.path.name])]
        candidates: dict[str, list[Candidate]] = defaultdict(list)
        for folder, names in folders:
            for name in filter(format_of, names):
                yield from self._pair(folder, name, audio, candidates)
        recordings = list(candidates if is_one_file else audio.copies)
        with mapping_for(root) as mapped:
            found = map(candidates.__getitem__, recordings)
            for path, rows in zip(
                recordings, mapped(partial(self._rows, root), recordings, found), strict=True
            ):
                yield from rows
                for copy in audio.copies[path]:
                    detail = f"the {os.path.splitext(path)[1]} file of this name is read instead"
                    yield BadRow(Origin(copy), detail, reason="other_audio")

    def _pair(
        self, folder: str, name: str, audio: AudioFiles, candidates: dict[str, list[Candidate]]
    ) -> Iterator[BadRow]:
        """Add a file to the candidates of its recordings, and yield what belongs to none."""
        file, format = f"{folder}/{name}", format_of(name)
        assert format
        own, tags = audio.of_file(folder, name) or (None, [])
        if format not in ("stm", "rttm") or self.format not in (None, format):
            if own:
                candidates[own].append(Candidate(file, format, tags))
            elif self.format in (None, format):
                yield BadRow(Origin(file), "no audio file has the name of these subtitles")
            else:
                detail = f"its format is not {self.format}"
                yield BadRow(Origin(file), detail, reason="other_subtitles")
            return
        lines = self._lines(file)
        if isinstance(lines, BadRow):
            yield lines
            return
        tracks = read_stm(lines) if format == "stm" else read_rttm(lines)
        yield from tracks.pop("", Track()).rejected
        for recording, track in tracks.items():
            # Tools write any name, such as `waveform`, into a file for one recording.
            path = own if own and len(tracks) == 1 else audio.of_name(folder, recording)
            if path:
                candidates[path].append(Candidate(file, format, tags, track))
            else:
                detail = f"no single audio file is named {recording!r}"
                yield from (BadRow(cue.origin, detail) for cue in track.cues)

    def _rows(
        self, root: Root, audio: str, candidates: Sequence[Candidate]
    ) -> list[Utterance | BadRow]:
        """Return all the rows of one recording."""
        name = composed(os.path.splitext(relative(audio, root))[0])
        top = name.rpartition("/")[0].partition("/")[0]
        if names_a_split(top):
            self._parts.add(top)
        choices = list(choose(candidates, Language.of(self.lang), self.format))
        unread = [each for each in choices if isinstance(each, BadRow)]
        chosen = next((each for each in choices if isinstance(each, Candidate)), None)
        if any(each.needs_setting for each in unread):
            self._left_out["undecided"] += 1
            return [*unread]
        if chosen is None:
            self._left_out["no_subtitles"] += 1
            detail = "no file that is read has cues for it"
            return [BadRow(Origin(audio), detail, name, reason="no_subtitles"), *unread]
        track = chosen.track or self._read(chosen)
        if not track.cues:
            self._left_out["unusable"] += 1
            track.rejected = track.rejected or [BadRow(Origin(chosen.file), "it has no cues", name)]
        lang = self.lang or chosen.language.written
        rows = [self._row(cue, name, audio, lang) for cue in self._clips(track)]
        return [*rows, *track.rejected, *unread]

    def _read(self, candidate: Candidate) -> Track:
        lines = self._lines(candidate.file)
        if isinstance(lines, BadRow):
            return Track(rejected=[lines])
        if candidate.format == "textgrid" and lines:
            return read_textgrid(lines, self.tiers)
        return read_srt_or_vtt(lines)

    def _lines(self, file: str) -> list[Line] | BadRow:
        try:
            with open_text(file, self.encoding) as text:
                return [
                    (Origin(file, number), line.removeprefix("\ufeff").rstrip("\n"))
                    for number, line in enumerate(text, 1)
                ]
        except FileNotFoundError:
            return BadRow(Origin(file), "it is a link to a file that is not there")
        except RecipeError as error:
            return BadRow(Origin(file), str(error).removeprefix(file).lstrip(": "))

    def _clips(self, track: Track) -> Iterator[Cue]:
        joins = track.has_fragments if self.join is None else self.join
        channels: dict[int | None, list[Cue]] = defaultdict(list)
        for cue in track.cues:
            channels[cue.channel].append(cue)
        for cues in channels.values():
            settled = settle_overlaps(cues, keep=self.overlaps == "keep")
            yield from join_cues(settled, self.max_duration, only_words=not joins)

    def _row(self, cue: Cue, name: str, audio: str, lang: str) -> Utterance | BadRow:
        """Return a clip's row. Its id has its start, so that no other cue's edit changes the id."""
        clip = f"{name}@{round(cue.start, 6)!r}"
        if cue.channel:
            clip += f"-ch{cue.channel}"
        if cue.speaker and (cue.is_overlapped or cue.drop):
            clip += f"-{cue.speaker}"
        if cue.drop:
            return BadRow(cue.origin, cue.drop[1], clip, reason=cue.drop[0])
        speaker = cue.speaker
        if speaker and self._is_local(speaker):
            speaker = f"{name}/{speaker}"
        given = {"text": cue.text, "speaker": speaker, "lang": lang}
        fields: dict[str, Any] = {key: value for key, value in given.items() if value}
        if self.overlaps == "keep":
            fields["overlapped"] = cue.is_overlapped
        duration = round(cue.end - cue.start, 9)
        recording = Recording(audio, cue.start, duration, channel=cue.channel, overrun=_OVERRUN)
        return Utterance(clip, recording, fields, cue.origin)

    def _is_local(self, speaker: str) -> bool:
        return is_anonymous(speaker) if self.speakers == "auto" else self.speakers == "local"
