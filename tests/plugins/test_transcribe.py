"""`transcribe`: both back ends against `transformers`, and what must not ship."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import transformers
from transformers.models.whisper.generation_whisper import _dynamic_time_warping

from speechbuild import Audio, Language
from speechbuild_models.transcribe import Transcribe
from speechbuild_models.whisper import conversion, recogniser
from speechbuild_models.whisper.files import read_language_tokens
from speechbuild_models.whisper.gpu import GpuBackend, first_frames
from speechbuild_models.whisper.loops import find_loop, may_loop
from speechbuild_models.whisper.recogniser import Clip, Hypothesis, Whisper, log_mel
from speechbuild_models.whisper.voice_activity import Activity, Silero
from speechbuild_models.whisper.words import Word, timed_words
from tests.common import sounds
from tests.support import Project, noise, speech

WHISPER = "openai/whisper-tiny"
SAID = speech(7, 16000)


def ready(**settings):
    step = Transcribe(model=WHISPER, **settings).prepare(None)
    step.setup("cpu")
    return step


def run(step, *clips, **columns):
    columns = {name: [None] * len(clips) for name in step.optional_reads} | columns
    return list(step.process_batch([Audio(each, 16000) for each in clips], **columns))


def hearing(monkeypatch, text="Oui.", no_speech=0.0):
    """Have Whisper hear this in every clip, and return the list of the languages that it gets."""
    languages = []

    def transcribe(self, clips, timed=False):
        for clip in clips:
            languages.append(clip.language)
            yield Hypothesis(text, 0.9, True, clip.language or "fr", 0.7, no_speech)

    monkeypatch.setattr(Whisper, "transcribe", transcribe)
    return languages


@pytest.fixture(scope="module")
def step():
    return ready(words=True)


@pytest.fixture(scope="module")
def exact():
    return ready(language="en", cpu_precision="float32")


@pytest.fixture(scope="module")
def reference(step):
    """The text, confidence and tokens' times that `transformers` gives for `SAID`."""
    model = transformers.WhisperForConditionalGeneration.from_pretrained(step.model)
    processor = transformers.WhisperProcessor.from_pretrained(step.model)
    inputs = processor(
        SAID.samples, sampling_rate=16000, return_tensors="pt", return_attention_mask=True
    )
    flags = {"return_dict_in_generate": True, "output_scores": True}
    output = model.generate(**inputs, language="en", return_token_timestamps=True, **flags)
    tokens = output["sequences"][0]
    logs = [each.log_softmax(-1).max() for each in output["scores"]]
    text = processor.decode(tokens, skip_special_tokens=True).strip()
    return text, float(np.exp(np.mean(logs))), output["token_timestamps"][0, 4:-1].tolist()


def test_the_input_is_that_of_whispers_feature_extractor():
    extractor = transformers.WhisperFeatureExtractor(feature_size=128)
    for samples in (SAID.samples, noise(0, 30), noise(0, 29.99), noise(0)[:3]):
        [expected] = extractor(samples, sampling_rate=16000)["input_features"]
        found = log_mel(samples, extractor.mel_filters.astype(np.float32))
        np.testing.assert_allclose(found, expected, atol=2e-4)


def test_on_a_cpu_float32_gives_whispers_own_transcript(exact, reference):
    text, confidence, _ = reference
    [fields] = run(exact, SAID.samples)
    assert fields == {"text": text, "transcript_confidence": pytest.approx(confidence, abs=1e-3)}


def test_a_gpus_batch_gives_whispers_own_transcript_and_times(exact, reference, device):
    whisper = Whisper(exact.model, GpuBackend(exact.model, device))
    clips = [Clip(SAID.samples[:16000], "de"), Clip(SAID.samples, None)]
    short, found = whisper.transcribe(clips, timed=True)
    text, confidence, ends = reference
    assert (found.text, found.language, short.language) == (text, "en", "de")
    assert found.confidence == pytest.approx(confidence, abs=1e-3)
    # `transformers` times a token by the next step's attention, and leaves out the prompt's.
    assert np.median(np.abs([each.end for each in found.tokens] - np.array(ends))) <= 0.04
    [on_cpu] = exact._whisper.transcribe(clips[1:], timed=True)
    np.testing.assert_allclose(on_cpu.tokens, found.tokens, atol=exact.batch_tolerance)
    assert on_cpu.no_speech_probability == pytest.approx(found.no_speech_probability, rel=0.01)


def test_the_path_through_attention_is_that_of_transformers():
    scores = np.random.default_rng(0).normal(size=(9, 40))
    rows, columns = _dynamic_time_warping(-scores)
    assert first_frames(scores) == [columns[rows == row].min() for row in range(9)]


