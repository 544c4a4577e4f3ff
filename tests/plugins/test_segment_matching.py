"""`segment` without a model: a script stands for the speech, so every word's time is known."""

import random
import re

import pytest

from speechbuild import Drop, Recording, Sidecar
from speechbuild_models.segmenting.listening import HEARD_FIELDS
from speechbuild_models.segmenting.step import Segment
from tests.common.recital import Recital, as_script

SENTENCES = [
    "The ferry leaves at dawn, whether or not the fog has lifted.",
    "The ferry leaves the pier empty on most days.",
    "A quiet clerk copied every figure twice.",
    "Nobody asked him why the columns would not agree.",
    "By noon the harbour was full of small green boats.",
]
TEXT = " ".join(SENTENCES)


class Result:
    def __init__(self, text, script=None, recording=None, sidecar=None, **settings):
        self.recital = Recital(as_script(text) if script is None else script)
        heard = {name: getattr(self.recital.heard, name[1:]) for name in HEARD_FIELDS}
        recording = recording or Recording("a.wav")
        self.pieces = Segment(**settings).process(recording, text, None, sidecar, **heard)
        self.clips = [each.fields for each in self.pieces if not isinstance(each.fields, Drop)]
        self.texts = [clip["text"] for clip in self.clips]
        drops = [each.fields for each in self.pieces if isinstance(each.fields, Drop)]
        self.drops = [(drop.reason, drop.detail) for drop in drops]
        assert len({piece.suffix for piece in self.pieces}) == len(self.pieces)

    def assert_audio_is_text(self):
        for clip in self.clips:
            cut = clip["recording"]
            said = self.recital.said_between(cut.offset, cut.offset + cut.duration)
            assert said == re.findall(r"[^\W_]+", clip["text"].lower())


def cut(text, script=None, **settings):
    return Result(text, script, **{"max_duration": 8} | settings)


def made_up(seed, sentences):
    dice = random.Random(seed)
    words = ["".join(dice.choices("etaoinshrdlu", k=dice.randint(2, 8))) for _ in range(300)]
    return [f"{' '.join(dice.choices(words, k=9)).capitalize()}." for _ in range(sentences)]


def test_each_sentence_is_a_clip_with_its_words_times():
    result = cut(TEXT)
    assert (result.texts, result.drops) == (SENTENCES, [])
    result.assert_audio_is_text()
    found = [
        (clip["recording"].offset + start, clip["recording"].offset + end)
        for clip in result.clips
        for _, start, end in clip["words"]
    ]
    for times, (_, *truth) in zip(found, result.recital.words, strict=True):
        assert times == pytest.approx(truth, abs=0.05)
    assert [" ".join(word[0] for word in clip["words"]) for clip in result.clips] == SENTENCES


def test_a_preamble_an_aside_and_a_skip_are_accounted_for_and_shift_nothing():
    read = ["This is a public recording.", *SENTENCES[1:3], "Excuse the dog.", SENTENCES[4]]
    text = "\n".join([*SENTENCES, "It runs on past the end."])
    result = cut(text, as_script(" ".join(read)))
    assert result.texts == [*SENTENCES[1:3], SENTENCES[4]]
    result.assert_audio_is_text()
    assert result.drops == [
        ("unmatched_audio", 'it sounds like "this is a public recording"'),
        ("unmatched_audio", 'it sounds like "excuse the dog"'),
        ("text_beyond_recording", f'line 1, "{SENTENCES[0]}"'),
        ("unmatched_text", f'line 4, "{SENTENCES[3]}"'),
        ("text_beyond_recording", 'line 6, "It runs on past the end."'),
    ]


