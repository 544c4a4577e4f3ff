"""The steps and tokenizers that need `transformers`."""

import json
import os
import re
import shutil

import numpy as np
import pytest
import safetensors.torch
import soundfile
import tokenizers
import torch
import transformers
import yaml
from huggingface_hub.utils import filter_repo_objects

from speechbuild import Audio, BuildError, Drop, RecipeError, fetch_model
from speechbuild_models.align import Align
from speechbuild_models.ctc_paths import BestPath, starts_of_targets
from speechbuild_models.speaker_embedding import SpeakerEmbedding
from speechbuild_models.spelling import Alphabet
from speechbuild_models.ssl import Ssl
from speechbuild_text.step import Text
from tests.common import references
from tests.support import Project, computed, noise, save_seeded_wav2vec2, speech

pytestmark = pytest.mark.usefixtures("inline")

WAV2VEC2 = "facebook/wav2vec2-base-960h"


def ready(step, device="cpu"):
    step = step.prepare(None).prepare_beside({})
    step.setup(device)
    return step


def heard(model, samples, **options):
    standard = (samples - samples.mean()) / np.sqrt(samples.var() + 1e-7)
    return model(torch.from_numpy(standard)[None], **options)


@pytest.fixture(scope="module")
def aligner():
    return ready(Align(words=True))


def align(aligner, audio, text, **tokenizer):
    fields = ready(Text(**tokenizer)).process(text, None, None)
    names = ("text_tokens", "text_offsets", "word_spans")
    [aligned] = aligner.process_batch([audio], [text], *([fields.get(name)] for name in names))
    return fields | aligned


def encode(step, audio):
    [fields] = step.process_batch([audio])
    return fields


def test_durations_sum_to_the_frames_and_swapped_transcripts_score_worst(corpora, tmp_path):
    lines = (corpora / "ljspeech/metadata.csv").read_text().splitlines()
    texts = {line[8:10]: line.split("|")[2] for line in lines}
    spoken_as = {"02": "02", "08": "08", "13": "20", "20": "13"}
    project = Project(tmp_path, clips=0)
    for clip, text in spoken_as.items():
        path = corpora / f"ljspeech/wavs/LJ001-00{clip}.wav"
        project.rows.append({"id": clip, "audio_filepath": str(path), "text": texts[text]})
    russian = "Пароль неверен. Введите пароль и нажмите решетку."
    path = corpora / "languages/ru/auth-incorrect.flac"
    project.rows.append({"id": "ru", "audio_filepath": str(path), "text": russian})
    features = {"features": {"kinds": ["energy"], "hop_length": 300}}
    project.recipe["steps"] = ["resample", "trim", "text", {"align": {"words": True}}, features]
    project.recipe["report"] = True
    poor, unscored = project.build()["warnings"]
    assert "align_score of 2 of 5 utterances" in poor
    assert re.search("cannot spell most of the text of 1 of 5 .*ж.* Set `model`", unscored)
    assert project.samples()["ru"]["align_score"] is None
    assert [word for word, _, _ in project.samples()["02"]["words"]] == texts["02"].split()
    for sample in project.open():
        assert sample["durations"].shape == sample["text_tokens"].shape
        assert sample["durations"].min() >= 0
        assert sample["durations"].sum() == len(sample["energy"])
    project.recipe["report"] = False
    project.recipe["steps"].append(yaml.safe_load(re.search("`(filter: .*?)`", poor)[1]))
    project.build()
    assert set(project.samples()) == {"02", "08", "ru"}
    project.recipe["steps"].append({"filter": {"where": {"align_score": {"min": 0.5}}}})
    project.build()
    assert set(project.samples()) == {"02", "08"}


def test_a_pause_goes_to_the_space_with_any_tokenizer(aligner, corpora):
    first, second = (
        soundfile.read(corpora / f"ljspeech/wavs/LJ001-000{clip}.wav")[0] for clip in (2, 8)
    )
    audio = Audio(np.concatenate([first, noise(0, 0.5, 22050) / 300, second]), 22050)
    text = "in being comparatively modern, has never been surpassed."
    space = text.index(" has")
    edges = np.cumsum([0, *align(aligner, audio, text)["durations"]])
    start, stop = edges[space : space + 2] * 256 / 22050 - len(first) / 22050
    assert -0.3 < start < 0
    assert 0.45 < stop < 0.6
    pieces = align(aligner, audio, text, tokenizer="huggingface", model="openai-community/gpt2")
    assert (
        np.cumsum([0, *pieces["durations"]]).tolist()
        == edges[[*pieces["text_offsets"], -1]].tolist()
    )
    if shutil.which("espeak-ng"):
        said = align(aligner, audio, text, tokenizer="phonemes")
        own, spans = np.cumsum([0, *said["durations"]]), said["word_spans"]
        assert own[spans[:, 2:]].tolist() == edges[spans[:, :2]].tolist()


