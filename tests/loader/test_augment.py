"""`augment=` in the loader: features that follow the audio, seeds, evaluation and refusals."""

import json
import pickle
import shutil

import librosa
import numpy as np
import pytest
import soundfile
import torch
from torchaudio.compliance import kaldi

from speechbuild import Audio, open_dataset
from tests.inline import builds_inline
from tests.support import ROOT, Project, noise
from tests.test_docs import examples

RELEASED = next((ROOT / "tests/dataset/fixtures").rglob("dataset.json")).parent
PLUGIN = """
    class Halve(Augmentation):
        name, reads, writes = "halve", ("audio",), ("audio",)
        length: int | None = None
        def apply(self, sample, random):
            return {"audio": sample["audio"][: self.length] / 2}

    class Peak(Step):
        name, reads, writes = "peak", ("audio",), (Array("peak", time_axis=None),)
        after_augmentation = {"peak": "recompute"}
        scale: float = 1
        def process(self, audio):
            return {"peak": self.scale * audio.samples.max(keepdims=True)}

    class Centre(Step):
        name, reads, writes = "centre", ("log_mel",), (Array("log_mel", time_axis=1), "rating")
        score_directions = {"rating": "higher"}
        def process(self, log_mel):
            return {"log_mel": log_mel - log_mel.mean(), "rating": float(log_mel.mean())}
    """


@pytest.fixture(scope="module")
def augment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sounds")
    soundfile.write(folder / "noise.wav", noise(0, 3), 16000)
    soundfile.write(folder / "room.wav", noise(1, 0.05) * np.geomspace(1, 1e-3, 800), 16000)
    return [
        {"reverb": {"path": folder / "room.wav"}},
        {"noise": {"path": folder / "noise.wav", "probability": 1}},
        "gain",
    ]


@pytest.fixture(scope="module")
def custom(tmp_path_factory):
    """In float16, with a dithered fbank for one speaker, and with steps of its own."""
    project = Project(tmp_path_factory.mktemp("custom"), clips=0)
    for number in range(4):
        project.add(f"clip{number}", noise(number, 0.2), speaker="ab"[number % 2])
    project.plugin(PLUGIN, steps="Peak, Centre", transforms="Halve")
    project.recipe["steps"] = [
        {"resample": {"sample_rate": 16000}},
        {"fbank": {"dither": 300, "subtract_mean": True, "only": {"speaker": "a"}}},
        {"features": {"kinds": ["log_mel"]}},
        {"peak": {"scale": 3}},
        "centre",
    ]
    project.recipe["shards"] = {"dtype": "float16"}
    with builds_inline():
        project.build()
    return project


def clips(batch, name, axis=0):
    pairs = zip(batch[name], batch[f"{name}_lens"], strict=True)
    return [padded.narrow(axis, 0, length) for padded, length in pairs]


def same(first, second):
    pairs = zip(first, second, strict=True)
    return all(torch.equal(one["fbank"], other["fbank"]) for one, other in pairs)


def test_features_are_those_of_the_returned_audio(train, augment):
    (batch,) = train.loader(53, augment=augment)
    stored = train[batch["id"][0]]
    assert not np.allclose(clips(batch, "fbank")[0], stored["fbank"], atol=0.1)
    assert clips(batch, "text_tokens")[0].tolist() == stored["text_tokens"].tolist()
    filters = torch.tensor(librosa.filters.mel(sr=8000, n_fft=512, n_mels=4))
    window = torch.hann_window(512, periodic=False)
    fields = clips(batch, "fbank"), clips(batch, "log_mel", 1), clips(batch, "energy")
    for audio, fbank, log_mel, energy in zip(clips(batch, "audio"), *fields, strict=True):
        wide = torch.tensor(Audio(audio.numpy(), 8000).resampled(16000).samples)
        expected = kaldi.fbank(wide[None] * 32768, num_mel_bins=8, snip_edges=False)
        # The audio has nothing in the top two bins but the resampler's rounding.
        torch.testing.assert_close(fbank[:, :6], expected[:, :6], atol=2e-3, rtol=0)
        sizes = torch.stft(audio, 512, 100, window=window, return_complex=True).abs()
        torch.testing.assert_close(log_mel, (filters @ sizes).log(), atol=2e-3, rtol=0)
        torch.testing.assert_close(energy, sizes.norm(dim=0), atol=0, rtol=1e-4)
    shortest = batch["audio_lens"].argmin()
    assert not batch["audio"][shortest, batch["audio_lens"][shortest] :].any()
    assert batch["log_mel"][shortest, 0, -1] == -7


def test_pitch_is_computed_again_before_it_is_normalised(train, tmp_path):
    soundfile.write(tmp_path / "hum.wav", np.sin(np.arange(16000) * 2 * np.pi * 500 / 8000), 8000)
    hum = [{"noise": {"path": tmp_path, "snr_db": -40, "probability": 1}}]
    options = {"fields": ["pitch"], "normalize_pitch": (400, 100)}
    batch = next(iter(train.loader(2, augment=hum, **options)))
    assert clips(batch, "pitch")[0].median() == pytest.approx(1, abs=0.05)
    kept = next(iter(train.loader(2, augment=hum, keep_clean=["pitch"], **options)))
    assert torch.equal(kept["pitch"], next(iter(train.loader(2, **options)))["pitch"])


