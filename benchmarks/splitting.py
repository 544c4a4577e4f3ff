"""`split` on an hour of speech, beside librosa and Silero's own function, each as a process.

SPEECHBUILD_CORPORA=/data/corpora python -m benchmarks.splitting
"""

from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import soundfile

from benchmarks.processes import digits_folder, python

RATE = 22050
TIMED = """
import os, sys, time
os.environ["OMP_NUM_THREADS"] = "1"
{}
run(sys.argv[1])
start = time.perf_counter()
print(len(run(sys.argv[2])), time.perf_counter() - start)
"""
OURS = """
from speechbuild import Recording
from speechbuild_models.splitting.step import Split
step = Split(detector={!r})
step.setup("cpu")
run = lambda path: step.process(Recording(path), None)
"""
PEERS = {
    "energy": """
import librosa
run = lambda path: librosa.effects.split(librosa.load(path, sr=None)[0], top_db=35)
""",
    "silero": """
import librosa, silero_vad, torch
model = silero_vad.load_silero_vad()
load = lambda path: torch.from_numpy(librosa.load(path, sr=16000)[0])
run = lambda path: silero_vad.get_speech_timestamps(load(path), model)
""",
}


def write_recording(path: Path, seconds: int) -> Path:
    """LJ Speech's clips over and over, with pauses and a little noise."""
    random = np.random.default_rng(0)
    clips = cycle(sorted(digits_folder().with_name("ljspeech").glob("wavs/*.wav")))
    with soundfile.SoundFile(path, "w", RATE, 1) as file:
        while file.frames < seconds * RATE:
            pause = round(random.uniform(0.3, 1.5) * RATE)
            samples = np.pad(soundfile.read(next(clips))[0], (0, pause))
            file.write(samples + random.normal(0, 1e-3, len(samples)))
    return path


def measure(work: Path) -> None:
    short, long = (write_recording(work / f"{each}.flac", each) for each in (60, 3600))
    for detector, peer in PEERS.items():
        for name, program, path in (
            ("ours, a minute", OURS.format(detector), short),
            ("ours, an hour", OURS.format(detector), long),
            ("peer, an hour", peer, long),
        ):
            result = python("-c", TIMED.format(program), short, path, memory=True)
            spans, seconds = result.output.split()
            print(
                f"{detector}, {name}: {float(seconds):.1f} s, {result.parent:.0f} MB, {spans} spans"
            )


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        measure(Path(folder))
