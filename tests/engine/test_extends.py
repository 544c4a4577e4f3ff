"""`extends` keeps the numbers and the statistics of another dataset."""

import json
import shutil

import pytest

from speechbuild import BuildError, RecipeError, open_dataset
from tests.support import ROOT, Project, checksums, computed, noise, speech

pytestmark = pytest.mark.usefixtures("inline")


@pytest.fixture
def voice(tmp_path):
    project = Project(tmp_path, clips=0)
    for at, text in enumerate(["the tune", "not the tune"]):
        project.add(
            f"m{at}", speech(at, 16000).samples[:9000], text=text, speaker="mia", label="sad"
        )
    return project


def add_second_voice(project):
    project.add("a", speech(4, 16000).samples[:9000], text="a bad tune", speaker="al", label="glad")


def keep_description(project):
    shutil.copy(project.output / "dataset.json", project.folder / "old.json")
    project.recipe["extends"] = "old.json"
    return project.open().info["statistics"]


def numbers(project):
    names = ("speaker_id", "label_id", "dataset_id")
    return {
        name: (sample["text_tokens"].tolist(), *map(sample.get, names))
        for name, sample in project.samples().items()
    }


def test_a_second_voice_that_sorts_first_changes_no_old_number_or_statistic(voice):
    voice.recipe["steps"] += [{"features": {"kinds": ["pitch"]}}, "fbank"]
    voice.build()
    before, old = numbers(voice), keep_description(voice)
    add_second_voice(voice)
    (voice.folder / "al.jsonl").write_text(json.dumps(voice.rows.pop()))
    voice.recipe["sources"].insert(0, {"manifest": {"path": "al.jsonl"}})
    with pytest.raises(BuildError, match="source 'manifest' are now in 'manifest-2'"):
        voice.build()
    voice.recipe["sources"][0]["manifest"]["name"] = "al"
    voice.recipe["sources"][1]["manifest"]["name"] = "manifest"
    assert voice.plan()["warnings"] == voice.build()["warnings"] == []
    after, new = numbers(voice), voice.open().info["statistics"]
    assert after == before | {"audio/a": ([8, 1, 9, 8, 10, 1, 6, 7, 4, 2], 1, 1, 1)}
    assert new["vocabulary"]["symbols"] == [*old["vocabulary"]["symbols"], "a", "b", "d"]
    assert new["fbank"] == old["fbank"]
    assert new["pitch"]["speakers"].pop("al")["mean"] < 0.8 * old["pitch"]["mean"]
    assert new["pitch"] == old["pitch"]
    voice.assert_equals_a_clean_build()

    keep_description(voice)
    del voice.recipe["sources"][1]
    voice.build()
    assert numbers(voice) == {"audio/a": after["audio/a"]}
    for change, cause in (
        ({"fbank.num_mel_bins": 40}, "num_mel_bins was 80, and is now 40"),
        ({"fbank.sample_rate": 8000}, "sample_rate was 16000, and is now 8000"),
        ({"resample.sample_rate": 8000}, "sample_rate was 16000, and is now 8000"),
    ):
        with pytest.raises(RecipeError, match=f"fbank statistics .* no longer fit: .*{cause}"):
            voice.build(overrides=change)
    voice.build(overrides={"fbank.snip_edges": True, "resample.sample_rate": 24000})


def test_a_dataset_that_extends_itself_grows_and_is_then_up_to_date(voice):
    voice.build()
    before = numbers(voice)
    voice.recipe["extends"] = "build/corpus"
    add_second_voice(voice)
    voice.build()
    assert voice.plan()["up_to_date"]
    voice.add("b", noise(1), text="1", speaker="aaron")
    assert voice.build()["warnings"] == []
    assert voice.open().info["statistics"]["speakers"]["symbols"] == ["mia", "al", "aaron"]
    assert all(numbers(voice)[name] == own for name, own in before.items())


def test_statistics_outlast_a_build_without_their_step_and_unlike_features_are_refused(voice):
    voice.recipe["steps"][2:] = [{"text": {"vocabulary": ["t"]}}, "fbank"]
    voice.build()
    old = keep_description(voice)
    voice.build(overrides={"steps": ["resample", "text"]})
    handed_on = keep_description(voice)
    assert handed_on["fbank"] == old["fbank"]
    assert "unknown_symbols" in old.keys() - handed_on.keys()
    assert "fbank" not in str(voice.build()["warnings"])
    with pytest.raises(RecipeError, match="use_log_fbank was True, and is now False"):
        voice.build(overrides={"fbank.use_log_fbank": False})
    for at in range(2):
        voice.add(f"m{at}", noise(at) / 3000, text="t")
    del voice.rows[:2]
    voice.recipe["steps"].remove("trim")
    with pytest.raises(BuildError, match="deviations from the old ones"):
        voice.build()
    voice.build(accept_changes=True)
    assert voice.open().info["statistics"]["fbank"]["mean"] != old["fbank"]["mean"]


def test_a_trained_tokenizer_is_frozen_and_without_extends_is_not(voice):
    voice.recipe["steps"][2] = {"text": {"tokenizer": "sentencepiece", "vocab_size": 12}}
    voice.build()
    before, model = numbers(voice), checksums(voice.output, "statistics/*")
    keep_description(voice)
    add_second_voice(voice)
    plan = voice.plan()
    assert (plan["steps"]["text"]["at_most"], plan["warnings"]) == (1, [])
    summary = voice.build()
    assert computed(summary)["text"] == 1
    assert any("does not know: 'a' (2), 'b' (1), 'd' (1)" in each for each in summary["warnings"])
    assert all(numbers(voice)[name] == own for name, own in before.items())
    assert "have no effect" in str(voice.build(overrides={"text.vocab_size": 14})["warnings"])
    assert checksums(voice.output, "statistics/*") == model
    retrained = {"extends": None, "text.vocab_size": 13}
    foreseen = voice.plan("--set=extends=null", "--set=text.vocab_size=13")["warnings"]
    assert foreseen[0].startswith("a build may renumber vocabulary")
    assert "vocabulary (" in str(voice.build(overrides=retrained)["warnings"])
    shutil.copy(voice.output / "statistics/tokenizer.model", voice.folder / "other.model")
    voice.recipe["steps"][2] = {"text": {"tokenizer": "sentencepiece", "model": "other.model"}}
    with pytest.raises(RecipeError, match="numbers the tokens otherwise"):
        voice.build()
    voice.recipe["steps"][2] = "text"
    with pytest.raises(RecipeError, match="is sentencepiece, and this recipe's is chars"):
        voice.build()


