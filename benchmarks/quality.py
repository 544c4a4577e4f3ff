"""`quality` on planted faults, `quality` and `mos` on real noisy pairs, and their speeds.

    SPEECHBUILD_CORPORA=/data/corpora python -m benchmarks.quality

Each bound is chosen on half of the speakers, and reported on the others. It exits 1 if a figure
misses its target.
"""

import io
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.signal
import soundfile
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from benchmarks.processes import Report, digits_folder
from speechbuild import Audio, Step
from speechbuild.steps.calling import call_step
from speechbuild_quality.mos import Mos
from speechbuild_quality.quality import Quality

#: The clips that choose the bounds, and those that are reported.
SENTENCES = (
    [f"speakers/{each}/*" for each in (1688, 1998, 2033, 2414, 2609)]
    + ["languages/es/*", "languages/it/*"],
    [f"speakers/{each}/*" for each in (3005, 3080, 3331, 367, 533)]
    + ["languages/fr/*", "languages/ru/*", "ljspeech/wavs/*"],
)
DIGITS = tuple(
    [f"digits/recordings/?_{name}_[012].wav" for name in names]
    for names in (("george", "lucas", "theo"), ("jackson", "nicolas", "yweweler"))
)
#: Each clip is scored after `resample` to each of these.
RATES = (16000, 22050)
#: A bound finds this share of the faults in the clips that choose it.
FOUND_WHEN_CHOOSING = 0.975
RANDOM = np.random.default_rng(0)

Samples = NDArray[np.floating[Any]]
Fault = Callable[[Audio], Audio]


class Score(NamedTuple):
    """A score, and the faults that it should find."""

    field: str
    #: 1 if higher is better, and -1 if lower is.
    sign: int
    faults: dict[str, Fault]


def corpora() -> Path:
    return digits_folder().parent


@cache
def read(path: Path) -> Audio:
    return Audio(*soundfile.read(path, dtype="float32"))


def clips_in(patterns: Iterable[str]) -> list[Audio]:
    return [read(path) for pattern in patterns for path in sorted(corpora().glob(pattern))]


def stored(audio: Audio) -> Audio:
    """Return a clip as 16 bits hold it, scaled down if it overshoots."""
    samples = audio.samples / max(1, 1.001 * np.abs(audio.samples).max())
    return Audio(np.rint(samples * 32768) / 32768, audio.sample_rate)


@cache
def at_rate(sound: Audio, rate: int) -> Samples:
    return sound.resampled(rate).samples


@cache
def recorded_noises(kind: str) -> list[Audio]:
    if kind == "babble":
        return clips_in(SENTENCES[0])
    if kind == "clatter":
        return clips_in(["noise/noise_*"])
    pairs = zip(clips_in(["noisy/p232*_noisy*"]), clips_in(["noisy/p232*_clean*"]), strict=True)
    return [Audio(noisy.samples - clean.samples, 16000) for noisy, clean in pairs]


def draw_noise(kind: str, clip: Audio) -> Samples:
    """Return one of a kind's recordings from a random place on, looped to the clip's length."""
    sounds = recorded_noises(kind)
    samples = at_rate(sounds[RANDOM.integers(len(sounds))], clip.sample_rate)
    return np.resize(np.roll(samples, RANDOM.integers(len(samples))), len(clip.samples))


def make_noise(kind: str, clip: Audio) -> Samples:
    count, rate = len(clip.samples), clip.sample_rate
    if kind == "hum":
        phases = 2 * np.pi * 50 * np.arange(count) / rate
        return np.asarray(np.sum([np.sin(n * phases + n) / n for n in range(1, 8)], axis=0))
    if kind == "babble":
        voices = [draw_noise(kind, clip) for _ in range(6)]
        return np.asarray(np.sum([each / (each.std() + 1e-9) for each in voices], axis=0))
    if kind in ("DEMAND", "clatter"):
        return draw_noise(kind, clip)
    slope = {"white": 0, "pink": 0.5, "brown": 1}[kind]
    hertz = np.maximum(np.fft.rfftfreq(count, 1 / rate), 50)
    return np.fft.irfft(np.fft.rfft(RANDOM.normal(size=count)) / hertz**slope, count)


