import shutil
import subprocess
from functools import reduce
from importlib.util import find_spec

import pytest
import sentencepiece

from speechbuild import BuildError, Drop, RecipeError
from speechbuild_text.step import Text
from speechbuild_text.tokenizers.sentencepiece import Training
from tests.support import checksums, command

pytestmark = pytest.mark.usefixtures("inline")


def test_the_normalised_text_is_tokenized_and_the_vocabulary_counts_it(project):
    del project.rows[2:]
    project.rows[0] |= {"text": "2 €", "text_normalized": "two €"}
    project.rows[1] |= {"text": "to😀", "normalized_text": None}
    project.build()
    assert project.open().info["statistics"]["vocabulary"] == {
        "symbols": ["<pad>", " ", "o", "t", "w", "€", "😀"],
        "counts": [0, 1, 2, 2, 1, 1, 1],
    }
    first, second = (project.samples()[f"audio/clip{number}"] for number in (0, 1))
    assert (first["text"], first["raw_text"]) == ("two €", "2 €")
    assert (first["text_tokens"].tolist(), second["text_tokens"].tolist()) == (
        [3, 4, 2, 1, 5],
        [3, 2, 6],
    )


def with_texts(project, texts, *more_steps, **settings):
    del project.rows[len(texts) :]
    for row, text in zip(project.rows, texts, strict=True):
        row["text"] = text
    project.recipe["steps"] = ["resample", {"text": settings}, *more_steps]
    return project


def symbols_of(project, name="text_tokens"):
    symbols = project.open().info["statistics"]["vocabulary"]["symbols"]
    return [[symbols[at] for at in each[name]] for _, each in sorted(project.samples().items())]


@pytest.mark.parametrize(
    ("settings", "text", "cleaned"),
    [
        ({}, " \u201cA\u00a0 \ufb01\u201d ", " \u201cA\u00a0 \ufb01\u201d "),
        ({"unicode": "NFKC"}, "\ufb01 e\u0301", "fi é"),
        ({"unicode": "NFD"}, "é", "e\u0301"),
        ({"case": "lower"}, "Straße É", "straße é"),
        ({"case": "upper"}, "Straße", "STRASSE"),
        (
            {"quotes": "straight", "unicode": "NFKC"},
            "\u201eit\u00b4s\u201c \u2018a\u2019",
            "\"it's\" 'a'",
        ),
        ({"spaces": "collapse"}, "\ta\u00a0 b\u200bc\n d\u200ce ", "a bc d\u200ce"),
        ({"punctuation": "remove"}, "'Tis John's, forty-two! ¿नहीं।", "Tis John's forty two नहीं"),
    ],
)
def test_cleaning(settings, text, cleaned):
    fields = Text(**settings).process(text, None, None)
    assert (fields["text"], fields["raw_text"]) == (cleaned, text)
    assert Text(**settings).process("other", text, None)["text"] == cleaned


def test_a_text_that_cleaning_empties_is_dropped():
    with pytest.raises(Drop, match="cleaning leaves nothing"):
        Text(punctuation="remove").process("...", None, None)


def test_a_given_vocabulary_keeps_its_order_and_unknown_symbols_are_reported(project):
    (project.folder / "symbols.txt").write_text("\ufeffb \r\n<space>\r\n<pad>\r\na\r\n<eos>\r\n")
    summary = with_texts(project, ["ab a", "äb€ä"], vocabulary="symbols.txt").build()
    info, samples = project.open().info, project.samples()
    assert info["statistics"]["vocabulary"]["symbols"] == ["b", " ", "<pad>", "a", "<eos>", "<unk>"]
    assert info["fields"]["text_tokens"]["pad"] == 2
    assert samples["audio/clip0"]["text_tokens"].tolist() == [3, 0, 1, 3]
    assert samples["audio/clip1"]["text_tokens"].tolist() == [5, 0, 5, 5]
    assert info["statistics"]["unknown_symbols"] == {"utterances": 1, "counts": {"ä": 2, "€": 1}}
    assert (
        "1 utterance has symbols that the tokenizer does not know: 'ä' (2)"
        in summary["warnings"][0]
    )
    assert project.build()["warnings"] == summary["warnings"]
    project.build(overrides={"text.unknown": "drop"})
    (line,) = project.dropped()
    assert (line["reason"], line["detail"]) == ("unknown_symbols", "'ä' (2), '€' (1)")


