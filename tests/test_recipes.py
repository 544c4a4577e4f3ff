"""Each recipe for a kind of model, from a corpus to a batch, by the Python in its own comment."""

import json
import re

import numpy as np
import pytest
import soundfile
import torch
import transformers

import speechbuild
from speechbuild_rnnt import rnnt_loss
from speechbuild_snac import tokens_to_codes
from tests.support import ROOT, computed, save_seeded_wav2vec2, speech

GPT2 = "openai-community/gpt2"


@pytest.fixture
def load(tmp_path, monkeypatch, inline):
    demo = ROOT / "recipes/demo"
    rows = list(map(json.loads, (demo / "manifest.jsonl").read_text().splitlines()))[1::4]
    for at, row in enumerate(rows):
        row |= {"audio_filepath": str(demo / row["audio_filepath"]), "id": str(at), "label": at % 2}
    (tmp_path / "train.jsonl").write_text("\n".join(map(json.dumps, rows)))
    monkeypatch.setenv("MANIFEST", str(tmp_path / "train.jsonl"))
    monkeypatch.chdir(tmp_path)

    def load(name, **overrides):
        recipe, names = ROOT / f"recipes/{name}.yaml", {"speechbuild": speechbuild}
        overrides["splits"] = None
        places = {"output": f"build/{name}", "cache": "cache"}
        load.summary = speechbuild.build(
            recipe, **places, overrides=overrides, workers=1, progress=False
        )
        exec("\n".join(re.findall(r"^#   (.*)", recipe.read_text(), re.MULTILINE)[1:]), names)
        batches = list(names["loader"])
        assert sum(len(batch["id"]) for batch in batches) == len(names["data"]) > 0
        return names["data"], max(batches, key=lambda batch: len(batch["id"]))

    return load


def test_fastpitch(load):
    _, batch = load("fastpitch")
    size, mels, frames = batch["log_mel"].shape
    assert (mels, batch["pitch"].shape, batch["speaker_id"].shape) == (80, (size, frames), (size,))
    assert batch["align_prior_matrix"].shape == (size, frames, batch["text_tokens"].shape[1])
    assert 0 < batch["pitch"].abs().max() < 10


def test_vocoder(load):
    _, batch = load("vocoder")
    assert (batch["audio"].shape, batch["log_mel"].shape) == ((3, 8192), (3, 80, 32))


def test_voice_conversion(load, tmp_path):
    models = {"ssl.model": tmp_path / "ctc", "speaker_embedding.model": tmp_path / "xvector"}
    for folder, kind in zip(models.values(), ("ForCTC", "ForXVector"), strict=True):
        save_seeded_wav2vec2(folder, kind)
    _, batch = load("voice_conversion", **models)
    assert torch.equal(batch["content_durations"].sum(1), batch["log_mel_lens"])
    assert batch["content_embedding"].shape == (3, 16 + 4, batch["content_durations"].shape[1])
    np.testing.assert_allclose(batch["speaker_embedding"].norm(dim=1), 1, rtol=1e-5)


def test_orpheus(load, snac_folders):
    settings = {"text.model": GPT2, "snac.model": snac_folders["24khz"]}
    data, _ = load("orpheus", **settings)
    tokenizer, stored = (
        transformers.AutoTokenizer.from_pretrained(GPT2),
        {each["id"]: each for each in data},
    )
    (batch,) = data.loader(3, orpheus=True)
    for at, sample in enumerate(map(stored.get, batch["id"])):
        text = tokenizer.encode(f"{sample['speaker']}: {sample['text']}")
        row = [128259, *text, 128009, 128260, 128261, 128257, *sample["snac"], 128258, 128262]
        rest = batch["input_ids"].shape[1] - len(row)
        assert batch["input_ids"][at].tolist() == row + [128263] * rest
        assert batch["labels"][at].tolist() == row + [-100] * rest
        assert batch["attention_mask"][at].tolist() == [1] * len(row) + [0] * rest
    assert not batch["attention_mask"].all()
    data, _ = load("orpheus", **settings, **{"snac.layout": "frames"})
    assert len(tokens_to_codes(data[0]["snac"], "frames")) == 3
    (from_frames,) = data.loader(3, orpheus=tokenizer)
    assert torch.equal(from_frames["input_ids"], batch["input_ids"])