def test_on_a_cpu_a_clips_result_is_the_same_in_any_batch(step):
    assert run(step, SAID.samples[:16000], SAID.samples)[1] == run(step, SAID.samples)[0]


@pytest.mark.parametrize("kind", [*sounds.NOISES, *sounds.MUSIC])
def test_noise_and_music_get_no_words(step, kind):
    assert run(step, sounds.make(kind, 0, 3))[0].reason == "no_speech"


def test_quiet_noisy_and_short_speech_reaches_whisper(monkeypatch):
    hearing(monkeypatch, no_speech=1)
    said, step = SAID.samples, ready()
    noises = [
        sounds.make(kind, 0, SAID.duration)[: len(said)] for kind in (sounds.hiss, sounds.band)
    ]
    noisy = [said + each * said.std() / each.std() for each in noises]
    telephone = Audio(said[:12000], 16000).resampled(8000).resampled(16000).samples
    for fields in run(step, said / 300, said + 0.4, telephone, *noisy):
        assert fields["text"] == "Oui."


def test_silero_gives_the_frames_of_its_own_package(step):
    import silero_vad

    centred = SAID.samples - SAID.samples.mean()
    padded = np.pad(centred * 0.5 / np.abs(centred).max(), 4096)
    expected = silero_vad.load_silero_vad(sequence=True).audio_forward(padded)[8:-8] > 0.5
    assert 0.5 < expected.mean() < 1
    assert step._silero.listen(SAID.samples, False).is_speech.tolist() == expected.tolist()


def test_whispers_doubt_decides_where_silero_is_unsure(monkeypatch):
    step = ready()
    monkeypatch.setattr(Silero, "listen", lambda *_, **__: Activity(np.ones(9, bool), 0.9))
    hearing(monkeypatch, no_speech=0.5)
    assert run(step, noise(0))[0]["text"] == "Oui."
    hearing(monkeypatch, no_speech=0.9)
    assert run(step, noise(0))[0].reason == "no_speech"


def test_silence_and_clips_that_whisper_cannot_take_are_dropped(step):
    drops = run(step, np.zeros(9000), np.full(9000, 0.1), noise(0)[:2], noise(0, 30.1))
    assert [each.reason for each in drops] == [*["no_speech"] * 3, "too_long"]
    with pytest.raises(ValueError, match=r"no language 'Zulu'. It has af, am"):
        ready(language="Zulu")


def test_a_transcript_that_does_not_end_is_dropped_and_not_cut_short(step, monkeypatch):
    monkeypatch.setattr(recogniser, "_TOKENS_PER_SECOND", 0)
    monkeypatch.setattr(recogniser, "_SPARE_TOKENS", 3)
    [drop] = run(step, SAID.samples)
    assert (drop.reason, drop.detail) == ("endless_transcript", "Whisper did not stop: That is not")


def test_a_loop_that_ends_is_dropped_and_a_true_repeat_is_not(monkeypatch):
    step, backend = ready(language="en"), "speechbuild_models.whisper.cpu.CpuBackend.decode"
    [fields] = run(step, np.tile(SAID.samples, 2))
    assert may_loop(fields["text"])
    tokens = step._whisper._tokenizer.encode(f" {fields['text']}", add_special_tokens=False).ids
    monkeypatch.setattr(backend, lambda *_: [recogniser.Decoded(tokens, -1, 0)])
    assert run(step, SAID.samples)[0].reason == "looping_transcript"


@pytest.mark.parametrize(
    ("text", "seconds", "loop"),
    [
        ("No, no, no, no!", [0.12, 0.1, 0.1, 0.9], None),
        ("No, no, no, no!", [0.3, 0.3, 0.3, 0], None),
        ("No, no, no, no!", [0.3, 0.3, 0.02, 0], "No,"),
        ("so thank you. Thank you.", [0.2, 0.3, 0.2, 0.04, 0.02], "thank you."),
        ("it is a of", [0, 0, 0, 0], None),
    ],
)
def test_a_loop_is_two_repeated_words_that_take_no_time(text, seconds, loop):
    edges = np.cumsum([0, *seconds])
    assert find_loop(list(map(Word, text.split(), edges, edges[1:]))) == loop


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            "“It's well-known,” she said - twice ?",
            ["“It's", "well-known,”", "she", "said", "twice"],
        ),
        ("「我们去北京,看熊猫。」", ["「我们", "去", "北京,", "看", "熊猫。」"]),
        ("สวัสดีครับ OK", ["สวัสดี", "ครับ", "OK"]),
        ("नमस्ते दुनिया", ["नमस्ते", "दुनिया"]),
    ],
)
def test_words_of_any_script_have_times_in_order_within_the_clip(step, text, words):
    tokens = step._whisper._tokenizer.encode(f" {text}", add_special_tokens=False).ids
    timed = step._whisper._timed_tokens(tokens, list(range(0, 10 * len(tokens) + 1, 10)))
    seconds = 0.2 * len(tokens) - 0.0504
    found = timed_words(Hypothesis(text, 1, True, "en", 1, tokens=timed), seconds)
    assert [word.text for word in found] == words
    times = [time for word in found for time in word[1:]]
    assert times == sorted(times)
    assert all(0 <= word.start < word.end <= seconds for word in found)