@pytest.mark.parametrize(
    ("settings", "content", "message"),
    [
        ({"vocabulary": "v.txt"}, b"a\nbc\n", r"v.txt:2: 'bc' should be one character"),
        ({"vocabulary": "v.txt"}, b"a\nb\na", r"v.txt:3: 'a' is there twice"),
        ({"vocabulary": "v.txt"}, b"a\n\xe9", r"v.txt:2: not UTF-8"),
        ({"vocabulary": "abc"}, b"", "cannot read .*abc: No such file"),
        ({"vocab_size": 10}, b"", "`vocab_size` is for the tokenizer sentencepiece"),
        ({"tokenizer": "sentencepiece", "model": "v.txt"}, b"junk", "not a SentencePiece model"),
        ({"tokenizer": "huggingface"}, b"", "name the tokenizer"),
        ({"tokenizer": "huggingface", "model": "audio"}, b"", "has no tokenizer's files"),
    ],
)
def test_wrong_settings_are_refused_with_their_line(project, settings, content, message):
    (project.folder / "v.txt").write_bytes(content)
    with pytest.raises(RecipeError, match=rf"recipe.yaml:\d+: .*{message}"):
        with_texts(project, ["a"], **settings).build()


def test_two_steps_may_share_a_vocabulary_but_not_number_in_two_ways(project):
    project.recipe["splits"] = {"valid": 0.5}
    second = {"case": "upper", "only": {"split": "valid"}}
    project.recipe["steps"].append({"text": second})
    project.build()
    assert {"t", "T"} < set(project.open().info["statistics"]["vocabulary"]["symbols"])
    second["vocabulary"] = ["a"]
    with pytest.raises(RecipeError, match="text-2: it numbers 'text_tokens' in another way"):
        project.build()


SENTENCES = ["The cat sat on the mat", "a cat and a hat", "that  is that", "the man has a cat"]


def test_sentencepiece_is_trained_on_the_cleaned_train_split_and_ships(project):
    with_texts(project, SENTENCES, tokenizer="sentencepiece", vocab_size=20, case="lower")
    (project.folder / "test.jsonl").write_text(
        '{"audio_filepath": "audio/clip7.wav", "text": "a zoo"}'
    )
    project.recipe["sources"].append({"manifest": {"path": "test.jsonl", "split": "test"}})
    project.build()
    file = project.output / "statistics/tokenizer.model"
    model = sentencepiece.SentencePieceProcessor(str(file))
    symbols = project.open().info["statistics"]["vocabulary"]["symbols"]
    assert symbols == [model.id_to_piece(number) for number in range(len(model))]
    assert max(map(len, symbols[2:])) > 1
    assert not {"T", "z"} & set("".join(symbols))
    for sample in project.open():
        assert sample["text_tokens"].tolist() == model.encode(sample["text"])
    assert project.samples()["audio/clip7"]["unknown_symbols"] == "z"
    assert command("verify", project.output).exit_code == 0
    project.rows.reverse()
    project.build(workers=3, output=project.folder / "again", cache=project.folder / "cache")
    assert checksums(project.folder / "again", "s*/*") == checksums(project.output, "s*/*")

    trained = symbols_of(project)
    shutil.copy(file, project.folder / "given.model")
    given = {"tokenizer": "sentencepiece", "model": "given.model", "case": "lower"}
    project.recipe["steps"][1] = {"text": given}
    assert project.build()["shards"]["written"] == 0
    assert symbols_of(project) == trained
    project.recipe["steps"][1] = "text"
    project.build()
    assert not file.parent.exists()