def add_noise(kind: str, snr_db: float, clip: Audio) -> Audio:
    noise = make_noise(kind, clip)
    gain = clip.samples.std() / noise.std() * 10 ** (-snr_db / 20)
    return Audio((clip.samples + gain * noise).astype(np.float32), clip.sample_rate)


def clip_peaks(share: float, clip: Audio) -> Audio:
    """Flatten this share of the samples, and then apply a gain."""
    level = np.quantile(np.abs(clip.samples), 1 - share)
    gain = RANDOM.uniform(0.1, 1) / level
    return Audio(clip.samples.clip(-level, level) * gain, clip.sample_rate)


def through_mp3(fault: Fault, clip: Audio) -> Audio:
    clip, file = stored(fault(clip)), io.BytesIO()
    soundfile.write(file, clip.samples, clip.sample_rate, format="MP3")
    return Audio(*soundfile.read(io.BytesIO(file.getvalue()), dtype="float32"))


def narrow_by_soxr(clip: Audio) -> Audio:
    return stored(clip.resampled(8000)).resampled(clip.sample_rate)


def narrow_by_scipy(clip: Audio) -> Audio:
    return Audio(scipy.signal.resample_poly(stored(clip.resampled(8000)).samples, 2, 1), 16000)


NOISE = Score(
    "snr_db",
    1,
    {
        f"{kind} at {snr_db} dB": partial(add_noise, kind, snr_db)
        for kind in ("white", "pink", "brown", "hum", "babble", "DEMAND", "clatter")
        for snr_db in (10, 5, 0)
    },
)
CLIPPING = Score(
    "clipped_share",
    -1,
    {f"{share:.0%} clipped": partial(clip_peaks, share) for share in (0.01, 0.03, 0.1, 0.3)}
    | {"3% clipped, then MP3": partial(through_mp3, partial(clip_peaks, 0.03))},
)
NARROW = Score(
    "bandwidth_hz",
    1,
    {
        "from 8 kHz by soxr": narrow_by_soxr,
        "from 8 kHz by scipy": narrow_by_scipy,
        "from 8 kHz, then MP3": partial(through_mp3, narrow_by_soxr),
    },
)


def goodness(score: Score, clips: Iterable[Audio]) -> NDArray[np.float64]:
    """Return each clip's score at each rate, signed so that higher is better."""
    step = Quality()
    resampled = (stored(stored(clip).resampled(rate)) for clip in clips for rate in RATES)
    return np.array([score.sign * step.process(each)[score.field] for each in resampled])


def choose_bound(score: Score, clips: list[Audio]) -> float:
    """Return the bound halfway from the score that finds enough faults to the next sound one."""
    faulty = np.concatenate([goodness(score, map(each, clips)) for each in score.faults.values()])
    sound = goodness(score, clips)
    # A score that missed its fault outright is that of a sound clip.
    enough = np.quantile(faulty[faulty < sound.max()], FOUND_WHEN_CHOOSING)
    return float(enough + sound[sound > enough].min()) / 2


def find_faults(report: Report | None, score: Score, halves: Sequence[list[str]]) -> None:
    choosing, clips = map(clips_in, halves)
    bound = choose_bound(score, choosing)
    print(f"{score.field}: the bound {score.sign * bound:.4g}, chosen on {len(choosing)} clips")
    shares = []
    for name, fault in score.faults.items():
        shares.append(np.mean(goodness(score, map(fault, clips)) < bound))
        print(f"  {name}: {shares[-1]:.1%}")
    found, accused = float(np.mean(shares)), float(np.mean(goodness(score, clips) < bound))
    if report:
        report.at_least("  found, %", 100 * found, 95, f"in {len(clips)} clips")
        report.at_most("  accused, %", 100 * accused, 2, f"of {len(clips)} clips")
    else:
        print(f"  found: {found:.1%}, accused: {accused:.1%}, of {len(clips)} clips")