def test_whispers_input_is_that_of_the_returned_audio_and_is_masked_within_the_clip(train, augment):
    from transformers import WhisperFeatureExtractor

    extractor = WhisperFeatureExtractor(chunk_length=2)
    options = {"fields": ["audio"], "feature_extractor": extractor, "labels": "text_tokens"}
    for masks in ([], ["spec_augment"]):
        batch = next(iter(train.loader(4, augment=augment + masks, **options)))
        for audio, features in zip(clips(batch, "audio"), batch["input_features"], strict=True):
            samples = Audio(audio.numpy(), 8000).resampled(16000).samples
            (expected,) = extractor(samples, sampling_rate=16000).input_features
            changed, frames = np.abs(features.numpy() - expected) > 1e-4, len(samples) // 160
            assert changed.any() == changed[:, :frames].all(axis=1).any() == bool(masks)
            assert not changed[:, frames + 3 :].any()


def test_a_segment_cuts_augmented_and_clean_fields_at_one_place(train, augment):
    fields = ["log_mel", "clean_log_mel", "clean_audio"]
    louder = [{"gain": {"db": 6}}]
    (batch,) = train.loader(53, fields=fields, segment=1000, augment=louder)
    assert batch["clean_audio"].shape == (53, 1000)
    torch.testing.assert_close(batch["audio"], batch["clean_audio"] * 10**0.3)
    for own, clean in zip(
        clips(batch, "log_mel", 1), clips(batch, "clean_log_mel", 1), strict=True
    ):
        assert (own - clean).numpy() == pytest.approx(0.3 * np.log(10), abs=1e-3)


def test_a_resumed_loader_gives_the_same_batches_with_other_workers(train, augment):
    options = {"fields": ["fbank"], "augment": [*augment, "spec_augment"]}
    loader = train.loader(14, **options)
    loader.set_epoch(3)
    _, *expected = loader
    next(iter(loader))
    resumed = train.loader(14, num_workers=2, **options)
    resumed.load_state_dict(loader.state_dict())
    assert same(resumed, expected)
    # As a spawned worker gets it.
    assert same([pickle.loads(pickle.dumps(loader.dataset))[1]], expected[:1])


def test_each_epoch_rank_and_seed_draws_its_own_gains(train):
    def gains(epoch=0, **options):
        fields = ["audio", "clean_audio"]
        loader = train.loader(8, fields=fields, augment=["gain"], world_size=2, **options)
        loader.set_epoch(epoch)
        ratios = (each["audio"].norm(dim=1) / each["clean_audio"].norm(dim=1) for each in loader)
        return torch.cat(list(ratios)).tolist()

    drawn = [*gains(rank=0), *gains(rank=1), *gains(1, rank=0), *gains(rank=0, seed=1)]
    assert np.diff(np.sort(drawn)).min() > 1e-6
    assert -6 <= 20 * np.log10(min(drawn)) < -5 < 5 < 20 * np.log10(max(drawn)) <= 6


def test_evaluation_is_clean_and_has_the_keys_of_training(corpus, train, augment):
    options = {"fields": ["fbank", "clean_audio"], "augment": [*augment, "spec_augment"]}
    valid = open_dataset(corpus.output, "valid")
    assert same(valid.loader(2, **options), valid.loader(2))
    assert same(train.loader(20, training=False, **options), train.loader(20, training=False))
    keys = [list(next(iter(data.loader(2, **options)))) for data in (train, valid)]
    assert keys[0] == keys[1]
    with pytest.raises(ValueError, match="held-out split 'valid'"):
        open_dataset(corpus.output).loader(2, **options)
    assert len(open_dataset(corpus.output).loader(58, training=True, **options)) == 1


def test_an_augmentation_in_evaluation_is_the_same_in_every_epoch(corpus):
    valid = open_dataset(corpus.output, "valid")
    loader = valid.loader(2, fields=["fbank"], augment=[{"gain": {"in_evaluation": True}}])
    first = list(loader)
    loader.set_epoch(1)
    assert same(first, loader)
    assert not same(first, valid.loader(2))


def test_the_data_module_augments_training_alone(corpus, train, augment):
    from speechbuild.lightning import DataModule

    options = {"batch_size": 30, "fields": ["fbank"]}
    module = DataModule(corpus.output, augment=augment, **options)
    assert same(module.train_dataloader(), train.loader(augment=augment, **options))
    assert same(module.val_dataloader(), open_dataset(corpus.output, "valid").loader(**options))


