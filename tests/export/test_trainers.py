"""The exports of audio files and lists, read as their trainers read them, and by `init`.

The trainers are not installed. Each reader here follows its trainer's source.
"""

import csv
import json
import os
import shlex
import shutil
import subprocess
from itertools import pairwise
from pathlib import Path

import datasets
import lhotse
import numpy as np
import pytest
import soundfile
import soxr
import yaml
from lhotse.dataset import K2SpeechRecognitionDataset
from torchaudio.datasets import LJSPEECH

from speechbuild.starter.recognition import recognise
from speechbuild_exports.clips import name_files
from tests.inline import builds_inline
from tests.support import Project, answer, command, noise, speech

RATES = {"ljspeech": 22050, "piper": 22050, "f5": 24000, "styletts2": 24000}
RATES |= dict.fromkeys(["audiofolder", "kaldi", "nemo-manifest", "lhotse-cuts"], 16000)
#: Each clip's id, speaker, text and split.
CLIPS = [
    ("../../up", "a", '"Stop," she said, and he did not stop', "train"),
    ("/etc/abs.1", "a-b", "this one | has a pipe in it", "train"),
    ("Same", "a b", "this has two\nlines\u2028or three\tand a tab", "train"),
    ("same", "a_b", 'an "unclosed quote runs on', "train"),
    ("x" * 300, "007", "a well-known (short) text of words", "train-more"),
    ("日本", 'Zoë|"Z"', "nothing is odd about this text", "train-more"),
    ("test_1", "a", "this is held out for tuning", "valid"),
    ("con", "new", "this is held out for good", "unseen"),
]
needs_espeak = pytest.mark.skipif(not shutil.which("espeak-ng"), reason="needs espeak-ng")
FORMATS = [pytest.param(to, marks=[needs_espeak] if to == "styletts2" else []) for to in RATES]


def build(project, clips, steps, **columns):
    """Build a source for each split. A clip is a row of CLIPS, and then any samples."""
    splits = {}
    for number, (name, speaker, text, split, *samples) in enumerate(clips):
        audio = samples[0] if samples else noise(number, 0.7 + number / 77)
        project.add(f"c{number}", audio, id=name, speaker=speaker, text=text)
        splits.setdefault(split, []).append(project.rows[-1])
    project.recipe["sources"] = []
    for split, rows in splits.items():
        project.write_manifest(f"{split}.jsonl", rows)
        source = {"path": f"{split}.jsonl", "split": split, "set": columns}
        project.recipe["sources"].append({"manifest": source})
    project.recipe["steps"] = [{"resample": {"sample_rate": 16000}}, *steps]
    with builds_inline():
        project.build()
    return project


def phonemes():
    return {"text": {"tokenizer": "phonemes" if shutil.which("espeak-ng") else "chars"}}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("trainers"), clips=0)
    steps = [phonemes(), {"fbank": {"high_freq": -400}}]
    return build(project, CLIPS, steps, lang="en-GB", start=5, end=6, old_file_name="x")


@pytest.fixture(scope="module")
def samples(project):
    return project.samples()


@pytest.fixture(scope="module")
def exported(project):
    """Return a format's folder, whose path needs quoting, and its summary."""
    summaries = {}

    def export(to):
        folder = project.folder / "Ann's, exports" / to
        if to not in summaries:
            summaries[to] = answer("export", project.output, "--to", to, "--output", folder)
        return folder, summaries[to]

    return export


@pytest.fixture(scope="module")
def sample_in(samples):
    """Return the sample whose audio a file has, by soxr's own resampling."""

    def find(file, rate):
        audio, own_rate = soundfile.read(file, dtype="float32")
        assert own_rate == rate
        for sample in samples.values():
            expected = soxr.resample(sample["audio"], 16000, rate)
            if abs(len(audio) - len(expected)) <= 1:
                np.testing.assert_allclose(audio[: len(expected)], expected, atol=2**-15, rtol=0)
                return sample
        pytest.fail(f"{file} is no sample's")

    return find


def flat(text):
    return " ".join(text.split())


def ids_in(*splits):
    return sorted(name for name, _, _, split in CLIPS if split in splits)


TRAINING = ids_in("train", "train-more")


def options_of(summary):
    words = shlex.split(summary["next"])
    return dict(pairwise(words))


def pipe_rows(path):
    with open(path, encoding="utf-8") as file:
        return list(csv.reader(file, delimiter="|"))