@pytest.mark.parametrize("text", ["far too many letters for so short a clip", "..."])
def test_a_text_that_cannot_be_aligned_scores_zero(aligner, text):
    fields = align(aligner, Audio(noise(0, 0.2), 16000), text)
    assert (fields["align_score"], fields["durations"].sum(), fields["words"]) == (0, 13, None)


@pytest.mark.parametrize("text", ["1455", "Нажмите OK", "你好"])
def test_a_text_that_the_model_mostly_cannot_spell_has_no_score(aligner, text):
    fields = align(aligner, Audio(noise(0, 0.5), 16000), text)
    assert (fields["align_score"], fields["align_mismatch"], fields["words"]) == (None, 0, None)
    assert fields["durations"].sum() == 32
    assert fields["durations"] == pytest.approx(32 / len(text), abs=1)


def test_what_the_model_cannot_spell_takes_the_time_in_which_it_is_said(aligner, corpora):
    audio = Audio(*soundfile.read(corpora / "ljspeech/wavs/LJ001-0002.wav"))

    def edges_and_score(middle, end="modern."):
        fields = align(aligner, audio, f"in being {middle} {end}")
        edges = np.cumsum([0, *fields["durations"]])
        return [*edges[:10], *edges[9 + len(middle) :]], fields["align_score"]

    spelled, _ = edges_and_score("comparatively")
    for middle in ("$1,455", "очень даже", "comp%%%tively"):
        edges, score = edges_and_score(middle)
        assert edges == spelled
        assert score > 0.9
    # The rest of the text is still checked.
    assert edges_and_score("1455", "surpassed by all.")[1] < 0.01


def test_words_are_the_texts_own_and_leave_out_pauses_and_the_silence_at_both_ends(aligner):
    said, hush = speech(9, 16000).samples, noise(0, 0.6) / 300
    audio = Audio(np.concatenate([hush, said, hush, said, hush]), 16000)
    words = align(
        aligner, audio, "\u201cWho moved the blue jug?\u201d - Who moved & 蓝色\uff0c水壶"
    )["words"]
    assert [word for word, _, _ in words] == [
        *("\u201cWho", "moved", "the", "blue", "jug?\u201d"),
        *("Who", "moved", "&", "蓝色\uff0c", "水壶"),
    ]
    times = [time for word in words for time in word[1:]]
    assert times == sorted(times)
    assert all(start < end for _, start, end in words)
    length = len(said) / 16000
    ends = [0.6, 0.6 + length, 1.2 + length, 1.2 + 2 * length]
    assert [times[0], times[9], times[10], times[-1]] == pytest.approx(ends, abs=0.15)


def test_blanks_go_to_the_letter_before_them_and_unheard_characters_get_no_frames(aligner):
    text = "\u201cÉ\u2019s, a-b\u201d"
    spelling = Alphabet(aligner.model).spell(text)
    classes = json.loads((aligner.model / "vocab.json").read_text()) | {"_": 0}
    assert [each.label for each in spelling.targets] == [classes[each] for each in "E'S|A|B|"]
    heard = np.array([classes[each] for each in "__E_'SS_|__A_________|B|__"])
    path = BestPath(spelling.targets, starts_of_targets(heard, 0, spelling.targets), len(heard), 1)
    assert np.diff(path.edges_of_characters(len(text))).tolist() == [0, 4, 1, 3, 0, 3, 7, 4, 1, 3]
    spans = path.spans_of_characters(len(text))
    assert spans[[1, 2, 3, 6, 8]].tolist() == [[2, 4], [4, 5], [5, 8], [11, 18], [22, 23]]
    assert np.isnan(spans[[0, 4, 5, 7, 9]]).all()


@pytest.mark.parametrize("kind", ["embedding", "probs", "log_probs", "embedding_and_probs"])
def test_ssl_gives_the_models_frames_or_the_means_of_their_runs(tmp_path, kind, device):
    model, clip = save_seeded_wav2vec2(tmp_path, "ForCTC"), speech(3)
    samples = references.resample(clip.samples, 22050, 16000)
    logits = heard(model, samples).logits[0]
    embedding = torch.nn.functional.normalize(heard(model.wav2vec2, samples).last_hidden_state[0])
    expected = {
        "embedding": embedding,
        "probs": logits.softmax(1),
        "log_probs": logits.log_softmax(1),
    }
    expected = torch.cat([expected[name] for name in kind.split("_and_")], 1)
    fields = encode(ready(Ssl(model=tmp_path, kind=kind), device), clip)
    np.testing.assert_allclose(fields["content_embedding"], expected.T, atol=1e-4)
    durations = fields["content_durations"]
    assert durations.sum() == 1 + len(clip.samples) // 256
    assert set(durations[:-1]) == {1, 2}

    runs = logits.argmax(1).unique_consecutive(return_counts=True)[1].tolist()
    assert 1 < len(runs) < len(logits)
    fields = encode(ready(Ssl(model=tmp_path, kind=kind, merge_repeats=True), device), clip)
    means = torch.stack([run.mean(0) for run in expected.split(runs)], 1)
    np.testing.assert_allclose(fields["content_embedding"], means, atol=1e-4)
    assert fields["content_durations"].tolist() == [
        run.sum() for run in torch.tensor(durations).split(runs)
    ]


