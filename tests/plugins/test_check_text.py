"""`check_text`: its error rates against jiwer, and what it must not hold against a transcript."""

import json

import jiwer
import numpy as np
import pytest

from speechbuild import Audio
from speechbuild_models.check_text import CheckText
from speechbuild_models.hearing import Hear
from speechbuild_models.text_checks import TextChecks
from speechbuild_models.whisper.recogniser import Hypothesis, Whisper
from tests.support import Project, computed, noise, speech

WHISPER = "openai/whisper-tiny"
SENTENCE = "the quick brown fox jumps over the lazy dog"


def checked(text, heard, language="en", normalized=None, **hearing):
    sure = {"language_probability": 1, "confidence": 0.9, "is_finished": True}
    hearing = {"text": heard, "language": language} | sure | hearing
    return CheckText().process(hearing, text, normalized)


def test_the_error_rates_are_jiwers():
    random, words = np.random.default_rng(0), [*SENTENCE.split(), "été", "foxes"]
    for _ in range(100):
        text, heard = (" ".join(random.choice(words, random.integers(1, 12))) for _ in range(2))
        fields = checked(f"“{text.title()}!”", f" {heard}, ")
        assert fields["cer"] == pytest.approx(jiwer.cer(text, heard), abs=1e-4)
        assert fields["wer"] == pytest.approx(jiwer.wer(text, heard), abs=1e-4)
    fields = checked("我们 去 北京。", "我们去南京", "zh")
    assert fields["cer"] == pytest.approx(jiwer.cer("我们去北京", "我们去南京"))
    assert fields["wer"] == pytest.approx(jiwer.wer("我们 去 北京", "我们 去 南京"), abs=1e-4)


@pytest.mark.parametrize(
    ("language", "one", "other"),
    [
        ("en", "It’s well-known. [noise]", "its WELL KNOWN"),
        ("en", "in fourteen fifty-five, on the twenty-first", "In 1455, on the 21st"),
        ("en", "one hundred and five thousand or three point five percent", "105,000 or 3.5%"),
        ("en", "five dollars for nine one one", "$5 for 911"),
        ("en", "1000 and 12 km", "1,000 and 12km"),
        ("de", "am dritten Mai neunzehnhundertneunzig, Straße", "Am 3. Mai 1990 STRASSE"),
        ("de", "drei Komma fünf Prozent", "3,5 %"),
        ("fr", "vingt et une filles, deux mille", "21 filles, 2 000"),
        ("ru", "ещё с двумя, две ты\u0301сячи", "еще с 2, 2000"),
        ("tr", "IŞIK İki", "ışık 2"),
        ("zh", "二〇二四年我們有百分之五十", "2024年 我们有50%"),
        ("ja", "リンゴを十五個", "りんごを１５個。"),
        ("th", "สวัสดี ครับ สิบสอง", "สวัสดีครับ 12"),
        ("ar", "مَرْحَبًا ثلاثة", "مرحبا ٣"),
        ("sr", "Љубав", "ljubav"),
        ("ur", "5 دن", "5 دن"),
    ],
)
def test_two_ways_to_write_the_same_speech_have_no_errors(language, one, other):
    for text, heard in ((one, other), (other, one)):
        fields = checked(text, heard, language)
        assert (fields["heard"], fields["cer"], fields["wer"]) == (heard, 0, 0)


@pytest.mark.parametrize(
    ("language", "text", "heard"),
    [
        ("en", "twenty-one", "22"),
        ("en", "15", "50"),
        ("en", "3.5", "35"),
        ("hi", "काम", "कम"),
        ("ja", "がっこう", "かっこう"),
        ("en", "Пароль неверен", "the password is wrong"),
        ("en", "9" * 5000, "nine"),
    ],
    ids=lambda value: value[:12],
)
def test_another_number_vowel_or_language_is_an_error(language, text, heard):
    assert checked(text, heard, language)["wer"] >= 0.5