def test_sentencepiece_says_how_many_tokens_the_characters_need(project):
    with pytest.raises(BuildError, match="`vocab_size` is 5, and the characters alone need 15"):
        with_texts(project, SENTENCES, tokenizer="sentencepiece", vocab_size=5).build()
    project.build(overrides={"text.vocab_size": 15})
    with pytest.raises(BuildError, match="`vocab_size` is 14, and the characters alone need 15"):
        project.build(overrides={"text.vocab_size": 14})


def test_sentencepieces_sample_of_a_large_corpus_is_the_same_in_any_order(monkeypatch):
    monkeypatch.setattr("speechbuild_text.tokenizers.sentencepiece._MAX_SENTENCES", 5)
    training = Training(vocab_size=30, algorithm="bpe")
    texts = [f"number {number % 40}" for number in range(100)]
    models = [
        training.finish(reduce(training.merge, ({text: 1} for text in order)))
        for order in (texts, sorted(texts), texts[:30])
    ]
    assert models[0] == models[1] != models[2]


@pytest.mark.skipif(not shutil.which("espeak-ng"), reason="eSpeak NG is not installed")
def test_phonemes_are_espeaks_and_each_word_can_be_swapped_for_its_letters(project):
    texts = ["I have read a book", "It's 21, of the \u201cend\u201d."]
    with_texts(project, texts, tokenizer="phonemes").build()
    said, letters = (symbols_of(project, name) for name in ("text_tokens", "letter_tokens"))
    espeak = ["espeak-ng", "-q", "--ipa", "-v", "en-us", texts[0]]
    assert "".join(said[0]) == subprocess.check_output(espeak, text=True).strip()
    spans = project.samples()["audio/clip1"]["word_spans"].tolist()
    assert ["".join(letters[1][a:b]) for a, b, _, _ in spans] == ["IT'S", "21", "OF", "THE", "END"]
    assert ["".join(said[1][c:d]).count(" ") for _, _, c, d in spans] == [0, 1, 0, 0, 0]
    for a, b, c, d in reversed(spans):
        said[1][c:d] = letters[1][a:b]
    assert "".join(said[1]) == texts[1].upper()
    sounds = sorted(set(symbols_of(project)[0]))
    project.build(overrides={"text.vocabulary": sounds})
    assert "letter_tokens" not in project.open()[0]
    project.build(overrides={"text.vocabulary": [*sounds, *"IHAVERD"]})
    assert project.samples()["audio/clip0"]["unknown_symbols"] == "BOOK"
    with pytest.raises(RecipeError, match="text-2: it numbers 'text_tokens' in another way"):
        project.build(overrides={"steps": [*project.recipe["steps"], "text"]})
    with pytest.raises(RecipeError, match=r"eSpeak has no language 'Yoruba'. It has .*en-gb"):
        project.build(overrides={"text.language": "Yoruba"})


@pytest.mark.skipif(not find_spec("nemo_text_processing"), reason="the extra nemo is missing")
def test_nemos_normaliser_serves_the_rows_without_a_normalised_text(project, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(project.folder))
    # Kinyarwanda's grammars compile in seconds, and English's in half a minute.
    with_texts(project, ["25", "3", "Abantu 25 saa 3", "Ẹ káàárọ̀", "ọdún 25"], normalizer="nemo")
    for row, lang in zip(project.rows, ["Kinyarwanda", "rw", "kin", "yo", "yo"], strict=True):
        row["lang"] = lang
    project.rows[1]["normalized_text"] = "given"
    project.build()
    texts = {sample["raw_text"]: sample["text"] for sample in project.open()}
    assert texts == {"25": "makumyabiri na gatanu", "3": "given", "Ẹ káàárọ̀": "Ẹ káàárọ̀"}
    assert [line["reason"] for line in project.dropped()] == ["not_normalized"] * 2
    with pytest.raises(RecipeError, match="no language 'tlh'"):
        project.build(overrides={"text.language": "tlh"})
