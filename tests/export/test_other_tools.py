"""Each export, and the shards as they are, read by the library that they are for."""

import io
import json
import re
import shutil
import tarfile
import time
from pathlib import Path

import datasets
import lhotse
import numpy as np
import pyarrow.parquet
import pytest
import soundfile
import yaml
from lhotse.dataset.collation import collate_custom_field, collate_features

from tests.inline import builds_inline
from tests.support import ROOT, Project, answer, command, noise, snapshot, speech

SPLITS = {"test": 1, "test-other": 1, "train": 7}
PLUGIN = """
    class Echo(Step):
        name, reads, writes = "echo", ("audio",), (Array("echo"), Array("voice", time_axis=None))
        def process(self, audio):
            return {"echo": Audio(audio.samples / 2, 16000), "voice": np.eye(2, 3)}
    """


@pytest.fixture(scope="module")
def project(tmp_path_factory, snac_folders):
    project = Project(tmp_path_factory.mktemp("export"), clips=0)
    for at in range(9):
        columns = {
            "id": f"ü/{at}.a",
            "speaker": "ab"[at % 2],
            "labels": "x",
            "label": [at, 0][: at % 3],
        }
        columns |= {"lang": "fr"}
        project.add(f"c{at}", noise(at, 0.3 + at / 27), text=f"é\n{at}", **columns)
        project.rows[-1] |= {"video": {"width": at}, "audio_len": "long"}
    for split in ("test", "test-other"):
        project.write_manifest(f"{split}.jsonl", [project.rows.pop()])
        project.recipe["sources"].append({"manifest": {"path": f"{split}.jsonl", "split": split}})
    project.plugin(PLUGIN, steps="Echo")
    project.recipe["steps"] += [
        {"features": {"kinds": ["log_mel", "voiced_mask"]}},
        {"snac": {"model": str(snac_folders["24khz"])}},
        {"fbank": {"snip_edges": False}},
        {"echo": {"only": {"split": "train"}}},
    ]
    project.recipe |= {"report": True, "shards": {"count": 2}}
    with builds_inline():
        project.build()
    return project


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "datasets")
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)


def export(project, to, tmp_path, *more):
    done = answer("export", project.output, "--to", to, "--output", tmp_path / to, *more)
    assert done["splits"] == SPLITS
    return tmp_path / to


def decoded(content):
    return soundfile.read(io.BytesIO(content), dtype="float32")[0]


def test_nemos_tars_hold_the_audio_of_their_manifests_and_no_row_is_lost(project, tmp_path):
    """NeMo is not run: this is how the source of its two tarred loaders reads the files."""
    folder, samples = export(project, "nemo", tmp_path) / "train", project.samples()
    whole = []
    for number in range(2):
        lines = (folder / f"sharded_manifests/manifest_{number}.json").read_text().splitlines()
        entries = list(map(json.loads, lines))
        with tarfile.open(folder / f"audio_{number}.tar", "r|*") as tar:
            for member, entry in zip(tar, entries, strict=True):
                sample = samples[entry["id"]]
                assert (member.name, member.name.count(".")) == (entry["audio_filepath"], 1)
                assert np.array_equal(decoded(tar.extractfile(member).read()), sample["audio"])
                assert entry["shard_id"] == number
                assert all(entry[name] == sample[name] for name in ("text", "duration"))
                assert entry["speaker"] == sample["speaker_id"]
                assert entry["speaker_name"] == sample["speaker"]
        assert len(entries) == 4 - number
        whole += lines
    assert (folder / "tarred_audio_manifest.json").read_text().splitlines() == whole
    config = yaml.safe_load((folder / "metadata.yaml").read_text())["dataset_config"]
    cuts = [lhotse.MonoCut(each["id"], 0, each["duration"], 0) for each in project.open("train")]
    sampler = lhotse.dataset.DynamicBucketingSampler(
        lhotse.CutSet(cuts),
        max_duration=9,
        num_buckets=config["num_buckets"],
        duration_bins=config["bucket_duration_bins"],
    )
    assert (config["num_shards"], sum(map(len, sampler))) == (2, 7)
    assert config["num_buckets"] > 3