def test_torchaudio_and_coqui_read_ljspeech(exported, sample_in):
    folder, summary = exported("ljspeech")
    found = []
    for name, raw, text in LJSPEECH(folder.parent, url=folder.name)._flist:
        sample = sample_in(folder / f"wavs/{name}.wav", 22050)
        assert raw == text == flat(sample["text"].replace("|", " "))
        found.append(sample["id"])
    assert sorted(found) == TRAINING
    config = json.loads(Path(options_of(summary)["--config_path"]).read_text())
    (lists,) = config["datasets"]
    name, _, text = Path(lists["path"], lists["meta_file_val"]).read_text().split("|")
    assert (name, text) == ("test_1", "this is held out for tuning\n")
    symbols = config["characters"]["characters"] + config["characters"]["punctuations"]
    assert set(symbols) == set(flat(" ".join(each[2] for each in CLIPS)).lower()) - {"|"}
    assert "each | in a text is now a space" in str(summary["notes"])


def test_piper_gets_exact_texts_and_meets_the_speakers_in_their_order(exported, sample_in):
    options = options_of(exported("piper")[1])
    found = []
    for file, speaker, text in pipe_rows(options["--data.csv_path"]):
        found.append(sample_in(Path(options["--data.audio_dir"], file), 22050))
        assert (speaker, text) == (found[-1]["speaker"], flat(found[-1]["text"]))
    assert sorted(each["id"] for each in found) == TRAINING
    numbers = [each["speaker_id"] for each in found]
    assert numbers == sorted(numbers)
    assert (options["--model.num_speakers"], options["--data.espeak_voice"]) == ("6", "en")


def test_f5_gets_absolute_paths(exported, sample_in):
    header, *rows = pipe_rows(shlex.split(exported("f5")[1]["next"])[2])
    found = [sample_in(file, 24000) for file, _ in rows if os.path.isabs(file)]
    assert (header, sorted(each["id"] for each in found)) == (["audio_file", "text"], TRAINING)
    assert [text for _, text in rows] == [flat(each["text"]) for each in found]


@needs_espeak
def test_styletts2s_command_makes_a_config_that_names_phonemes(exported, sample_in, tmp_path):
    folder, summary = exported("styletts2")
    (tmp_path / "Configs").mkdir()
    (tmp_path / "Configs/config_ft.yml").write_text("epochs: 50\ndata_params: {train_data: x}")
    subprocess.run(summary["next"].partition(" && ")[0], shell=True, check=True, cwd=tmp_path)
    config = yaml.safe_load((tmp_path / options_of(summary)["--config_path"]).read_text())
    data, said = config["data_params"], {}
    for key, expected in [("train_data", TRAINING), ("val_data", ids_in("valid"))]:
        found = []
        for line in Path(data[key]).read_text().splitlines():
            file, text, speaker = line.split("|")
            sample = sample_in(Path(data["root_path"], file), 24000)
            assert int(speaker) == sample["speaker_id"]
            assert json.loads((folder / "speakers.json").read_text())[sample["speaker"]] == int(
                speaker
            )
            found.append(sample["id"])
            said[sample["id"]] = text
        assert sorted(found) == expected
    assert (config["epochs"], len(said["x" * 300].split())) == (50, 7)
    assert "ɛkst " in said["x" * 300]


@pytest.mark.parametrize("by_card", [True, False])
def test_datasets_reads_the_audiofolder(exported, sample_in, tmp_path, monkeypatch, by_card):
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    # Audio's own methods need torchcodec, even for a path.
    monkeypatch.setattr(datasets.Audio, "encode_example", lambda self, path: {"path": path})
    folder = str(exported("audiofolder")[0])
    expected = {split.replace("-", "_"): ids_in(split) for _, _, _, split in CLIPS}
    if by_card:
        loaded = datasets.load_dataset(folder, cache_dir=tmp_path)
    else:
        loaded = datasets.load_dataset("audiofolder", data_dir=folder, cache_dir=tmp_path)
        expected = {"train": TRAINING, "validation": ids_in("valid")}
    assert {split: sorted(data["id"]) for split, data in loaded.items()} == expected
    for data in loaded.values():
        assert [name for name, kind in data.features.items() if kind._type == "Audio"] == ["audio"]
        for row in data.data.to_pylist():
            sample = sample_in(row["audio"]["path"], 16000)
            assert all(row[name] == sample[name] for name in ("text", "speaker", "speaker_id"))