@pytest.mark.parametrize(
    ("reason", "text", "heard", "hearing"),
    [
        ("no_text", None, SENTENCE, {}),
        ("no_text", "[noise] ...", SENTENCE, {}),
        ("unsupported_language", SENTENCE, None, {"language": None}),
        ("endless_transcript", SENTENCE, "the the the", {"is_finished": False}),
        ("uncertain_language", SENTENCE, "y llwynog", {"language_probability": 0.3}),
        ("other_script", "नमस्ते दुनिया", "Hello world", {"language": "hi"}),
        ("unspelled_numbers", "پانچ دن", "5 دن", {"language": "ur"}),
    ],
)
def test_a_text_that_cannot_be_checked_is_not_accused(reason, text, heard, hearing):
    assert checked(text, heard, **hearing) == {
        "heard": heard,
        "cer": None,
        "wer": None,
        "text_mismatch": 0,
        "text_unchecked": reason,
    }


def test_text_mismatch_is_the_cer_only_where_whisper_can_be_relied_on():
    wrong = checked(SENTENCE, "nothing like it")
    assert wrong["text_mismatch"] == wrong["cer"] > 0.6
    assert checked("今天天气很好我们去公园", "没有人知道", "zh")["text_mismatch"] > 0.6
    assert checked("other", SENTENCE, normalized=SENTENCE)["cer"] == 0
    for fields in (
        checked("six", "Thank you."),
        checked(SENTENCE, "nothing like it", confidence=0.3),
        checked(SENTENCE, "nothing like it", language_probability=0.6),
    ):
        assert fields["cer"] > 0.6
        assert fields["text_mismatch"] == 0


def test_a_language_in_which_most_texts_differ_gets_a_warning():
    statistic = TextChecks()
    value = statistic.summarize(0, None, "no_text", None)
    for lang, cer in [("am", 0.9), ("Amharic", 0.8), ("en", 0.9), ("en", 0), ("en", 0)] * 3:
        value = statistic.merge(value, statistic.summarize(0, cer, None, lang))
    (warning,) = statistic.warnings_about(value)
    assert "6 of 6 utterances in 'am'" in warning


def test_a_long_clip_is_heard_in_parts_in_the_language_of_the_first(monkeypatch):
    calls = []

    def transcribe(self, clips):
        for clip in clips:
            calls.append((len(clip.samples) / 16000, clip.language))
            yield Hypothesis("word", 0.9, True, clip.language or "fr", 0.9)

    monkeypatch.setattr(Whisper, "transcribe", transcribe)
    hear = Hear(model=WHISPER).prepare(None)
    hear.setup("cpu")
    long, short = noise(0, 61), noise(0, 1)
    for pause in (24, 50):
        long[pause * 16000 : pause * 16000 + 3200] = 0
    clips = [Audio(each, 16000) for each in (short, long, short * 0, short)]
    heard = [each["_hearing"] for each in hear.process_batch(clips, ["rw", None, "de", "JP"])]
    assert [each["text"] for each in heard] == [None, "word word word", "", "word"]
    assert [each["language"] for each in heard] == [None, "fr", "de", "ja"]
    assert calls == [(24.1, None), (26, "fr"), (10.9, "fr"), (1, "ja")]


def test_a_wrong_transcript_is_found_and_correcting_it_imports_no_torch(tmp_path, inline):
    project = Project(tmp_path, clips=0)
    project.add("wrong", speech(7, 16000).samples, text="Nobody says, in this clip, 12 words.")
    project.add("foreign", noise(0), text="Muraho", lang="Kinyarwanda")
    project.recipe["steps"] = ["resample", {"check_text": {"model": WHISPER}}]
    assert "1 for unsupported_language" in project.build()["warnings"][0]
    wrong = project.samples()["audio/wrong"]
    assert wrong["text"] == project.rows[0]["text"]
    assert wrong["text_mismatch"] == wrong["cer"] > 0.6
    assert wrong["heard"].startswith("That is not")

    project.rows[0]["text"] = wrong["heard"].upper()
    for library in ("torch", "transformers"):
        (tmp_path / "blocked" / library).mkdir(parents=True)
        (tmp_path / "blocked" / library / "__init__.py").write_text("raise SystemExit(9)")
    result = project.cli("--json", env={"PYTHONPATH": str(tmp_path / "blocked")})
    assert result.returncode == 0, result.stderr
    work = computed(json.loads(result.stdout))
    assert (work["check_text.hear"], work["check_text"]) == (0, 1)
    assert project.samples()["audio/wrong"]["cer"] == 0
