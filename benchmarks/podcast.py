"""`split: {by_speaker: true}` and recipes/recordings.yaml, on spliced podcasts and on meetings.

    SPEECHBUILD_CORPORA=/data/corpora python -m benchmarks.podcast [PART ...] [--tuning]

The step's constants and the recipe's bounds were chosen on every second reader of speakers/, and on
ljspeech/, languages/ and books/. `--tuning` takes those voices. Without it the podcasts have the
other five readers, and other seeds. It exits 1 if a figure misses its target.
"""

import argparse
import json
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import soundfile
import yaml

import speechbuild
from benchmarks.processes import Report, digits_folder, python
from benchmarks.speech import clips_of
from tests.common import podcasts, sounds
from tests.common.podcasts import FRAMES_PER_SECOND, RATE, Podcast, Samples, Span

RECIPE = yaml.safe_load((Path(__file__).parent.parent / "recipes/recordings.yaml").read_text())
SPLITS = {
    "Plain split": {},
    "by_speaker": {"by_speaker": True},
    "by_speaker, as in the recipe": RECIPE["steps"][0]["split"],
}
EPISODES, SERIES = 24, 4
JINGLE_SECONDS = 5
TIMED = """
import os, sys, time
os.environ["OMP_NUM_THREADS"] = "1"
from speechbuild import Recording
from speechbuild_models.splitting.step import Split
step, recording = Split(by_speaker=True), Recording(sys.argv[1])
turns = step.preceded_by[0].prepare(None)
turns.setup("cpu")
start = time.perf_counter()
step.process(recording, None, **turns.process(recording, None))
print(time.perf_counter() - start)
"""

Voices = dict[str, list[Samples]]


def voices_of(*corpora: str) -> Voices:
    """Return up to six clips of each speaker, without the silence at their ends."""
    voices = defaultdict(list)
    for corpus in corpora:
        for clip in clips_of(corpus):
            voices[clip.speaker].append(podcasts.tight(clip.audio.resampled(RATE).samples))
    return {name: voices[name][:6] for name in sorted(voices)}


def episodes(voices: Voices, random: np.random.Generator) -> Iterator[Podcast]:
    """Yield talks of two or three of the voices, over noise at 15 to 35 dB."""
    for _ in range(EPISODES):
        names = random.choice(list(voices), random.integers(2, 4), replace=False)
        parts = podcasts.conversation({name: voices[name] for name in names}, random)
        yield podcasts.with_noise(podcasts.mix(parts), random.uniform(15, 35), random)


def monologues(voices: Voices, random: np.random.Generator) -> Iterator[Podcast]:
    """Yield each voice's clips in three orders, with the gaps and the noise of `episodes`."""
    for name in 3 * list(voices):
        parts, start = [], 0.5
        for at in random.permutation(len(voices[name])):
            parts.append((name, start, voices[name][at]))
            start += len(voices[name][at]) / RATE + random.uniform(0, 1)
        yield podcasts.with_noise(podcasts.mix(parts), random.uniform(15, 35), random)