def test_kaldis_tables_are_sorted_by_utterance_and_by_speaker_at_once(exported, sample_in):
    folder, speakers = exported("kaldi")[0], {}
    for split in ("train", "train-more", "valid", "unseen"):
        tables = {}
        for file in (folder / split).iterdir():
            tables[file.name] = dict(line.split(" ", 1) for line in file.read_text().splitlines())
            keys = [key.encode() for key in tables[file.name]]
            assert keys == sorted(keys)
        check = ["sort", "-k2", "-C", folder / split / "utt2spk"]
        subprocess.run(check, check=True, env=os.environ | {"LC_ALL": "C"})
        pairs = [(each, name) for name, own in tables["spk2utt"].items() for each in own.split()]
        assert pairs == list(tables["utt2spk"].items())
        found = {key: sample_in(file, 16000) for key, file in tables["wav.scp"].items()}
        assert sorted(each["id"] for each in found.values()) == ids_in(split)
        for key, sample in found.items():
            assert tables["text"][key] == flat(sample["text"])
            assert float(tables["utt2dur"][key]) == pytest.approx(sample["duration"])
            name = sample["speaker"]
            assert speakers.setdefault(tables["utt2spk"][key], name) == name
    assert (len(speakers), speakers["a_b"], speakers["007"]) == (7, "a_b", "007")


def test_nemos_manifests_have_numbered_speakers_and_its_command_every_training_split(
    exported, sample_in
):
    settings = dict(
        word.split("=") for word in shlex.split(exported("nemo-manifest")[1]["next"])[2:]
    )
    for name, expected in [("train", TRAINING), ("validation", ids_in("valid"))]:
        files = json.loads(settings[f"model.{name}_ds.manifest_filepath"]).split(",/")
        lines = [line for file in files for line in Path("/", file).read_text().splitlines()]
        entries = list(map(json.loads, lines))
        assert sorted(entry["id"] for entry in entries) == expected
        for entry in entries:
            sample = sample_in(entry["audio_filepath"], entry["sampling_rate"])
            assert entry["speaker"] == sample["speaker_id"]
            assert entry["text"] == flat(sample["text"])


def test_icefalls_dataset_reads_the_cuts_and_gets_lhotses_own_features(exported, sample_in):
    folder, summary = exported("lhotse-cuts")
    cuts = lhotse.load_manifest_lazy(shlex.split(summary["next"])[-1]).to_eager()
    lhotse.validate(cuts, read_data=True)
    batch = K2SpeechRecognitionDataset(return_cuts=True)[cuts]
    for features, cut in zip(batch["inputs"], batch["supervisions"]["cut"], strict=True):
        sample, (said,) = sample_in(cut.recording.sources[0].source, 16000), cut.supervisions
        assert (said.text, said.speaker) == (flat(sample["text"]), sample["speaker"])
        expected = cut.compute_features(lhotse.Fbank())
        np.testing.assert_allclose(features[: len(expected)], expected, atol=2e-3)
    assert sorted(cut.supervisions[0].source_id for cut in cuts) == ids_in("train")
    assert "6 of the 6 training clips are not 1 to 20 s long" in str(summary["notes"])
    assert "fbank" not in json.loads((folder / "dataset.json").read_text())["statistics"]


@pytest.mark.parametrize("to", FORMATS)
def test_exporting_again_writes_nothing(project, exported, to):
    folder, first = exported(to)
    again = answer("export", project.output, "--to", to, "--output", folder)
    assert again["files"] == {"written": 0, "unchanged": first["files"]["written"], "removed": 0}


def read_back(folder, to, tmp_path):
    """Return the samples that the sources of `init` give, and what `init` printed."""
    again = Project(tmp_path / "again", clips=0)
    result = command("init", folder, "--output", again.path)
    assert result.exit_code == 0, result.output
    again.recipe = yaml.safe_load(again.path.read_text()) | {"report": False}
    again.recipe["steps"] = [{"resample": {"sample_rate": RATES[to]}}]
    again.build(output=again.output)
    return again, result.output


@pytest.mark.parametrize("to", FORMATS)
def test_init_reads_a_moved_export_back(exported, samples, sample_in, tmp_path, inline, to):
    again, printed = read_back(shutil.copytree(exported(to)[0], tmp_path / "corpus"), to, tmp_path)
    twins = again.samples()
    assert (twins.keys(), "not read" in printed) == (samples.keys(), False)
    for name, twin in twins.items():
        for field in ("text", "speaker", "split", "lang"):
            assert twin[field] == samples[name][field]
        soundfile.write(tmp_path / "twin.wav", twin["audio"], RATES[to], "FLOAT")
        assert sample_in(tmp_path / "twin.wav", RATES[to])["id"] == name