def test_clips_that_the_encoder_cannot_take_are_dropped(tmp_path):
    save_seeded_wav2vec2(tmp_path, "Model")
    step = ready(Ssl(model=tmp_path, max_duration=1))
    assert encode(step, Audio(noise(0)[:400], 16000))["content_durations"].tolist() == [2]
    for samples, reason in ((noise(0)[:399], "too_short"), (noise(0, 1.1), "too_long")):
        with pytest.raises(Drop, match=reason):
            encode(step, Audio(samples, 16000))


def test_a_speaker_embedding_is_the_mean_over_windows(tmp_path, device):
    model = save_seeded_wav2vec2(tmp_path / "model", "ForXVector")
    project = Project(tmp_path, clips=0)
    talk = np.concatenate([speech(at, 16000).samples for at in range(12)])
    for name, seconds in (("long", 11.5), ("short", 0.9), ("tiny", 0.01)):
        project.add(name, talk[3000:][: round(seconds * 16000)], speaker="ab"[name == "tiny"])
    project.recipe["steps"][1:] = [{"speaker_embedding": {"model": "model"}}]
    project.build(device=device)
    samples, expected = project.samples(), []
    for name, starts in (("audio/long", range(10)), ("audio/short", [0])):
        windows = [samples[name]["audio"][16000 * at :][:32000] for at in starts]
        total = sum(heard(model, each).embeddings[0] for each in windows)
        expected.append(total / total.norm())
        np.testing.assert_allclose(samples[name]["speaker_embedding"], expected[-1], atol=1e-5)
    assert (expected[0] - expected[1]).norm() > 0.01
    assert np.linalg.norm(samples["audio/tiny"]["speaker_embedding"]) == pytest.approx(1)
    mean = project.open().info["statistics"]["speaker_embeddings"]["a"]
    np.testing.assert_allclose(mean, sum(expected) / sum(expected).norm(), atol=1e-5)


def test_a_model_without_the_head_that_a_step_needs_is_refused(project, tmp_path):
    save_seeded_wav2vec2(tmp_path / "model", "Model")
    project.recipe["steps"].append({"ssl": {"model": str(tmp_path / "model"), "kind": "probs"}})
    with pytest.raises(RecipeError, match=r"needs a model ForCTC, and .* is a Wav2Vec2Model"):
        project.build()
    config = tmp_path / "model/config.json"
    config.write_text(config.read_text().replace("Wav2Vec2Model", "Wav2Vec2ForXVector"))
    with pytest.raises(BuildError, match="lack classifier"):
        ready(SpeakerEmbedding(model=tmp_path / "model"))


SHARDS = ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"]
PICKLED_SHARDS = ["pytorch_model-00001-of-00002.bin", "pytorch_model-00002-of-00002.bin"]
# Copies in other precisions, which `transformers` loads only when it is asked for a variant.
VARIANTS = [
    "model.fp32-00001-of-00002.safetensors",
    "model.safetensors.index.fp32.json",
    "pytorch_model.fp32-00001-of-00002.bin",
    "pytorch_model.bin.index.fp32.json",
    "model.fp16.safetensors",
    "pytorch_model.fp16.bin",
]


@pytest.mark.parametrize(
    ("loaded", "others"),
    [
        (["model.safetensors"], ["model.safetensors.index.json", *SHARDS, "pytorch_model.bin"]),
        (["model.safetensors.index.json", *SHARDS], ["pytorch_model.bin"]),
        (["pytorch_model.bin"], []),
        (["pytorch_model.bin.index.json", *PICKLED_SHARDS], []),
    ],
)
def test_only_the_weights_that_are_loaded_are_fetched(tmp_path, monkeypatch, loaded, others):
    hub, here = tmp_path / "hub", tmp_path / "cache/snapshot"
    weights = save_seeded_wav2vec2(hub, "Model").state_dict()
    (hub / "model.safetensors").unlink()
    for name in (*VARIANTS, *others):
        (hub / name).write_text("not to be loaded")
    files = loaded[1:] or loaded
    places = {key: files[number % len(files)] for number, key in enumerate(weights)}
    (hub / loaded[0]).write_text(json.dumps({"metadata": {}, "weight_map": places}))
    for name in files:
        save = torch.save if name.endswith(".bin") else safetensors.torch.save_file
        save({key: weights[key] for key in weights if places[key] == name}, hub / name)

    def download(repository, allow_patterns, **_):
        here.mkdir(parents=True, exist_ok=True)
        for name in filter_repo_objects(os.listdir(hub), allow_patterns=allow_patterns):
            shutil.copy(hub / name, here)
        return here

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(here.parent))
    fetched = ready(Ssl(model="some/model"))
    assert set(os.listdir(here)) == {"config.json", "preprocessor_config.json", *loaded}
    # `transformers` chooses the same files where it has them all.
    expected = encode(ready(Ssl(model=hub)), speech(3))["content_embedding"]
    assert np.array_equal(encode(fetched, speech(3))["content_embedding"], expected)