def order_real_clips(
    report: Report | None, name: str, step: Step, field: str, kinds: list[str]
) -> None:
    """Report how many pairs in noisy/, and steps of its ladder, a score puts in the right order."""
    folder = corpora() / "noisy"
    ladder = [folder / f"p257_018_noisy_{each}dB.flac" for each in (-5, 0, 5, 10, 15)]
    ladder.append(folder / "p257_018_clean.flac")
    pairs = {"ladder": list(pairwise(ladder))}
    for worse, better in (("noisy", "clean"), ("narrowband", "wideband")):
        paths = sorted(folder.glob(f"*_{worse}.flac"))
        pairs[worse] = [(each, each.with_name(each.name.replace(worse, better))) for each in paths]

    @cache
    def score(path: Path) -> float:
        return float(scores_of(step, read(path))[field])

    for kind in kinds:
        right = sum(score(worse) < score(better) for worse, better in pairs[kind])
        shown = ", ".join(f"{score(a):.4g} < {score(b):.4g}" for a, b in pairs[kind])
        if report:
            report.at_least(f"{name} orders {kind}", right, len(pairs[kind]), shown)
        else:
            print(f"{name} orders {kind}: {right} of {len(pairs[kind])}, {shown}")


def scores_of(step: Step, clip: Audio) -> Any:
    """Return what `quality` or `mos` writes for one clip."""
    [scores] = call_step(step, 1, {"audio": [clip]}, {})
    return scores


def speed(step: Step, clips: list[Audio], rounds: int) -> float:
    """Return the median speed in multiples of real time, after a warm-up."""
    scores_of(step, clips[0])
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        for clip in clips:
            scores_of(step, clip)
        times.append(time.perf_counter() - start)
    return sum(clip.duration for clip in clips) / statistics.median(times)


def measure_speed(report: Report) -> None:
    sentences = clips_in(["ljspeech/wavs/*"])
    for rate in (16000, 22050, 48000):
        clips = [stored(clip.resampled(rate)) for clip in sentences]
        report.at_least(f"quality at {rate} Hz", speed(Quality(), clips, 5), 500, "x real time")
    print(f"quality on digits: {speed(Quality(), clips_in(DIGITS[1]), 5):.0f} x real time")


def measure_models(report: Report) -> None:
    from speechmos import dnsmos

    steps = {"dnsmos": Mos(), "distillmos": Mos(model="distillmos")}
    for name, step in steps.items():
        step.setup("cpu")
        order_real_clips(report, name, step, "mos", ["noisy", "ladder"])
        # DNSMOS was made to judge noise. The narrow band is for `bandwidth_hz` to find.
        order_real_clips(None, name, step, "mos", ["narrowband"])
        print(f"{name}: {speed(step, clips_in(['ljspeech/wavs/*'])[:4], 3):.1f} x real time")
    errors = []
    for path in sorted(corpora().glob("ljspeech/wavs/*"))[:4]:
        ours, theirs = scores_of(steps["dnsmos"], read(path)), dnsmos.run(str(path), 16000)
        errors.append(abs(ours["mos"] - theirs["ovrl_mos"]))
        errors += [abs(ours[f"mos_{at}"] - theirs[f"{at}_mos"]) for at in ("sig", "bak", "p808")]
    report.at_most("dnsmos against its package", float(max(errors)), 0.01, "on 4 clips")


def main() -> int:
    report = Report()
    for score in (NOISE, CLIPPING, NARROW):
        find_faults(report, score, SENTENCES)
    print("Digits, which have no target")
    for score in (NOISE, CLIPPING):
        find_faults(None, score, DIGITS)
    order_real_clips(report, "snr_db", Quality(), "snr_db", ["noisy", "ladder"])
    order_real_clips(report, "bandwidth_hz", Quality(), "bandwidth_hz", ["narrowband"])
    measure_speed(report)
    measure_models(report)
    return report.exit_status


if __name__ == "__main__":
    import torch

    torch.set_num_threads(1)
    with threadpool_limits(1):
        sys.exit(main())