def test_a_plugins_step_follows_a_plugins_augmentation_in_the_stored_type(custom):
    data = open_dataset(custom.output)
    fields = ["peak", "clean_peak", "fbank", "clean_fbank"]
    loader = data.loader(4, fields=fields, augment=["halve"], plugins=custom.folder / "mine.py")
    (batch,) = loader
    assert torch.equal(batch["peak"], batch["clean_peak"] / 2)
    assert batch["fbank"].dtype == torch.float16
    assert sorted(batch["fbank_lens"].tolist()) == [0, 0, 20, 20]
    assert batch["fbank"].float().mean(dim=1).abs().max() < 1e-2
    assert same([pickle.loads(pickle.dumps(loader.dataset))[0]], [batch])


@pytest.mark.parametrize(
    ("field", "cause"),
    [
        ("peak", "no step computes it again"),
        ("log_mel", "the step `features` alone does not give"),
        ("rating", "rates the clean audio"),
    ],
)
def test_a_field_that_cannot_follow_comes_only_if_it_is_kept_clean(custom, field, cause):
    data = open_dataset(custom.output)
    with pytest.raises(ValueError, match=rf"{cause}.*keep_clean=\['{field}'\]"):
        data.loader(4, fields=[field], augment=["gain"])
    (batch,) = data.loader(4, fields=[field], augment=["gain"], keep_clean=[field])
    assert torch.equal(batch[field], next(iter(data.loader(4)))[field])


def test_by_default_a_batch_has_no_score_of_the_clean_audio(custom):
    data = open_dataset(custom.output)
    (batch,) = data.loader(4, augment=["gain"], keep_clean=["peak", "log_mel"])
    assert next(iter(data.loader(4))).keys() - batch.keys() == {"rating"}


def test_a_released_dataset_is_augmented_but_never_beside_its_codes():
    data = open_dataset(RELEASED, "train")
    with pytest.raises(ValueError, match="'snac' cannot follow"):
        data.loader(2, augment=["gain"])
    fields = ["fbank", "clean_fbank", "clean_snac"]
    batch = next(iter(data.loader(1, fields=fields, augment=[{"gain": {"db": -20}}])))
    assert (batch["fbank"] - batch["clean_fbank"]).median() == pytest.approx(-np.log(100), abs=1e-3)
    assert batch["clean_snac"][0].tolist() == data[batch["id"][0]]["snac"].tolist()
    assert "snac" in next(iter(data.loader(2, augment=["spec_augment"])))


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        ({"name": "speechbuild_kaldi.step:Fbank"}, "no step computes it again"),
        ({"settings": {"bins": 8}}, "does not take the dataset's settings"),
        ({"settings": {"num_mel_bins": 8, "low_freq": 300}}, "alone does not give"),
    ],
)
def test_a_step_that_is_not_the_installed_one_is_refused(corpus, tmp_path, edit, cause):
    file = shutil.copytree(corpus.output, tmp_path / "copy") / "dataset.json"
    description = json.loads(file.read_text())
    description["provenance"]["steps"][-1] |= edit
    file.write_text(json.dumps(description))
    with pytest.raises(ValueError, match=cause):
        open_dataset(file.parent, "train").loader(2, fields=["fbank"], augment=["gain"])


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"augment": "gain"}, ValueError, r"should be a list, such as \['gain'\]"),
        ({"augment": ["specaugment"]}, ValueError, "Did you mean 'spec_augment'"),
        ({"augment": [{"noise": "folder"}]}, ValueError, "each item should be a name or"),
        ({"augment": ["noise"]}, ValueError, "noise: path: Field required"),
        ({"augment": [{"gain": {"dB": 3}}]}, TypeError, "gain: unknown option 'dB'"),
        ({"augment": [{"gain": {"db": [3, 1]}}]}, ValueError, "lower number should come first"),
        ({"augment": [{"halve": {"length": 9}}]}, ValueError, "should keep the shape"),
        ({"augment": ["spec_augment"]}, ValueError, "has no fbank or log_mel"),
        ({"augment": ["gain"], "keep_clean": ["audio"]}, ValueError, "add 'clean_audio'"),
        ({"gain": 3}, TypeError, "an item of `augment`"),
    ],
)
def test_a_mistake_is_explained(train, custom, options, error, message):
    with pytest.raises(error, match=message):
        next(iter(train.loader(2, fields=["audio"], plugins=custom.folder / "mine.py", **options)))


def test_the_manuals_examples_run(corpus, augment, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, item in zip(("rirs", "musan"), augment, strict=False):
        (settings,) = item.values()
        (tmp_path / name).mkdir()
        shutil.copy(settings["path"], name)
    (tmp_path / "build").mkdir()
    (tmp_path / "build/asr").symlink_to(corpus.output)
    names = {}
    exec("\n".join(examples("docs/reference/augmentation.md", "python")), names)
    batch = next(iter(names["loader"]))
    assert not torch.equal(batch["fbank"], batch["clean_fbank"])
    (plugin,) = (
        each for each in examples("docs/reference/plugins.md", "python") if "Overd" in each
    )
    (tmp_path / "mine.py").write_text(plugin)
    options = {"fields": names["fields"], "augment": ["overdrive"], "plugins": "mine.py"}
    batch = next(iter(names["data"].loader(2, **options)))
    assert batch["audio"].max() < batch["clean_audio"].max()