@pytest.mark.parametrize("to", FORMATS)
def test_init_reads_the_lists_alone(exported, sample_in, tmp_path, to):
    folder = shutil.copytree(exported(to)[0], tmp_path / "copy")
    (folder / ".speechbuild-clips.jsonl").unlink()
    rows = [(part, row) for part in recognise(folder).parts for row in part.utterances]
    assert len(rows) == len(CLIPS)
    for part, row in rows:
        assert (row.recording.offset, row.recording.duration) == (0, None)
        sample, twin = sample_in(row.recording.path, RATES[to]), row.fields
        split = part.settings.get("split", "train")
        assert split.startswith("train") == sample["split"].startswith("train")
        text = sample["text"].replace("|", " ") if to == "ljspeech" else sample["text"]
        assert to == "styletts2" or flat(twin["text"]) == flat(text)
        if to in ("piper", "audiofolder", "lhotse-cuts"):
            assert twin["speaker"] == sample["speaker"]
        elif to in ("styletts2", "nemo-manifest"):
            assert twin["speaker"] == str(sample["speaker_id"])


def test_an_edited_list_is_not_ignored(exported, tmp_path, inline):
    folder = shutil.copytree(exported("piper")[0], tmp_path / "copy")
    again = read_back(folder, "piper", tmp_path)[0]
    (folder / "valid.csv").write_text("test_1.wav|a|this was corrected by hand\n")
    result = command("build", again.path, "--output", again.output)
    assert (result.exit_code, "valid.csv has changed since" in result.stderr) == (2, True)
    (twin,) = read_back(folder, "piper", tmp_path / "anew")[0].open("valid")
    assert twin["text"] == "this was corrected by hand"


def test_no_two_ids_get_one_file():
    ids = ["a.b", "a/b", "A_B", "é", "e", "..", "", "-rf", "NUL", "y" * 400, "z" + "y" * 400]
    ids += ["a_b__k0", "LJ001-0001"]
    names = list(name_files([f"k{at}" for at in range(len(ids))], ids).values())
    assert len({name.lower() for name in names}) == len(ids)
    assert all(name.replace("-", "_").isidentifier() and len(name) < 200 for name in names)
    assert names[-1] == "LJ001-0001"


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    square = np.tile(np.repeat([32767 / 32768, -1], 20), 400)
    clips = [
        ("loud", "", "full scale", "train", square),
        ("short", "", "oh", "train", noise(1, 0.29)),
        ("long", "", "on and on", "train", np.tile(noise(2), 61)),
        ("wordy", "", "many words " * 50, "train"),
        ("nasal", "", "un bon vin", "train"),
        ("silent", "", "", "train"),
        ("marked", "", "a <s> b", "test"),
    ]
    project = Project(tmp_path_factory.mktemp("awkward"), clips=0)
    project.plugin(
        """
        class Tag(Step):
            name, reads, writes = "tag", ("id",), ("lang",)
            def process(self, id):
                return {"lang": "fr" if id == "nasal" else "en"}
        """,
        steps="Tag",
    )
    text = {"text": phonemes()["text"] | {"only": {"id": [clip[0] for clip in clips[:5]]}}}
    return build(project, clips, ["tag", text])


@pytest.mark.parametrize(
    ("to", "expected"),
    [
        ("f5", {"short": "too_short", "long": "too_long", "silent": "empty_text"}),
        ("kaldi", {"marked": "reserved_word"}),
        pytest.param(
            "styletts2",
            {"short": "too_short", "wordy": "too_long", "nasal": "unknown_symbols"}
            | {"silent": "empty_text", "marked": "empty_text"},
            marks=needs_espeak,
        ),
    ],
)
def test_clips_that_a_trainer_cannot_take_are_counted_and_listed(awkward, tmp_path, to, expected):
    result = command("export", awkward.output, "--to", to, "--output", tmp_path)
    lines = map(json.loads, (tmp_path / "left_out.jsonl").read_text().splitlines())
    assert {each["id"]: each["reason"] for each in lines} == expected
    assert f"{7 - len(expected)} utterances in" in result.stdout
    assert f"{len(expected)} left out, each listed in left_out.jsonl" in result.stdout
    assert all(f"left out as {reason}" in result.stderr for reason in expected.values())
    assert len(list(tmp_path.glob("wavs/*"))) == 7 - len(expected)