def test_nemo_skips_the_rows_whose_source_says_so(tmp_path, inline):
    project = Project(tmp_path, clips=4)
    # The built-in lists drop such rows themselves.
    source = """
        from dataclasses import replace
        from speechbuild_corpora.manifest import Manifest
        class Marked(Manifest):
            name = "marked"
            def utterances(self):
                for row, mark in zip(super().utterances(), [True, "noisy", False, "false"]):
                    yield replace(row, fields={**row.fields, "_skipme": mark})
        """
    project.plugin(source, sources="Marked")
    project.recipe["sources"] = [{"marked": {"path": "manifest.jsonl"}}]
    project.build()
    folder = Path(answer("export", project.output, "--to", "nemo")["output"])
    lines = (folder / "train/tarred_audio_manifest.json").read_text().splitlines()
    skips = {entry["id"][-1]: bool(entry["_skipme"]) for entry in map(json.loads, lines)}
    assert skips == {"0": True, "1": True, "2": False, "3": False}


def test_nemo_finds_each_speakers_pitch_under_the_manifests_number(tmp_path, inline):
    project, tones = Project(tmp_path, clips=0), {"zoe": 220, "1": 110, "default": 330, "": 165}
    for name, hertz in tones.items():
        tone = 0.3 * np.sin(2 * np.pi * hertz * np.arange(4000) / 16000)
        project.add(str(hertz), tone, speaker=name, hertz=hertz)
    project.recipe["steps"].append({"features": {"kinds": ["pitch"]}})
    project.build()
    folder = Path(answer("export", project.output, "--to=nemo")["output"])
    stats = json.loads((folder / "statistics/pitch_stats.json").read_text())
    lines = (folder / "train/tarred_audio_manifest.json").read_text().splitlines()
    entries = list(map(json.loads, lines))
    assert sorted(entry["speaker"] for entry in entries) == [0, 1, 2, 3]
    for entry in entries:
        # As NeMo's TTSDataset looks it up.
        found = stats.get(str(entry["speaker"]), stats["default"])
        hertz = entry["hertz"] if entry["speaker_name"] else np.mean(list(tones.values()))
        assert found["pitch_mean"] == pytest.approx(hertz, rel=0.02)


def test_the_documented_nemo_config_has_what_ends_an_epoch():
    """NeMo repeats tars without `force_finite`, and reads them in each worker without the other."""
    page = (ROOT / "docs/reference/exports.md").read_text()
    block = re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1]
    for config in map(yaml.safe_load(block).get, ("train_ds", "validation_ds")):
        assert config["force_finite"] is config["force_map_dataset"] is True


@pytest.mark.parametrize(
    "settings", [{"high_freq": -400}, {"num_mel_bins": 40, "frame_length": 20}]
)
def test_lhotses_features_are_those_of_its_own_fbank(tmp_path, inline, settings):
    project = Project(tmp_path, clips=0)
    project.add("quiet", np.pad(speech(rate=16000).samples, 2000))
    project.recipe["steps"] = [{"resample": {"sample_rate": 16000}}, {"fbank": settings}]
    project.build()
    done = answer("export", project.output, "--to=lhotse")
    (cut,) = lhotse.CutSet.from_shar(in_dir=f"{done['output']}/train")
    extractor = eval(done["notes"][0].partition(" with ")[2], vars(lhotse))
    assert (extractor.config == lhotse.FbankConfig()) == ("high_freq" in settings)
    assert cut.features.type == extractor.name
    np.testing.assert_allclose(cut.load_features(), cut.compute_features(extractor), atol=2e-3)
    assert "fbank" in project.open().info["statistics"]
    assert "fbank" not in json.loads(Path(done["output"], "dataset.json").read_text())["statistics"]


def test_lhotse_reads_every_field_of_its_shar(project, tmp_path):
    folder, samples = export(project, "lhotse", tmp_path), project.samples()
    for split, count in SPLITS.items():
        cuts = lhotse.CutSet.from_shar(in_dir=folder / split).to_eager()
        assert len(cuts) == count
        for cut in cuts:
            (said,) = cut.supervisions
            sample = samples[said.id]
            assert (cut.id, said.text, said.speaker) == (
                *map(sample.get, ("key", "text", "speaker")),
            )
            assert (cut.speaker_id, cut.label) == (sample["speaker_id"], sample["label"])
            assert json.loads(cut.custom["source_video"]) == sample["video"]
            assert np.array_equal(cut.load_audio()[0], sample["audio"])
            assert said.language == "fr"
            assert cut.load_features().shape == sample["fbank"].shape
            assert np.array_equal(cut.load_log_mel().T, sample["log_mel"])
            for name in sample.keys() & {"snac", "text_tokens", "voiced_mask", "voice", "echo"}:
                assert np.array_equal(np.squeeze(cut.load_custom(name)), sample[name])
    lengths = [len(samples[cut.supervisions[0].id]["fbank"]) for cut in cuts]
    assert collate_features(lhotse.CutSet(cuts))[1].tolist() == lengths
    assert collate_custom_field(cuts, "log_mel", pad_value=0)[0].shape[::2] == (7, 80)