def test_recordings(load, snac_folders, tmp_path, monkeypatch):
    def record(name, numbers):
        parts = [each for at in numbers for each in (speech(at).samples, np.zeros(30000))]
        soundfile.write(tmp_path / "long" / name, np.concatenate(parts), 22050)

    (tmp_path / "long").mkdir()
    record("one.mp3", [7, 11])
    monkeypatch.setenv("RECORDINGS", str(tmp_path / "long"))
    settings = {"text.model": GPT2, "snac.model": snac_folders["24khz"], "split.min_duration": 1}
    settings["transcribe.model"] = "openai/whisper-tiny"
    data, _ = load("recordings", **settings)
    heard = [each["text"].lower().strip(".") for each in sorted(data, key=lambda each: each["id"])]
    assert heard == ["that is not my umbrella", "warm bread needs nothing but butter"]
    (batch,) = data.loader(2, orpheus=True)
    assert (batch["input_ids"] >= 128266).sum() == sum(len(each["snac"]) for each in data)
    record("two.flac", [1])
    data, _ = load("recordings", **settings)
    counts = computed(load.summary)
    # The first filter has seen a `clipped_share` of 0 before.
    assert (counts.pop("filter"), counts.pop("find_speakers")) == (0, 3)
    assert (len(data), set(counts.values())) == (3, {1})
    assert len({each["speaker"] for each in data}) == 3


def test_asr(load):
    data, batch = load("asr")
    assert (len(data), batch["fbank"].dtype) == (9, torch.float16)
    classes = len(data.info["statistics"]["vocabulary"]["symbols"])
    size, frames, _ = batch["fbank"].shape
    logits = torch.zeros(size, frames, batch["text_tokens"].shape[1] + 1, classes)
    integers = (batch[name].int() for name in ("text_tokens", "fbank_lens", "text_tokens_lens"))
    assert 0 < rnnt_loss(logits, *integers, blank=0) < torch.inf


def test_classification(load):
    data, batch = load("classification")
    assert (batch["fbank"].shape[::2], set(batch["label_id"].tolist())) == ((len(data), 40), {0, 1})
    (batch,) = data.loader(3, fields=["label_id"], feature_extractor="facebook/wav2vec2-base-960h")
    assert torch.equal(batch["labels"], batch["label_id"])


def test_a_feature_extractor_gives_a_models_inputs_and_labels(load):
    data, _ = load("fastpitch")
    processor = transformers.AutoProcessor.from_pretrained("facebook/wav2vec2-base-960h")
    stored = {sample["id"]: sample for sample in data}
    for given in (processor.feature_extractor, processor):
        (batch,) = data.loader(3, fields=[], feature_extractor=given)
        assert batch.keys() == {"id", "input_values", "labels"}
        for at, sample in enumerate(map(stored.get, batch["id"])):
            audio = speechbuild.Audio(sample["audio"], 22050).resampled(16000).samples
            alone = processor.feature_extractor(audio, sampling_rate=16000).input_values[0]
            np.testing.assert_allclose(batch["input_values"][at][: len(alone)], alone, atol=1e-5)
            spelt = re.sub(r"[^A-Z' ]", "", sample["text"].upper())
            own = (
                processor.tokenizer.encode(spelt)
                if given is processor
                else sample["text_tokens"].tolist()
            )
            assert batch["labels"][at].tolist() == own + [-100] * (
                batch["labels"].shape[1] - len(own)
            )
    with pytest.warns(UserWarning, match="there are no `labels`"):
        (batch,) = data.loader(3, feature_extractor=transformers.WhisperFeatureExtractor())
    assert batch["input_features"].shape == (3, 80, 3000)