def test_a_row_keeps_its_language_and_gains_the_one_that_is_detected(monkeypatch):
    asked, step = hearing(monkeypatch), ready()
    langs, texts = ["JP", None, "auto", "mul", None, "rw", "rw"], [*[None] * 4, "a", "b", " "]
    *rows, drop = run(step, *[SAID.samples] * 7, lang=langs, text=texts)
    assert asked == ["ja", None, None, None]
    assert [row["lang"] for row in rows] == ["JP", "fr", "fr", "mul", "", "rw"]
    assert [row["detected_lang"] for row in rows] == ["", "fr", "fr", "fr", "", ""]
    assert [row["lang_confidence"] for row in rows] == [1, 0.7, 0.7, 0.7, 1, 1]
    assert (rows[-1]["text"], rows[-1]["transcript_confidence"]) == ("b", 1)
    assert len({tuple(map(type, row.values())) for row in rows}) == 1
    assert drop.reason == "unsupported_language"
    assert "lang" not in run(ready(language="Italian"), SAID.samples)[0]
    assert asked[-1] == "it"
    assert all(Language.of(code).among(step._codes) == code for code in step._codes)


def test_a_build_ships_words_language_and_old_texts_and_later_steps_follow(tmp_path, inline):
    project = Project(tmp_path, clips=0)
    project.add("said", np.pad(SAID.samples, 24000), text="Old 1.", normalized_text="Old one.")
    project.rows[0]["phonemes"] = "OW L D W AH N"
    project.add("hum", sounds.make(sounds.hum, 1, 2), text="Hum.")
    settings = {"model": WHISPER, "overwrite": True, "words": True}
    project.recipe["steps"] = ["resample", {"transcribe": settings}, "text"]
    assert not [each for each in project.build()["warnings"] if "normalized_text" in each]
    [sample] = project.samples().values()
    assert sample["text"].startswith("That is not")
    assert (sample["original_text"], sample["original_normalized_text"]) == ("Old 1.", "Old one.")
    assert sample["phonemes"] is None
    assert (sample["lang"], sample["detected_lang"]) == ("en", "en")
    assert [word for word, _, _ in sample["words"]] == sample["text"].split()
    loud = np.flatnonzero(np.abs(SAID.samples) > np.abs(SAID.samples).max() / 20)
    start, end = 1.5 + loud[[0, -1]] / 16000
    assert sample["words"][0][1] == pytest.approx(start, abs=0.15)
    assert sample["words"][-1][2] == pytest.approx(end, abs=0.15)


@pytest.mark.parametrize("tokenizer", ["added_tokens.json", "tokenizer.json"])
def test_an_older_fine_tuned_model_has_its_tokenizers_languages(step, tmp_path, tokenizer):
    for name in ("config.json", tokenizer):
        shutil.copy(step.model / name, tmp_path)
    (tmp_path / "generation_config.json").write_text("{}")
    assert read_language_tokens(tmp_path) == read_language_tokens(step.model)
    (tmp_path / "config.json").write_text(json.dumps({"vocab_size": 51864}))
    assert read_language_tokens(tmp_path) == {}


def test_a_model_is_converted_once_and_again_if_it_or_its_copy_changes(tmp_path, monkeypatch):
    written, weights = [], tmp_path / "model" / "weights"

    def write(folder, target, precision):
        written.append(target)
        (target / "model.bin").write_text(weights.read_text())

    def use(_=None):
        with conversion.converted_model(weights.parent, ["*"], "int8") as folder:
            return (folder / "model.bin").read_text()

    monkeypatch.setattr(conversion, "_write_model", write)
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path / "assets"))
    weights.parent.mkdir()
    weights.write_text("one")
    with ThreadPoolExecutor(4) as pool:
        assert (set(pool.map(use, range(8))), len(written)) == ({"one"}, 1)
    (written[0] / "model.bin").write_text("own")
    assert (use(), len(written)) == ("one", 2)
    weights.write_text("two")
    assert (use(), use(), len(written)) == ("two", "two", 3)
    # No folder can be made under a file.
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(weights / "assets"))
    assert (use(), written[-1].exists()) == ("two", False)
    assert list(weights.parent.iterdir()) == [weights]
