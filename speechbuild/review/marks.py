"""What the file of decisions says of each clip in the table, whether or not a build has run."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping

import numpy as np
import polars as pl

from speechbuild.decisions.file import Decision
from speechbuild.decisions.rulings import COUNTS_AT, Fit, fit_of
from speechbuild.decisions.speakers import SpeakerNames, after_renames, renames_in
from speechbuild.digests import number_of
from speechbuild.review.clips import Clips, Mask
from speechbuild.review.places import Places

KEEP, DROP = 1, 2


class Marks:
    """Each clip's verdict and corrections, as the page shows them.

    `places` is called only once a decision needs it, since it is slow to load.
    """

    def __init__(
        self, clips: Clips, places: Callable[[], Places], lines: Mapping[int, Decision]
    ) -> None:
        self._clips, self._places = clips, places
        #: KEEP, DROP or 0 for each clip.
        self.verdicts = np.zeros(len(clips), np.int8)
        self.is_decided: Mask = np.zeros(len(clips), bool)
        #: These three are by the clip's number.
        self.decisions: dict[int | None, list[Decision]] = defaultdict(list)
        self.texts: dict[int, str] = {}
        self._speakers: dict[int, str] = {}
        self._renames = after_renames({}, _not_built(clips, renames_in(lines.values())))
        self._columns: dict[str, pl.Series] = {}
        self.add(lines)

    def add(self, lines: Mapping[int, Decision]) -> None:
        """Apply lines appended to the file. A line that merges speakers needs a new `Marks`."""
        given = SpeakerNames(lines).given
        about_clips = {line: each for line, each in lines.items() if each.is_about_a_clip}
        for line, number in self._match(about_clips):
            decision = about_clips[line]
            self.decisions[number].append(decision)
            self.is_decided[number] = True
            if decision.text:
                self.texts[number] = decision.text
                self._columns.pop("text", None)
            elif decision.speaker:
                self._speakers[number] = given[line]
                self._columns.pop("speaker", None)
            else:
                self.verdicts[number] = KEEP if decision.action == "keep" else DROP

    def column(self, field: str) -> pl.Series:
        """Return a field's values, with the corrections."""
        values = self._clips.fields[field]
        if field not in ("text", "speaker"):
            return values
        if field not in self._columns:
            if field == "speaker" and self._renames:
                values = values.replace(self._renames)
            corrected = self.texts if field == "text" else self._speakers
            if corrected:
                numbers = sorted(corrected)
                values = values.clone().scatter(numbers, [corrected[each] for each in numbers])
            self._columns[field] = values
        return self._columns[field]

    def given_text(self, number: int) -> str:
        """Return the text that a new correction would replace."""
        return self.texts.get(number) or self._clips.given_text(number)

    def _match(self, lines: Mapping[int, Decision]) -> Iterator[tuple[int, int]]:
        """Yield each line with each of its clips, which are found much as a build finds them."""
        if not lines:
            return
        by_id, by_recording = self._by_id({each.id or "" for each in lines.values()}), {}
        digests = {number_of(each.recording) for each in lines.values() if each.recording}
        if digests:
            by_recording = self._places().by_recording(np.array(list(digests), np.uint64))
        for line, decision in lines.items():
            named = by_id.get(decision.id or "", ())
            numbers = [number for number, source in named if decision.source in (None, source)]
            same_audio = by_recording.get(number_of(decision.recording or "0"))
            if same_audio:
                recordings = self._places().table["recording"]
                numbers = [
                    each for each in numbers if recordings[each] == recordings[same_audio[0]]
                ]
                numbers = self._fitting(decision, numbers) or self._fitting(decision, same_audio)
            yield from ((line, number) for number in numbers)

    def _by_id(self, ids: set[str]) -> dict[str, list[tuple[int, str]]]:
        """Return the number and the source of the clips that each id stands for."""
        clips, found = self._clips, defaultdict(list)
        numbers = clips.near(ids)
        numbers = numbers[clips.is_decidable[numbers]]
        names, sources = clips.original_ids.gather(numbers), clips.fields["source"].gather(numbers)
        for number, name, source in zip(numbers.tolist(), names, sources, strict=True):
            found[name].append((number, source))
        return found

    def _fitting(self, decision: Decision, numbers: list[int]) -> list[int]:
        """Return those of a recording's clips that a decision settles."""
        fitting, table = [], self._places().table
        for number in numbers:
            _, _, start, end, channel = table[number].item()
            fit: Fit | None = Fit.WITHIN if start else Fit.SAME
            if decision.span:
                fit = fit_of((start, end), decision.span)
            elif self._clips.original_ids[number] == decision.id:
                fit = Fit.SAME
            is_heard = decision.channel in (None, channel) and self._clips.is_decidable[number]
            # The text of a clip that was cut anew has to be looked at again.
            wanted = (Fit.SAME,) if decision.text else COUNTS_AT[decision.action]
            if is_heard and fit in wanted:
                fitting.append(number)
        return fitting


def _not_built(clips: Clips, renames: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """Return the renames that the dataset's speakers do not have yet."""
    left = list(renames)
    for pair in clips.contents.renames if clips.contents else ():
        if pair in left:
            left.remove(pair)
    return left