def test_only_the_weights_that_are_loaded_count_as_a_change(tmp_path):
    folder = tmp_path / "model"
    model = save_seeded_wav2vec2(folder, "Model")
    (folder / "model.safetensors").unlink()
    model.save_pretrained(folder, max_shard_size="10KB")
    project = Project(tmp_path, clips=1)
    project.recipe["steps"][1:] = [{"ssl": {"model": "model"}}]
    project.build()
    for name in (*VARIANTS, "pytorch_model.bin"):
        (folder / name).write_text("not to be loaded")
    assert computed(project.build())["ssl"] == 0
    shard = max(folder.glob("model-*.safetensors"))
    tensors = safetensors.torch.load(shard.read_bytes())
    safetensors.torch.save_file({key: value + 1 for key, value in tensors.items()}, shard)
    assert computed(project.build())["ssl"] == 1


def test_a_model_that_was_fetched_is_found_without_the_hub(monkeypatch):
    folder = fetch_model(WAV2VEC2, ["vocab.json"])
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *_, **__: 1 / 0)
    assert fetch_model(WAV2VEC2, ["vocab.json"]) == folder
    with pytest.raises(BuildError, match="cannot get the model"):
        fetch_model(WAV2VEC2, ["never asked for"])


def test_a_file_in_a_subfolder_is_fetched_and_found_again(monkeypatch):
    name, file = "onnx-community/pyannote-segmentation-3.0", "onnx/model.onnx"
    folder = fetch_model(name, [file])
    assert (folder / file).is_file()
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *_, **__: 1 / 0)
    assert fetch_model(name, [file]) == folder
    monkeypatch.setattr("speechbuild.api.models._find_recorded", lambda *_: None)
    assert fetch_model(name, [file]) == folder


@pytest.mark.parametrize(
    ("model", "unknown"),
    [("openai-community/gpt2", ""), (WAV2VEC2, "É☃<>"), ("google-t5/t5-small", "☃<")],
)
def test_a_hugging_face_tokenizer_gives_its_own_ids_and_ships(project, model, unknown):
    project.rows[0]["text"] = "THE CAFÉ ☃ <|ENDOFTEXT|>"
    project.rows[1]["text"] = "A <|endoftext|> </s> B"
    del project.rows[2:]
    project.recipe["steps"][2] = {"text": {"tokenizer": "huggingface", "model": model}}
    project.build()
    tokenizer, data = transformers.AutoTokenizer.from_pretrained(model), project.open()
    first, second = (project.samples()[f"audio/clip{at}"] for at in (0, 1))
    expected = tokenizer.encode(first["text"], add_special_tokens=False)
    assert (first["text_tokens"].tolist(), first["unknown_symbols"]) == (expected, unknown)
    assert not set(second["text_tokens"]) & {tokenizer.eos_token_id}
    symbols = data.info["statistics"]["vocabulary"]["symbols"]
    assert [symbols[each] for each in expected] == tokenizer.convert_ids_to_tokens(expected)
    assert symbols[data.info["fields"]["text_tokens"]["pad"]] == (
        tokenizer.pad_token or tokenizer.eos_token
    )
    shipped = transformers.AutoTokenizer.from_pretrained(project.output / "statistics")
    assert shipped.encode(first["text"], add_special_tokens=False) == expected
    if model == WAV2VEC2:
        assert first["text_offsets"].tolist()[:11] == list(range(11))


def test_a_tokenizer_of_whole_words_lacks_no_letter_of_a_word_that_it_knows(tmp_path):
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"[UNK]": 0, "cat": 1}, "[UNK]"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    fast = transformers.PreTrainedTokenizerFast(tokenizer_object=words, unk_token="[UNK]")
    fast.save_pretrained(tmp_path)
    step = ready(Text(tokenizer="huggingface", model=tmp_path))
    assert step.process("cat dog cat", None, None)["unknown_symbols"] == "dog"
