"""Fine-tunes whisper-tiny on the spoken digits through the Trainer, and tests it on a new speaker.

    SPEECHBUILD_CORPORA=/data/corpora python -m benchmarks.whisper_fine_tuning

To train in minutes on a CPU, the model's window is cut from 30 s to 3 s. The published weights then
repeat themselves, so the gain is counted from the published model with its whole window.

It exits 1 unless both the normalised error rate and the number of wrong clips fall, the latter with
p < 0.01 in a sign test. The held-out speaker is the last by name. `--pilot` leaves that speaker out
altogether and holds out the one before, for trying settings.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import jiwer
import numpy as np
import torch
import transformers
from scipy.stats import binomtest

import speechbuild
from benchmarks.processes import digits_folder
from speechbuild_huggingface.trainer import Seq2SeqTrainer

MODEL = "openai/whisper-tiny"
WINDOW_SECONDS = 3
#: Each digit's recordings with these numbers are tested.
TAKES = range(15)
GENERATION = {"language": "en", "task": "transcribe", "max_new_tokens": 8}
#: The spellings that a listener cannot tell from a digit's name.
SPELLINGS = {
    "zero": "0",
    "one": "1 won",
    "two": "2 to too",
    "three": "3",
    "four": "4 for fore",
    "five": "5",
    "six": "6",
    "seven": "7",
    "eight": "8 ate",
    "nine": "9",
}
NAMES = {spelling: name for name, others in SPELLINGS.items() for spelling in others.split()}


def build_digits(folder: Path) -> str:
    manifest = {"path": str(digits_folder() / "manifest.jsonl"), "set": {"lang": "en"}}
    recipe = {
        "name": "digits",
        "sources": [{"manifest": manifest}],
        "steps": [{"resample": {"sample_rate": 16000}}],
        "report": False,
    }
    summary = speechbuild.build(recipe, output=folder / "digits", cache=folder / "cache", workers=1)
    return str(summary["output"])


def load_whisper(seconds: int) -> tuple[Any, Any]:
    """Return the published model and its processor, with a window of this length."""
    model = transformers.WhisperForConditionalGeneration.from_pretrained(MODEL)
    encoder, frames = model.model.encoder, 50 * seconds
    positions = encoder.embed_positions.weight[:frames].detach().clone()
    encoder.embed_positions = torch.nn.Embedding.from_pretrained(positions)
    model.config.max_source_positions = encoder.max_source_positions = frames
    return model, transformers.AutoProcessor.from_pretrained(MODEL, chunk_length=seconds)


def transcribe(model: Any, processor: Any, data: speechbuild.Dataset) -> list[str]:
    """Return a text for each clip. `Trainer.predict` would run the encoder twice, for the loss."""
    texts: dict[str, str] = {}
    for batch in data.loader(10, fields=[], feature_extractor=processor, training=False):
        tokens = model.eval().generate(batch["input_features"], **GENERATION)
        decoded = processor.batch_decode(tokens, skip_special_tokens=True)
        texts.update(zip(batch["id"], decoded, strict=True))
    return [texts[name].strip() for name in data.index["id"].to_pylist()]


def fine_tune(model: Any, processor: Any, data: speechbuild.Dataset, folder: Path) -> None:
    args = transformers.Seq2SeqTrainingArguments(
        folder,
        per_device_train_batch_size=16,
        max_steps=60,
        warmup_steps=6,
        save_strategy="no",
        use_cpu=True,
        disable_tqdm=True,
        logging_steps=10,
    )
    Seq2SeqTrainer(model, args, train_dataset=data, processing_class=processor).train()


def normalise(text: str) -> str:
    """Return the text without case or punctuation, and with one spelling for each digit."""
    words = "".join(each if each.isalnum() else " " for each in text.lower()).split()
    return " ".join(NAMES.get(word, word) for word in words)


def report(title: str, references: list[str], texts: list[str]) -> tuple[float, Any]:
    """Print the error rates. Return the normalised rate, and which clips are wrong."""
    wanted, heard = list(map(normalise, references)), list(map(normalise, texts))
    rate, is_wrong = jiwer.wer(wanted, heard), np.array(wanted) != np.array(heard)
    print(
        f"{title}: word error rate {rate:.1%} normalised, {jiwer.wer(references, texts):.1%} raw; "
        f"{is_wrong.sum()} of {len(texts)} clips wrong"
    )
    mistakes = [(references[at], texts[at]) for at in np.flatnonzero(is_wrong)]
    print("  such as", mistakes[:: max(1, len(mistakes) // 12)], flush=True)
    return rate, is_wrong


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pilot", action="store_true")
    is_pilot = parser.parse_args().pilot
    transformers.logging.set_verbosity_error()
    with tempfile.TemporaryDirectory() as work:
        path = build_digits(Path(work))
        index = speechbuild.open_dataset(path).index
        speakers = sorted(index["speaker"].unique().to_pylist())
        *others, held_out = speakers[:-1] if is_pilot else speakers
        endings = tuple(f"_{held_out}_{take}" for take in TAKES)
        tested = [name for name in index["id"].to_pylist() if name.endswith(endings)]
        test = speechbuild.open_dataset(path, where={"id": tested})
        train = speechbuild.open_dataset(path, where={"speaker": others})
        references = test.index["text"].to_pylist()
        print(f"Training on {', '.join(others)}; testing on {held_out}")

        published = transcribe(*load_whisper(30), test)
        rate_before, wrong_before = report("Published, 30 s", references, published)
        model, processor = load_whisper(WINDOW_SECONDS)
        report("Published, cut window", references, transcribe(model, processor, test))
        fine_tune(model, processor, train, Path(work))
        tuned = transcribe(model, processor, test)
        rate_after, wrong_after = report("Fine-tuned, cut window", references, tuned)

    fixed, broken = (wrong_before & ~wrong_after).sum(), (wrong_after & ~wrong_before).sum()
    p_value = binomtest(fixed, max(1, fixed + broken), alternative="greater").pvalue
    print(f"{fixed} clips fixed and {broken} broken: p = {p_value:.1g}")
    print(f"{time.process_time():.0f} CPU-seconds")
    return int(not (rate_after < rate_before and p_value < 0.01))


if __name__ == "__main__":
    sys.exit(main())