@pytest.mark.parametrize(
    "said",
    [
        "A quiet clerk copied figure twice.",
        "A quiet clerk copied every single figure twice.",
        "A quiet clerk checked every figure twice.",
        "And so a quiet clerk copied every figure twice.",
        "A quiet clerk copied every figure twice over.",
        "A quiet clerk copied every figure.",
        "Clerk copied every figure twice.",
        "A quiet clerk copied copied every figure twice.",
    ],
)
def test_a_sentence_that_was_read_otherwise_does_not_ship(said):
    result = cut(TEXT, as_script(TEXT.replace(SENTENCES[2], said)))
    assert result.texts == SENTENCES[:2] + SENTENCES[3:]
    result.assert_audio_is_text()
    assert any(SENTENCES[2] in detail for _, detail in result.drops)


def test_of_a_false_start_and_its_retake_the_retake_ships():
    result = cut(TEXT, as_script(TEXT.replace("Nobody", "Nobody asked him where. Nobody")))
    assert result.texts == SENTENCES
    result.assert_audio_is_text()


def test_a_corrected_typo_changes_one_clip():
    right, wrong = cut(TEXT), cut(TEXT.replace("columns", "colums"), as_script(TEXT))
    assert [each.suffix for each in right.pieces] == [each.suffix for each in wrong.pieces]
    assert [a == b for a, b in zip(right.clips, wrong.clips, strict=True)].count(False) == 1


def test_short_sentences_are_joined_and_long_ones_divided_at_their_strongest_punctuation():
    first, second = (
        "When the tide went out, we walked along the sand;",
        "nobody followed, or cared.",
    )
    result = cut(f"No. Go on home now. {first} {second}", max_duration=4)
    assert result.texts == ["No. Go on home now.", first, second]
    assert all(1 <= clip["recording"].duration <= 4 for clip in result.clips)


def test_a_pause_after_a_title_or_a_quotation_does_not_end_the_sentence():
    sentences = ['"Come here at once!" said the old Dr. J. Hay to his clerk.', *SENTENCES[2:]]
    assert cut(" ".join(sentences), max_duration=12).texts == sentences


def test_a_text_without_punctuation_or_pauses_is_cut_between_words():
    text = " ".join(made_up(0, 30)).lower().replace(".", "")
    result = cut(text, max_duration=5)
    assert " ".join(result.texts) == text
    assert all(1 <= clip["recording"].duration <= 5 for clip in result.clips)
    result.assert_audio_is_text()


def test_passages_are_found_in_a_long_book_in_any_order():
    book = made_up(1, 900)
    read = [*book[400:440], *book[441:460], *book[700:720], *book[100:120]]
    script = as_script(" ".join([*made_up(2, 20), *read[:30], *made_up(3, 20), *read[30:]]))
    result = cut(" ".join(book), script)
    assert result.texts == read
    result.assert_audio_is_text()


