"""A row's `lang`, however it is written, decides its case, punctuation and phonemes."""

import shutil
import subprocess

import pytest

from speechbuild import Drop, Language
from speechbuild_text.step import Text
from tests.support import computed

needs_espeak = pytest.mark.skipif(not shutil.which("espeak-ng"), reason="needs eSpeak NG")
PHONEMES = Text(tokenizer="phonemes")


@pytest.mark.parametrize(
    ("forms", "expected"),
    [
        ("de|DE| de-DE|de_DE|de_AT.UTF-8|deu|ger|German|GERMAN|Deutsch", "de"),
        ("zh-CN|ZH|cmn|cmn_hans_cn|zho|Mandarin|Chinese|中文|CN|ZH_MIX_EN", "zh"),
        ("JP|ja|jpn|Japanese", "ja"),
        ("KR|ko-KR", "ko"),
        ("nb_NO|no|Norwegian", "no"),
        ("fil|tl|Tagalog", "tl"),
        ("en|eng_Latn|en-CA-x-mine|English|EN_NEWEST", "en"),
        ("gsw|af|nn|yue|kr|Germna|0|und|", None),
    ],
)
def test_a_back_end_gets_its_own_code_and_never_another_languages(forms, expected):
    offered = ["en", "de", "zh", "ja", "ko", "no", "tl", "nl"]
    for form in forms.split("|"):
        assert Language.of(form).among(offered) == expected, form


@pytest.mark.parametrize(
    ("case", "lang", "text", "expected"),
    [
        ("lower", "tr", "İSTANBUL'DA ILIK", "istanbul'da ılık"),
        ("upper", "Turkish", "istanbul ılık", "İSTANBUL ILIK"),
        ("upper", "az-Latn-AZ", "iki", "İKİ"),
        ("lower", "en", "ILIK", "ilik"),
        ("lower", None, "ΟΔΟΣ ΣΟΦΟΣ.", "οδος σοφος."),
        ("upper", "el", "οδός", "ΟΔΟΣ"),
    ],
)
def test_case_follows_the_rows_language(case, lang, text, expected):
    assert Text(case=case).process(text, None, None, lang=lang)["text"] == expected


@pytest.mark.parametrize(
    ("lang", "text", "expected"),
    [
        (None, "Ինչպե՞ս ես։ Այո՛", "Ինչպես ես Այո"),
        (None, "Una col·lecció · dues.", "Una col·lecció dues"),
        (None, 'צה״ל, צה"ל וג׳ורג׳.', 'צה״ל צה"ל וג׳ורג׳'),
        (None, "O‘zbekiston go‘zal tog‘.", "O‘zbekiston go‘zal tog‘"),
        ("uz", "'Bu' bog', 'tog'.", "Bu bog' tog"),
        ("it", "Un po' di 'pane'.", "Un po' di pane"),
        ("de", "‚Zug‘ und ‚Auto‘", "Zug und Auto"),
        (None, "kanien'kehá:ka: yes", "kanien'kehá:ka yes"),
        (None, "It rose 3.5% at R&D.", "It rose 3.5% at R&D"),
        (None, "1,000, -5, .5, 3:30, 1/2, 3-5; #1", "1,000 -5 .5 3:30 1/2 3 5 #1"),
        (None, "😀 _so_ it ends.Next and/or U.S.A.", "😀 so it ends Next and or U S A"),
        ("zh", "2019，2020年：“好”。", "2019 2020年 好"),
        ("bo", "བོད་སྐད།", "བོད་སྐད"),
    ],
)
def test_removing_punctuation_leaves_words_whole_and_keeps_what_is_said(lang, text, expected):
    assert Text(punctuation="remove").process(text, None, None, lang=lang)["text"] == expected


