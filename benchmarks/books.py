"""How well `segment` cuts real readings, and a book of LJ Speech's clips with known faults.

SPEECHBUILD_CORPORA=/data/corpora python -m benchmarks.books [--work DIR] [PART ...]

The comparison needs `pip install ctc-segmentation`. `--work` keeps the models' outputs.
"""

import argparse
import json
import random
import re
import sys
from contextlib import suppress
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import jiwer
import numpy as np
import soundfile

import speechbuild
from benchmarks.joined_book import ASIDE, RATE, JoinedBook, decoded, heard_in, plain_words
from benchmarks.peers import ctc_segments
from benchmarks.processes import Report, digits_folder
from speechbuild import Drop, Language, Recording
from speechbuild_models.error_rates import compare
from speechbuild_models.segmenting.step import Segment

PARTS = ("readings", "joined", "misreadings", "cues", "russian")
# From the W3C's tests of EPUB: where three passages of mobydick_1 begin, and where the last ends.
PUBLISHED = (29.268, 44.783, 50.450, 87.850)
# Seconds. The first of those times is 0.07 s into its word, and not in the pause.
PUBLISHED_ERROR = 0.1
# The first words that are not read in mobydick_2, the last file.
UNREAD = "There now is your insular city"


class Clip(NamedTuple):
    """A clip that shipped, with its seconds in its file and what Whisper hears in it."""

    file: str
    start: float
    end: float
    text: str
    heard: str