def meetings() -> Iterator[Podcast]:
    """Yield each meeting, with the turns of its RTTM file."""
    for rttm in sorted(digits_folder().with_name("meetings").glob("*.rttm")):
        samples, _ = soundfile.read(rttm.with_suffix(".flac"), dtype="float32")
        talking: dict[str, Any] = {}
        for line in rttm.read_text().splitlines():
            _, _, _, start, length, _, _, name, *_ = line.split()
            times = np.arange(len(samples) * FRAMES_PER_SECOND // RATE) / FRAMES_PER_SECOND
            is_turn = (times >= float(start)) & (times < float(start) + float(length))
            talking[name] = is_turn | talking.get(name, False)
        yield Podcast(samples, talking)


def save(folder: Path, recordings: list[Podcast]) -> Path:
    """Write the recordings as files that are named by their numbers."""
    (folder / "audio").mkdir(parents=True)
    for number, each in enumerate(recordings):
        scale = max(1, np.abs(each.samples).max())
        soundfile.write(folder / f"audio/{number}.flac", each.samples / scale, RATE)
    return folder


def build(folder: Path, steps: list[Any]) -> list[dict[str, Any]]:
    """Return the index of the dataset that these steps make of a folder's recordings."""
    recipe = {"name": "talk", "sources": [{"folder": {"path": "audio"}}], "steps": steps}
    (folder / "recipe.yaml").write_text(yaml.safe_dump(recipe | {"report": False}))
    speechbuild.build(folder / "recipe.yaml", workers=1, progress=False, accept_changes=True)
    return list(speechbuild.open_dataset(folder / "build/talk").index.to_pylist())


def place_of(row: dict[str, Any]) -> tuple[int, Span]:
    """Return the number of a piece's recording, and its span."""
    number, times = row["id"].split("@")
    start, end = map(float, times.split("-"))
    return int(number), (start, end)


def figures(folder: Path, recordings: list[Podcast]) -> Iterator[tuple[str, float, float, str]]:
    """Yield for each of `SPLITS` the share of clips with one voice, and of clean speech in them."""
    save(folder, recordings)
    clean = sum(each.clean_seconds() for each in recordings)
    print(f"\n{folder.name}: {len(recordings)} recordings, with {clean:.0f} s of clean speech")
    for title, settings in SPLITS.items():
        rows = build(folder, [{"split": settings}, {"resample": {"sample_rate": RATE}}])
        clips = [(recordings[number], span) for number, span in map(place_of, rows)]
        pure = [each.clean_seconds(span) for each, span in clips if each.voice_of(span)]
        spotless = sum(each.voice_of(span, 0) is not None for each, span in clips)
        detail = f"{len(pure)} of {len(clips)} clips, or {spotless} with no trace of another voice"
        yield title, len(pure) / len(clips), sum(pure) / clean, detail


def measure_splits(folder: Path, recordings: list[Podcast], report: Report | None = None) -> None:
    """Print the figures. With a report, those of `by_speaker` have targets."""
    for title, one_voice, kept, detail in figures(folder, recordings):
        if report and SPLITS[title]:
            report.at_least(f"{title}: one voice", one_voice, 0.95, detail)
            report.at_least(f"{title}: clean speech kept", kept, 0.8, "")
        else:
            print(f"{title}: {one_voice:.1%} have one voice ({detail}), and {kept:.1%} is kept")


def spoilt(voices: Voices, random: np.random.Generator) -> tuple[Podcast, list[tuple[str, Span]]]:
    """Return a talk after a jingle, with its faults. A fifth of its clips have each fault."""
    jingle = sounds.make(sounds.band, int(random.integers(1000)), JINGLE_SECONDS)
    parts, faults, added = [], [], [(0.0, jingle)]
    for name, start, clip in podcasts.conversation(voices, random):
        start += JINGLE_SECONDS
        fault = str(random.choice(["clipping", "music", "none"], p=[0.2, 0.2, 0.6]))
        if fault == "clipping":
            limit = np.quantile(np.abs(clip), 1 - random.uniform(0.02, 0.2))
            # Clipping is at full scale, where nothing is louder.
            clip = clip.clip(-limit, limit) * (0.3 / limit)
        if fault == "music":
            kind = sounds.MUSIC[random.integers(len(sounds.MUSIC))]
            music = sounds.make(kind, int(random.integers(1000)), len(clip) / RATE)
            level = clip.std() * 10 ** (-random.uniform(5, 15) / 20)
            added.append((start, music * level / music.std()))
        parts.append((name, start, clip))
        faults.append((fault, (start, start + len(clip) / RATE)))
    talk = podcasts.with_noise(podcasts.mix(parts), random.uniform(30, 40), random)
    for start, music in added:
        talk.samples[round(start * RATE) :][: len(music)] += music
    return talk, [("jingle", (0, JINGLE_SECONDS)), *faults]


def fault_of(span: Span, faults: list[tuple[str, Span]]) -> str:
    """Return the first planted fault that lasts over half a second within a span."""
    for fault, (start, end) in faults:
        if fault != "none" and min(end, span[1]) - max(start, span[0]) > 0.5:
            return fault
    return "none"


def measure_recipe(work: Path, voices: Voices, random: np.random.Generator) -> None:
    """Build pairs of episodes by the recipe's steps up to `find_speakers`.

    A voice has different clips in its two episodes.
    """
    steps = RECIPE["steps"][: RECIPE["steps"].index("find_speakers") + 1]
    cut, kept, names = Counter[str](), Counter[str](), Counter[str]()
    for series in range(SERIES):
        orders = {name: random.permutation(6).reshape(2, 3) for name in voices}
        pair = [
            spoilt(
                {name: [voices[name][at] for at in orders[name][half]] for name in voices}, random
            )
            for half in range(2)
        ]
        folder = save(work / f"series-{series}", [talk for talk, _ in pair])
        rows = build(folder, steps)
        lines = (folder / "build/talk/dropped.jsonl").read_text().splitlines()
        excluded = [line for line in map(json.loads, lines) if line["reason"] == "excluded"]
        cut.update(fault_of(span, pair[at][1]) for at, span in map(place_of, rows + excluded))
        kept.update(fault_of(span, pair[at][1]) for at, span in map(place_of, rows))
        names += count_names(rows, [talk for talk, _ in pair])
    print(f"\nThe recipe, on {SERIES} pairs of episodes")
    for fault in ("none", "clipping", "music", "jingle"):
        print(f"Clips whose fault is {fault}: {kept[fault]} of {cut[fault]} are kept")
    for title, count in names.items():
        print(f"{title}: {count}")


def count_names(rows: list[dict[str, Any]], talks: list[Podcast]) -> Counter[str]:
    """Compare the names that the clips got with their true voices."""
    names, heard_in, owners = defaultdict(set), defaultdict(set), defaultdict(set)
    counts = Counter[str]()
    for row in rows:
        number, span = place_of(row)
        voice = talks[number].voice_of(span)
        counts["Kept clips with one voice"] += voice is not None
        if voice:
            names[voice].add(row["speaker"])
            heard_in[voice].add(number)
            owners[row["speaker"]].add(voice)
    in_both = [voice for voice in names if len(heard_in[voice]) == 2]
    counts["Voices with clips in both episodes"] = len(in_both)
    counts["  with one name for all their clips"] = sum(len(names[each]) == 1 for each in in_both)
    counts["Names"] = len(owners)
    counts["  with one voice"] = sum(len(each) == 1 for each in owners.values())
    return counts


def measure_length(work: Path, talk: Podcast) -> None:
    """Print the time and the peak memory for one talk, repeated to two lengths."""
    print()
    for minutes in (3, 30):
        long = talk._replace(samples=np.resize(talk.samples, minutes * 60 * RATE))
        folder = save(work / str(minutes), [long])
        result = python("-c", TIMED, folder / "audio/0.flac", memory=True)
        print(f"{minutes} minutes: {float(result.output):.1f} s, {result.parent:.0f} MB")


def main() -> int:
    everything = ["podcasts", "monologues", "meetings", "recipe", "length"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=everything, help=", ".join(everything))
    parser.add_argument("--tuning", action="store_true", help="Take the voices that chose.")
    arguments, report = parser.parse_args(), Report()
    readers = list(voices_of("speakers").items())
    voices, seed = (dict(readers[::2]), 1) if arguments.tuning else (dict(readers[1::2]), 1000)
    with TemporaryDirectory() as folder:
        for part in arguments.parts:
            work, random = Path(folder, part), np.random.default_rng(seed)
            if part == "podcasts":
                measure_splits(work, list(episodes(voices, random)), report)
                if arguments.tuning:
                    others = voices_of("ljspeech", "languages", "books")
                    measure_splits(work / "other voices", list(episodes(others, random)))
            elif part == "monologues":
                measure_splits(work, list(monologues(voices, random)))
            elif part == "meetings":
                measure_splits(work, list(meetings()))
            elif part == "recipe":
                measure_recipe(work, voices, random)
            elif part == "length":
                measure_length(work, next(episodes(voices, random)))
            else:
                parser.error(f"there is no part {part!r}")
    return report.exit_status


if __name__ == "__main__":
    sys.exit(main())
