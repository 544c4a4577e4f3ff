"""Makes the demo corpus with three Piper voices.

pip install piper-tts huggingface_hub soundfile
python recipes/demo/synthesize.py
"""

import json
from pathlib import Path

import numpy as np
import soundfile
from huggingface_hub import hf_hub_download
from piper import PiperVoice

HERE = Path(__file__).parent
# Gives `trim` something to cut.
SILENCE_SECONDS = 0.3

SENTENCES = {
    "en_US-ljspeech-medium": [
        "The ferry leaves at dawn, whether or not the fog has lifted.",
        "Who moved the blue jug?",
        "A quiet clerk copied every figure twice, and still the columns would not agree.",
        "Warm bread needs nothing but butter.",
    ],
    "en_US-john-medium": [
        "Six wagons of gravel arrived before anyone had ordered them.",
        "Please close the gate behind the goats.",
        "By the time we had judged the last jar of honey, the hall was nearly empty.",
        "That is not my umbrella.",
    ],
    "en_GB-cori-high": [
        "Zinc roofs make the lightest shower sound like a storm.",
        "Have you measured the shelf, or only guessed?",
        "The lighthouse keeper taught herself chess from a book with half its pages missing.",
        "Bring a thicker coat tomorrow.",
    ],
}


def load_voice(name: str) -> PiperVoice:
    locale, speaker, quality = name.split("-")
    stem = f"{locale[:2]}/{locale}/{speaker}/{quality}/{name}"
    model, config = (
        hf_hub_download("rhasspy/piper-voices", stem + ending) for ending in (".onnx", ".onnx.json")
    )
    return PiperVoice.load(model, config)


def main() -> None:
    (HERE / "audio").mkdir(exist_ok=True)
    rows = []
    for name, sentences in SENTENCES.items():
        voice, speaker = load_voice(name), name.split("-")[1]
        rate = voice.config.sample_rate
        for number, text in enumerate(sentences, 1):
            speech = np.concatenate([chunk.audio_float_array for chunk in voice.synthesize(text)])
            file = f"audio/{speaker}-{number}.flac"
            samples = np.pad(0.8 * speech, round(SILENCE_SECONDS * rate))
            soundfile.write(HERE / file, samples, rate, "PCM_16")
            rows.append({"audio_filepath": file, "text": text, "speaker": speaker})
    (HERE / "manifest.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


if __name__ == "__main__":
    main()