@needs_espeak
def test_styletts2_takes_added_symbols_and_never_validates_on_test(awkward, tmp_path):
    arguments = ["--to=styletts2", "--output", tmp_path, "--set=extra_symbols=\N{COMBINING TILDE}"]
    summary = answer("export", awkward.output, *arguments)
    assert "unknown_symbols" not in summary["left_out"]
    assert "will validate on clips that it trains on" in str(summary["notes"])


def test_f5_gets_no_letter_that_it_would_take_for_a_space(tmp_path):
    texts = {"sure": "“Café” 你好。", "listed": "żal", "lacking": "żal नमक"}
    clips = [(name, "", text, "train") for name, text in texts.items()]
    project = build(Project(tmp_path / "project", clips=0), clips, [])
    refused = command("export", project.output, "--to=f5")
    assert refused.exit_code
    assert "vocabulary=" in refused.stderr
    vocabulary = tmp_path / "vocab.txt"
    vocabulary.write_text("\n".join([*" Caféżl", "ni3", "hao3", ""]), encoding="utf-8")
    summary = answer("export", project.output, "--to=f5", f"--set=vocabulary={vocabulary}")
    assert summary["left_out"] == {"unknown_symbols": 1}
    rows = pipe_rows(shlex.split(summary["next"])[2])[1:]
    assert {text for _, text in rows} == {texts["sure"], texts["listed"]}
    assert f"cp {vocabulary} data/corpus_pinyin/vocab.txt" in summary["next"]


def test_resampling_scales_an_overshoot_down(awkward, tmp_path):
    answer("export", awkward.output, "--to=f5", "--output", tmp_path)
    expected = soxr.resample(awkward.open()["loud"]["audio"], 16000, 24000)
    assert abs(expected).max() > 1.1
    audio = soundfile.read(tmp_path / "wavs/loud.wav")[0]
    np.testing.assert_allclose(audio, expected / abs(expected).max(), atol=2**-14)


def test_piper_refuses_to_read_two_languages_with_one_voice(awkward, tmp_path):
    arguments = ["export", awkward.output, "--to=piper", "--output", tmp_path]
    assert "these clips need en-us, fr" in command(*arguments).stderr
    assert options_of(answer(*arguments, "--set=espeak_voice=fr"))["--model.num_speakers"] == "1"
    assert pipe_rows(tmp_path / "test.csv") == [["marked.wav", "a <s> b"]]


def test_what_a_dataset_lacks_is_named_with_its_step(tmp_path):
    def refusal(project, to):
        result = command("export", project.output, "--to", to)
        assert result.exit_code
        assert not Path(f"{project.output}-{to}").exists()
        return result.stderr

    mute = build(Project(tmp_path / "mute", clips=0), [("a", "", "", "test")], ["fbank"])
    assert "Add the step `transcribe`" in refusal(mute, "piper")
    notes = answer("export", mute.output, "--to=lhotse-cuts")["notes"]
    assert "`fbank: {high_freq: -400}`" in notes[0]
    (cut,) = lhotse.load_manifest(f"{mute.output}-lhotse-cuts/cuts_test.jsonl.gz")
    assert not cut.has_features

    brief = [("a", "", "oh", "train", noise(0, 0.2))]
    letters = build(Project(tmp_path / "letters", clips=0), brief, ["text"])
    assert "`text: {tokenizer: phonemes}`" in refusal(letters, "styletts2")
    assert "can take none of the clips for training" in refusal(letters, "f5")


def test_fastpitchs_command_has_the_pitch_and_the_speakers(tmp_path):
    clips = [
        (name, name, "hi", "train", speech(at, 16000).samples[:8000])
        for at, name in enumerate("ab")
    ]
    project = build(Project(tmp_path, clips=0), clips, [{"features": {"kinds": ["pitch"]}}])
    summary = answer("export", project.output, "--to=nemo-manifest")
    settings = dict(word.split("=") for word in shlex.split(summary["next"])[2:])
    stats = json.loads(Path(summary["output"], "statistics/pitch_stats.json").read_text())
    assert (sorted(stats), settings["model.n_speakers"]) == (["0", "1", "default"], "2")
    assert float(settings["pitch_mean"]) == pytest.approx(stats["default"]["pitch_mean"], abs=1e-3)