def test_a_dataset_of_the_first_format_can_be_extended(voice):
    old = ROOT / "tests/dataset/fixtures/format-1"
    symbols = open_dataset(old).info["statistics"]["vocabulary"]["symbols"]
    voice.build(overrides={"extends": old})
    assert voice.open().info["statistics"]["vocabulary"]["symbols"][: len(symbols)] == symbols


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "old.json does not exist"),
        ("{", "old.json is damaged"),
        ('{"format_version": 3}', "format version 3"),
        ('{"format_version": 1}', "has no `statistics`"),
        ('{"format_version": 1, "statistics": {"speakers": [1]}}', "speakers of .* is damaged"),
        ('{"format_version": 1, "statistics": {"labels": {"symbols": ["a", "a"]}}}', "distinct"),
    ],
)
def test_what_cannot_be_extended_is_refused_with_the_recipes_line(voice, content, message):
    if content:
        (voice.folder / "old.json").write_text(content)
    voice.recipe = {"name": "corpus", "extends": "old.json"} | voice.recipe
    with pytest.raises(RecipeError, match=f"recipe.yaml:2: extends: .*{message}"):
        voice.build()


def test_a_plugins_numbering_is_applied_and_kept_and_its_names_come_before_new_built_ins(voice):
    voice.plugin(
        """
        class Moods(Numbering):
            name = "moods"
            reads = ("label",)
            gives = "mood_id"

        class Count(Statistic):
            name = "speakers"
            def summarize(self):
                return 1
            def merge(self, left, right):
                return left + right
        """,
        statistics="Moods, Count",
    )
    voice.build()
    keep_description(voice)
    add_second_voice(voice)
    voice.build()
    assert [each["mood_id"] for _, each in sorted(voice.samples().items())] == [1, 0, 0]
    assert voice.open().info["statistics"]["speakers"] == 2


def test_a_change_in_the_extended_file_alone_is_built(voice):
    voice.build()
    keep_description(voice)
    voice.build()
    old = voice.folder / "old.json"
    old.write_text(old.read_text().replace('"mia"', '"max"'))
    voice.build()
    assert voice.open()[0]["speaker_id"] == 1


def test_a_retrained_tokenizer_that_gives_the_same_ids_gives_its_own_symbols(voice):
    voice.recipe["steps"][2] = {"text": {"tokenizer": "sentencepiece", "vocab_size": 4}}
    for letter in "ab":
        for row in voice.rows:
            row["text"] = letter
        voice.build(renumber=True)
        assert letter in voice.open().info["statistics"]["vocabulary"]["symbols"]


def test_a_plain_statistic_that_is_a_vocabulary_grows_too(voice):
    voice.plugin(
        """
        class Letters(Statistic):
            name = "letters"
            reads = ("points",)
            def summarize(self, points):
                return sorted(set(map(chr, points)))
            def merge(self, left, right):
                return sorted({*left, *right})
            def finish(self, summary):
                return {"symbols": summary}

        class Points(Step):
            name = "points"
            reads = ("text",)
            writes = (Array("points", vocabulary="letters"),)
            def process(self, text):
                return {"points": np.array([ord(each) for each in text[:3]])}
        """,
        statistics="Letters",
        steps="Points",
    )
    voice.recipe["steps"].append("points")
    voice.build()
    assert keep_description(voice)["letters"]["symbols"] == list("ehnot")
    add_second_voice(voice)
    voice.build()
    assert voice.samples()["audio/a"]["points"].tolist() == [6, 5, 7]


def test_a_numbering_whose_plugin_is_gone_is_handed_on_and_not_applied(voice):
    moods = "class Moods(Numbering):\n    name, reads, gives = 'moods', ('label',), 'mood_id'"
    voice.plugin(moods, statistics="Moods")
    voice.build()
    keep_description(voice)
    add_second_voice(voice)
    voice.build(overrides={"plugins": []})
    assert "mood_id" not in voice.samples()["audio/a"]
    keep_description(voice)
    voice.build()
    assert voice.samples()["audio/a"]["mood_id"] == 1


def test_a_trained_tokenizer_is_found_when_its_step_gets_another_label(voice):
    voice.recipe["steps"][2] = {"text": {"tokenizer": "sentencepiece", "vocab_size": 12}}
    voice.build()
    before = numbers(voice)
    keep_description(voice)
    add_second_voice(voice)
    voice.recipe["steps"].insert(2, {"text": {"tokenizer": "none"}})
    voice.build()
    assert all(numbers(voice)[name] == own for name, own in before.items())


def test_a_given_vocabulary_whose_order_cannot_be_kept_is_a_warning(voice):
    voice.build()
    keep_description(voice)
    assert voice.build(overrides={"text.vocabulary": list(" ehnotuz")})["warnings"] == []
    (warning,) = voice.build(overrides={"text.vocabulary": list(" hentouz")})["warnings"]
    assert "4 of the given vocabulary's differ: 'h' is 3, not 2" in warning