class Books:
    """Each public method is a part of the benchmark."""

    def __init__(self, work: Path) -> None:
        self._work, self._corpora, self.report = work, digits_folder().parent, Report()

    def readings(self) -> None:
        """Moby-Dick and the sonnets, as they are."""
        folder = self._corpora / "books/mobydick"
        clips = self._build("mobydick", {"folder": {"path": str(folder)}})
        first = [clip for clip in clips if clip.file == "mobydick_1"]
        read = (folder / "book.txt").read_text().partition(UNREAD)[0]
        self._against_text("mobydick", clips, read)
        samples = decoded(folder / "mobydick_1.mp3")
        cuts = [time for clip in first for time in (clip.start, clip.end)]
        loudest = np.abs(samples).max()
        for time in PUBLISHED:
            cut = min(cuts, key=lambda each: abs(each - time))
            near = float(np.clip(cut, time - PUBLISHED_ERROR, time + PUBLISHED_ERROR))
            first_sample, last_sample = sorted(round(each * RATE) for each in (cut, near))
            between = samples[first_sample : last_sample + 1]
            level = float(20 * np.log10(np.abs(between).max() / loudest))
            self.report.at_most(f"peak dB from {time} s to its cut", level, -25, f"at {cut} s")
        self.report.at_least("mobydick: its first clip's start", first[0].start, 28, "s")
        folder = self._corpora / "books/sonnets"
        clips = self._build("sonnets", {"folder": {"path": str(folder)}})
        read = " ".join(file.read_text() for file in sorted(folder.glob("*.txt")))
        self._against_text("sonnets", clips, read)

    def joined(self) -> None:
        """The joined book, beside ctc-segmentation on the same model's output."""
        book = self._book
        clips = self._build("lj", {"folder": {"path": str(book.audio.parent)}})
        share, wrong = self._judge([clip[1:4] for clip in clips])
        self.report.at_least("lj: read words that ship", share, 0.95, f"in {len(clips)} clips")
        self.report.at_most("lj: clips whose audio and text differ", wrong, 0, "")
        self._error_rate("lj", clips)
        if not find_spec("ctc_segmentation"):
            print("ctc-segmentation is not installed")
            return
        lines = [line for row, line in enumerate(book.lines) if row not in ASIDE]
        sentences = re.split(r"(?<=\.) (?=[A-Z])", " ".join(lines))
        for name, texts in (("sentences", sentences), ("LJ's own lines", lines)):
            spelt = [" ".join(plain_words(text)) for text in texts]
            for free_blanks in (False, True):
                found = ctc_segments.segments(book.log_probs, book.classes, spelt, free_blanks)
                for least in (-np.inf, -5, -2):
                    pairs = zip(found, texts, strict=True)
                    kept = [(*cut, text) for (*cut, score), text in pairs if score > least]
                    strict, loose = self._judge(kept), self._judge(kept, loosely=True)
                    print(
                        f"ctc-segmentation, {name}, free blanks {free_blanks}, over {least}: "
                        f"{len(kept)} clips; {strict[0]:.3f} of the words and {strict[1]} wrong "
                        f"clips, or loosely {loose[0]:.3f} and {loose[1]}"
                    )

    def misreadings(self) -> None:
        """The joined book's text with one word added, removed or replaced, in a hundred places."""
        book, dice, recording = self._book, random.Random(0), Recording(self._book.audio)
        heard = heard_in(recording, self._work)

        def shipped(text: str) -> str:
            pieces = Segment().process(recording, text, None, None, **heard)
            return " ".join(
                each.fields["text"] for each in pieces if not isinstance(each.fields, Drop)
            )

        text = " ".join(book.text.split())
        clean = shipped(text)
        pattern = r"(?=( \w+ )([a-z]+)( \w+))"
        places = [each for each in re.finditer(pattern, text) if "".join(each.groups()) in clean]
        places = [each for each in places if text.count("".join(each.groups())) == 1]
        caught = dict.fromkeys(("skips", "adds", "changes"), 0)
        for found in dice.sample(places, 100):
            other = dice.choice([word for word in plain_words(text) if word != found[2]])
            edits = {"skips": f"{other} {found[2]}", "adds": "", "changes": other}
            for kind, new in edits.items():
                edited = text[: found.start(2)] + new + text[found.end(2) :]
                around = " ".join(f"{found[1]}{new}{found[3]}".split())
                caught[kind] += shipped(edited).count(around) <= clean.count(around)
        for kind, count in caught.items():
            print(f"the reader {kind} a word: {count} of 100 are left out")

    def cues(self) -> None:
        """Seven words at a time, with times that are off by up to 2 s."""
        book, dice, rows = self._book, random.Random(0), []
        for at in range(0, len(book.words) - 7, 14):
            words, error = book.words[at : at + 7], dice.uniform(-2, 2)
            offset, duration = words[0].start + error, words[-1].end - words[0].start
            text = " ".join(word.text for word in words)
            rows.append((Recording(book.audio, round(offset, 3), round(duration, 3)), text))
        before = sum(book.agrees(r.offset, r.offset + (r.duration or 0), text) for r, text in rows)
        cuts = []
        for recording, text in rows:
            heard = heard_in(recording, self._work)
            with suppress(Drop):
                for piece in Segment().process(recording, text, None, None, **heard):
                    if not isinstance(piece.fields, Drop):
                        cut = piece.fields["recording"]
                        cuts.append((cut.offset, cut.offset + cut.duration, piece.fields["text"]))
        # In running speech two words may be one frame apart, which is as fine as the truth is.
        exact, wrong = len(cuts) - self._judge(cuts)[1], self._judge(cuts, loosely=True)[1]
        detail = f"{len(cuts)} of {len(rows)} ship, {exact} right to the letter, as {before} were"
        self.report.at_most("tightened cues with other words", wrong, 0, detail)

    def russian(self) -> None:
        """Twelve prompts as one recording. The text lacks one, and another is not read."""
        folder = self._corpora / "languages"
        rows = map(json.loads, (folder / "manifest.jsonl").read_text().splitlines())
        prompts = [row for row in rows if row["lang"] == "ru"]
        parts: list[Any] = []
        spans, lines = {}, []
        for at, row in enumerate(prompts):
            if at != 5:
                start = sum(map(len, parts)) / RATE
                parts += [decoded(folder / row["audio_filepath"]), np.zeros(RATE // 2, np.float32)]
                spans[row["text"]] = start, start + row["duration"]
            if at != 8:
                lines.append(row["text"])
        (self._work / "ru").mkdir(exist_ok=True)
        soundfile.write(self._work / "ru/ru.flac", np.concatenate(parts), RATE)
        (self._work / "ru/ru.txt").write_text("\n\n".join(lines))
        source = {"folder": {"path": "ru"}}
        clips = self._build("ru", source, "ru", model="openai/whisper-small", language="ru")
        wrong = 0
        for clip in clips:
            # A prompt's file has a little silence at each end.
            start, end = clip.start + 0.1, clip.end - 0.1
            under = [text for text, (first, last) in spans.items() if first < end and last > start]
            is_spare = clip.text in " ".join(under[1:]) or clip.text in " ".join(under[:-1])
            wrong += is_spare or clip.text not in " ".join(under)
        read = sum(len(text.split()) for text in lines if text in spans)
        share = sum(len(clip.text.split()) for clip in clips) / read
        self.report.at_most(
            "ru: clips over the wrong prompt",
            wrong,
            0,
            f"{share:.3f} of the read words ship, in {len(clips)} clips",
        )
        self._error_rate("ru", clips, "ru")

    @cached_property
    def _book(self) -> JoinedBook:
        return JoinedBook(self._corpora, self._work)

    def _build(self, name: str, source: Any, lang: str = "en", **settings: str) -> list[Clip]:
        check = {"check_text": {"model": "openai/whisper-base", "language": lang}}
        steps = [{"segment": settings}, {"resample": {"sample_rate": RATE}}, check]
        recipe = {"name": name, "sources": [source], "steps": steps, "report": False}
        (self._work / f"{name}.yaml").write_text(json.dumps(recipe))
        output = speechbuild.build(
            self._work / f"{name}.yaml", workers=1, progress=False, accept_changes=True
        )["output"]
        clips = []
        for sample in speechbuild.open_dataset(output):
            file, start, end = re.split("[@-]", sample["id"])
            clips.append(Clip(file, float(start), float(end), sample["text"], sample["heard"]))
        return sorted(clips)

    def _judge(self, cuts: list[Any], loosely: bool = False) -> tuple[float, int]:
        """Return the share of the read words that are in right clips, and the wrong clips."""
        right = [text for start, end, text in cuts if self._book.agrees(start, end, text, loosely)]
        read = sum(word.row not in ASIDE for word in self._book.words)
        return len(plain_words(" ".join(right))) / read, len(cuts) - len(right)

    def _against_text(self, name: str, clips: list[Clip], read: str) -> None:
        words = " ".join(plain_words(read))
        unread = sum(" ".join(plain_words(clip.text)) not in words for clip in clips)
        share = sum(len(plain_words(clip.text)) for clip in clips) / len(words.split())
        detail = f"{share:.3f} of the read words ship, in {len(clips)} clips"
        self.report.at_most(f"{name}: clips with unread text", unread, 0, detail)
        self._error_rate(name, clips)

    def _error_rate(self, name: str, clips: list[Clip], lang: str = "en") -> None:
        pairs = [compare(clip.text, clip.heard, Language.of(lang)) for clip in clips]
        given, heard = [each.given for each in pairs], [each.heard for each in pairs]
        rates = f"WER {jiwer.wer(given, heard):.3f}, CER {jiwer.cer(given, heard):.3f}"
        print(f"{name}: whisper-base has {rates}")


def main() -> int:
    """Run the parts that are named, or all."""
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=PARTS)
    parser.add_argument("--work", type=Path)
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        work = options.work or Path(scratch)
        work.mkdir(exist_ok=True)
        books = Books(work.resolve())
        for part in options.parts:
            getattr(books, part)()
    return books.report.exit_status


if __name__ == "__main__":
    sys.exit(main())