def test_the_steps_language_wins_and_lang_counts_only_where_it_matters(project, inline):
    del project.rows[2:]
    for row, lang in zip(project.rows, ["tr", "en"], strict=True):
        row |= {"text": "ILIK ILIK", "lang": lang}
    project.recipe["steps"] = ["resample", {"text": {"case": "lower"}}]
    for language, expected in ((None, {"ılık ılık", "ilik ilik"}), ("Turkish", {"ılık ılık"})):
        project.recipe["steps"][1]["text"]["language"] = language
        project.build()
        assert {sample["text"] for sample in project.open()} == expected
    project.rows[1]["lang"] = "fr"
    assert computed(project.build())["text"] == 0
    with pytest.raises(ValueError, match="'Trukish' is no language"):
        Text(case="lower", language="Trukish").prepare(None)


def said(text, lang):
    fields = PHONEMES.process(text, None, None, lang=lang)
    return " ".join("".join(map(chr, fields["text_tokens"])).split()), fields["unknown_symbols"]


def espeaks(text, voice):
    command = ["espeak-ng", "-q", "--ipa", "-v", voice, text]
    return subprocess.check_output(command, text=True).strip()


@needs_espeak
@pytest.mark.parametrize(
    ("lang", "voice", "text"),
    [
        ("German", "de", "Ich wünsche euch eine schöne Zeit"),
        (None, "en-us", "better water"),
        ("en_AU", "en-gb", "better water"),
        ("es-MX", "es-419", "cinco zapatos"),
        ("FR", "fr-fr", "une journée à Paris"),
        ("ell", "el", "ο πατέρας ή η μητέρα"),
        ("zh-HK", "yue", "詩史試"),
    ],
)
def test_phonemes_are_those_of_the_rows_voice(lang, voice, text):
    assert said(text, lang) == (espeaks(text, voice), "")


@needs_espeak
@pytest.mark.parametrize(
    ("lang", "text", "readable", "unknown"),
    [
        ("JP", "人々です", "です", "人々"),
        ("ko", "漢 한국", "한국", "漢"),
        ("en", "hello 中文", "hello", "中文"),
        ("en", "Привет hello", "hello", "Привет"),
        ("ru", "hello мир", "мир", "hello"),
        ("de", "Team schön", "schön", "Team"),
        ("de", "ğ schön", "schön", "ğ"),
        ("yue", "詩𠮷", "詩", "𠮷"),
        ("zh", "好iPhone", "好", "iPhone"),
    ],
)
def test_a_word_that_espeak_would_misread_is_unknown_and_has_no_phonemes(
    lang, text, readable, unknown
):
    assert said(text, lang) == (said(readable, lang)[0], unknown)
    with pytest.raises(Drop, match="can read no word"):
        said(f"{unknown}.", lang)


@needs_espeak
def test_mandarin_keeps_its_tones_and_each_words_reading():
    tones = [said(each, "cmn")[0] for each in "妈麻马骂"]
    assert tones == ["mˈɑ55", "mˈɑ35", "mˈɑ21", "mˈɑ51"]
    assert said("银行", "ZH") == said("yin2 hang2", "zh") != said("yin2 xing2", "zh")
    assert said("2024年3.5%", "zh") == said("二零二四年百分之三点五", "zh")
    named = Text(tokenizer="phonemes", language="cmn").prepare(None).process("骂", None, None)
    assert "".join(map(chr, named["text_tokens"])) == tones[3]


@needs_espeak
def test_a_long_clause_of_long_words_does_not_overflow_espeak():
    phonemes, unknown = said(" ".join(["ဗီယက်နမ်ကိုဆိုဗိုဇမ်ဘီယာ"] * 30), "my")
    assert (len(phonemes.split()) >= 30, unknown) == (True, "")


@needs_espeak
def test_a_language_that_espeak_lacks_is_not_read_as_english(project, inline):
    del project.rows[3:]
    for row, lang in zip(project.rows, ["yo", "Germna", "de"], strict=True):
        row["lang"] = lang
    project.rows[2]["text"] = "ein Team"
    project.recipe["steps"] = ["resample", {"text": {"tokenizer": "phonemes"}}]
    warnings = project.build()["warnings"]
    assert [line["reason"] for line in project.dropped()] == ["unsupported_language"] * 2
    assert any("symbols that the tokenizer does not know" in each for each in warnings)
