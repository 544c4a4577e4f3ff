"""Transcribes clips on one thread, and prints the texts and the seconds of the best round.

    python -m benchmarks.peers.whispers ENGINE MODEL PRECISION CLIPS.json ROUNDS

Each engine has a process of its own, since `transcribe` changes how a process keeps its memory.
"""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import soundfile

from speechbuild import Audio
from speechbuild_models.transcribe import Transcribe

RATE = 16000
Engine = Callable[[list[Audio], list[str]], list[str]]


def speechbuild(step: Transcribe) -> Engine:
    step.setup("cpu")

    def run(clips: list[Audio], languages: list[str]) -> list[str]:
        results = step.process_batch(clips, text=[None] * len(clips), lang=languages)
        return [each["text"] if isinstance(each, dict) else "" for each in results]

    return run


def transformers(step: Transcribe) -> Engine:
    import transformers

    model = transformers.WhisperForConditionalGeneration.from_pretrained(step.model)
    processor = transformers.WhisperProcessor.from_pretrained(step.model)

    def transcribe(clip: Audio, language: str) -> str:
        inputs = processor(clip.samples, sampling_rate=RATE, return_tensors="pt")
        most = min(round(clip.duration * 30) + 20, 440)
        [tokens] = model.generate(**inputs, language=language, max_new_tokens=most)
        # `transcribe` drops a transcript that does not end.
        return str(processor.decode(tokens, skip_special_tokens=True)) if len(tokens) < most else ""

    return lambda clips, languages: list(map(transcribe, clips, languages))


def faster_whisper(step: Transcribe, batch_size: int) -> Engine:
    from faster_whisper import BatchedInferencePipeline, WhisperModel

    from speechbuild_models.whisper.conversion import converted_model

    with converted_model(Path(step.model), step.file_patterns, step.cpu_precision) as folder:
        model = WhisperModel(str(folder), "cpu", compute_type=step.cpu_precision, cpu_threads=1)

    def run(clips: list[Audio], languages: list[str]) -> list[str]:
        [language] = set(languages)
        edges = np.cumsum([0, *(clip.duration for clip in clips)])
        segments, _ = BatchedInferencePipeline(model).transcribe(
            np.concatenate([clip.samples for clip in clips]),
            clip_timestamps=[
                {"start": edges[at], "end": edges[at + 1]} for at in range(len(clips))
            ],
            language=language,
            batch_size=batch_size,
            beam_size=1,
            temperature=0,
            without_timestamps=True,
            vad_filter=False,
        )
        return [segment.text for segment in segments]

    return run


ENGINES: dict[str, Callable[[Transcribe], Engine]] = {
    "speechbuild": speechbuild,
    "transformers": transformers,
    "faster-whisper": partial(faster_whisper, batch_size=1),
    "faster-whisper in batches": partial(faster_whisper, batch_size=8),
}


def main(name: str, model: str, precision: str, listing: str, rounds: str) -> None:
    rows = json.loads(Path(listing).read_text())
    clips = [Audio(*soundfile.read(row["audio_filepath"])).resampled(RATE) for row in rows]
    languages = [row["lang"] for row in rows]
    step = Transcribe.model_validate({"model": model, "cpu_precision": precision})
    engine = ENGINES[name](step.prepare(RATE))
    engine(clips[:1], languages[:1])
    seconds = []
    for _ in range(int(rounds)):
        start = time.perf_counter()
        texts = engine(clips, languages)
        seconds.append(time.perf_counter() - start)
    print(json.dumps({"seconds": min(seconds), "texts": texts}))


if __name__ == "__main__":
    main(*sys.argv[1:])