def test_datasets_reads_the_parquet_with_the_loaders_rows_for_orpheus(project, tmp_path):
    gpt2, samples = "openai-community/gpt2", project.samples()
    loaded = datasets.load_dataset(str(export(project, "parquet", tmp_path, "--tokenizer", gpt2)))
    assert loaded.num_rows == {"test": 1, "test_other": 1, "train": 7}
    batches = project.open().loader(1, orpheus=gpt2)
    rows = {batch["id"][0]: batch["input_ids"][0].tolist() for batch in batches}
    for data in loaded.values():
        assert isinstance(data.features["audio"], datasets.Audio)
        for row in data.data.to_pylist():
            sample = samples[row["id"]]
            assert np.array_equal(decoded(row["audio"]["bytes"]), sample["audio"])
            for name in (
                "text",
                "label_id",
                "speaker_id",
                "log_mel",
                "snac",
                "text_tokens",
                "voice",
            ):
                assert np.array_equal(row[name], sample.get(name))
            assert (row["source"], row["source_name"]) == (sample["speaker"], sample["source"])
            assert json.loads(row["json"])["audio_len"] == "long"
            assert row["input_ids"] == row["labels"] == rows[row["id"]]
            assert (sum(row["attention_mask"]), row["source_labels"]) == (len(row["labels"]), "x")


def test_parquet_without_speakers_has_no_source_to_take_for_a_voice(tmp_path, inline):
    project = Project(tmp_path, clips=1)
    project.build()
    folder = answer("export", project.output, "--to=parquet")["output"]
    (row,) = pyarrow.parquet.read_table(f"{folder}/data").to_pylist()
    assert ("source" in row, row["source_name"]) == (False, project.open()[0]["source"])


def test_the_cards_examples_read_the_shards_as_they_are(project, monkeypatch):
    monkeypatch.chdir(project.output)
    card, found = (project.output / "README.md").read_text(), []
    for program in re.findall(r"```python\n(.*?)```", card, re.DOTALL):
        exec(program, names := {})
        found.append(list(names["data"]))
    assert len(found[0]) == 7
    for ours, streamed, loaded in zip(*found, strict=True):
        for theirs in (streamed, loaded):
            assert (theirs["txt"], theirs["json"]["label"]) == (ours["text"], ours["label"])
            assert np.array_equal(decoded(theirs["echo.flac"]), ours["echo"])
            for name in ("log_mel", "snac", "voiced_mask"):
                assert np.array_equal(theirs[f"{name}.npy"], ours[name])
    whole = datasets.load_dataset(
        str(project.output), features=datasets.Features(names["features"])
    )
    assert whole.num_rows == {"test": 1, "test_other": 1, "train": 7}


@pytest.mark.parametrize("to", ["nemo", "lhotse", "parquet"])
def test_exporting_again_touches_no_file(project, tmp_path, monkeypatch, to):
    before = snapshot(export(project, to, tmp_path))
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 60)
    assert snapshot(export(project, to, tmp_path)) == before


def test_damage_is_not_copied(project, tmp_path):
    copy = shutil.copytree(project.output, tmp_path / "copy")
    with open(copy / "shards/test-000000.tar", "r+b") as shard:
        shard.seek(4000)
        shard.write(b"oops")
    result = command("export", copy, "--to=nemo")
    assert (result.exit_code, "test-000000.tar: its checksum is wrong" in result.stderr) == (
        1,
        True,
    )
    assert [each.name for each in tmp_path.iterdir()] == ["copy"]


@pytest.mark.parametrize("setting", ["snip_edges", "subtract_mean"])
def test_without_audio_nemo_is_refused_and_lhotse_gets_any_fbank(tmp_path, inline, setting):
    project = Project(tmp_path, clips=2)
    project.recipe["steps"].append({"fbank": {setting: True}})
    project.build(overrides={"shards.fields": ["fbank"], "report": True})
    assert "<img" in (project.output / "report.html").read_text()
    assert "NeMo needs audio" in command("export", project.output, "--to=nemo").stderr
    assert "custom field" in answer("export", project.output, "--to=lhotse")["notes"][0]
    cuts = lhotse.CutSet.from_shar(in_dir=f"{project.output}-lhotse/train")
    for cut, sample in zip(cuts, project.open(), strict=True):
        assert np.array_equal(cut.load_fbank(), sample["fbank"])
    (shard,) = project.open().shards
    guessed = datasets.load_dataset("webdataset", data_files=str(shard), split="train")
    assert np.array_equal(guessed[1]["fbank.npy"], sample["fbank"])