@pytest.mark.parametrize("period", [1, 3, 40])
def test_a_text_that_repeats_itself_is_followed_in_order(period):
    book = made_up(4, period) * (120 // period)
    result = cut(" ".join(book))
    assert (result.texts, result.drops) == (book, [])


def test_a_repeated_chapter_is_not_taken_for_its_last_copy_after_a_garbled_sentence():
    chapter = made_up(5, 20)
    read = [*chapter[:-2], f"{chapter[-2][::-1]}.", chapter[-1], *made_up(6, 5)] * 3
    result = cut(" ".join(chapter * 3), as_script(" ".join(read)))
    assert result.texts == [*chapter[:-2], chapter[-1]] * 3
    unread = [detail for reason, detail in result.drops if reason == "unmatched_text"]
    assert set(unread) <= {f'line 1, "{chapter[-2]}"'}


@pytest.mark.parametrize(
    ("written", "said", "wrong"),
    [
        ("in 1455", "in fourteen fifty five", "in fourteen ninety two"),
        ("for $20", "for twenty dollars", "for ninety pounds"),
        ("on the 3rd", "on the third", "on the tenth"),
        ("for Henry VIII", "for henry the eighth", "for henry the second"),
        ("for Mr. and Mrs. Hay", "for mister and missus hay", "for mister hay"),
        ("for Capt. Hay & Dr. Lee", "for captain hay and doctor lee", "for major hay and lee"),
    ],
)
def test_numbers_and_abbreviations_ship_as_written_if_they_are_read_right(written, said, wrong):
    sentence = "It was made {} by hand."
    text = f"{SENTENCES[0]} {sentence.format(written)} {SENTENCES[4]}"
    for reading, expected in ((said, [sentence.format(written)]), (wrong, [])):
        script = as_script(f"{SENTENCES[0]} {sentence.format(reading)} {SENTENCES[4]}")
        assert cut(text, script).texts[1:-1] == expected


GUTENBERG = """
The Project Gutenberg eBook of Boats

*** START OF THE PROJECT GUTENBERG EBOOK BOATS ***

CHAPTER IV

The _Petrel_ was a well-
known boat,[12] and an exam-
ple to the others--
so they said.*

   *   *   *

The Harbour Song
The tide is out and so are we,
And all the gulls have gone to sea

*** END OF THE PROJECT GUTENBERG EBOOK BOATS ***
The licence follows.
"""


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-16", "\r\n")])
def test_a_book_as_people_have_it_ships_without_wraps_and_markup(encoding, newline):
    script = """the project gutenberg ebook of boats / / chapter four / / the petrel was a well
        known boat / and an example to the others so they said / / the harbour song / the tide is
        out and so are we / and all the gulls have gone to sea / / the licence follows"""
    content = GUTENBERG.replace("\n", newline).encode(encoding)
    # A source gives the text of a .txt with its lines joined.
    joined = " ".join(GUTENBERG.split())
    result = cut(joined, script, sidecar=Sidecar("a.txt", "a.txt", lambda: content))
    assert result.texts == [
        "CHAPTER IV",
        "The Petrel was a well-known boat, and an example to the others--so they said.",
        "The Harbour Song",
        "The tide is out and so are we, And all the gulls have gone to sea",
    ]


@pytest.mark.parametrize(
    "sentences",
    [
        ["«Пароль неверен», — сказал он.", "Введите ещё раз 25 цифр."],
        ["今天天气很好，我们去公园散步吧。", "他说明天可能会下大雨所以要带伞。"],
    ],
)
def test_other_scripts_keep_their_exact_text(sentences):
    said = " / / ".join(sentences).replace("25", "двадцать пять").replace("ё", "е")
    language = "ru" if " " in sentences[0] else "zh"
    result = cut("\n".join(sentences), said, model="a/b", language=language, max_duration=3)
    assert result.texts == sentences


@pytest.mark.parametrize("error", [-2, 0, 2])
def test_a_span_is_tightened_to_its_words_even_inside_a_sentence(error):
    script = as_script(TEXT)
    words = Recital(script).words[22:26]
    start, end = words[0][1] + error, words[-1][2] + error
    # What is heard of a span begins 2.5 s before it.
    result = cut("quiet clerk copied every", script, recording=Recording("a", 2.5, end - 2.5))
    assert start > 2.5
    assert ([piece.suffix for piece in result.pieces], len(result.clips)) == ([""], 1)
    result.assert_audio_is_text()


def test_a_short_file_stays_whole_if_it_matches_and_is_dropped_if_not():
    [piece] = cut("No. Go.").pieces
    assert (piece.suffix, piece.fields["recording"]) == ("", Recording("a.wav"))
    with pytest.raises(Drop, match="no_match"):
        cut(SENTENCES[2], as_script(SENTENCES[3]))


def test_a_cue_is_not_moved_to_a_word_that_only_resembles_its_own():
    result = cut("No.", "and so it goes", recording=Recording("a", 2.5, 1))
    assert (result.texts, result.drops[0][0]) == ([], "misread")


def test_a_row_without_a_text_or_in_another_language_is_dropped():
    with pytest.raises(Drop, match="no_text"):
        cut(None, "some words")
    with pytest.raises(Drop, match="no_text"):
        cut("* * *", "some words")
    heard = dict.fromkeys(HEARD_FIELDS)
    with pytest.raises(Drop, match="unsupported_language"):
        Segment().process(Recording("a.wav"), "Merci.", "fr", None, **heard)
