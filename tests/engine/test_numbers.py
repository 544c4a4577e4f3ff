"""A rebuild keeps the numbers that a checkpoint was trained with."""

import re
import shutil

import pytest

from speechbuild import BuildError, RecipeError
from tests.support import Project, checksums, command, computed, content_of, noise, snapshot

pytestmark = pytest.mark.usefixtures("inline")


@pytest.fixture
def voice(tmp_path):
    project = Project(tmp_path / "project", clips=0)
    for at, text in enumerate(["the tune", "not the tune"]):
        project.add(f"m{at}", noise(at, 0.1), text=text, speaker="mia", label="sad")
    return project


def add_voice(project, speaker="al", text="a bad tune"):
    project.add(
        speaker, noise(sum(speaker.encode()), 0.1), text=text, speaker=speaker, label=speaker
    )


def numbers(project):
    return {
        name: (sample["text_tokens"].tolist(), sample["speaker_id"], sample["label_id"])
        for name, sample in project.samples().items()
    }


def symbols(project, name):
    return project.open().info["statistics"][name]["symbols"]


def test_new_symbols_are_appended_also_after_one_has_left(voice):
    voice.build()
    before = numbers(voice)
    add_voice(voice)
    assert voice.plan()["warnings"] == voice.build()["warnings"] == []
    assert numbers(voice) == before | {"audio/al": ([8, 1, 9, 8, 10, 1, 6, 7, 4, 2], 1, 1)}
    voice.assert_equals_a_clean_build()
    assert voice.plan()["up_to_date"]
    del voice.rows[2]
    voice.build()
    add_voice(voice, "aaron")
    shutil.rmtree(voice.cache)
    voice.build()
    assert symbols(voice, "speakers") == ["mia", "al", "aaron"]
    assert numbers(voice).items() >= before.items()


def test_numbers_outlast_a_build_without_their_field_and_damage_to_the_description(voice):
    voice.build()
    add_voice(voice)
    voice.build()
    before = numbers(voice)
    voice.build(overrides={"steps": ["resample"]})
    file = voice.output / "dataset.json"
    file.write_text(file.read_text().replace('"mia"', '"mib"'))
    voice.build()
    assert numbers(voice) == before


def test_renumber_gives_the_numbers_of_a_first_build_and_the_old_ones_can_be_had_back(voice):
    voice.build()
    add_voice(voice)
    voice.build()
    before = numbers(voice)
    assert voice.plan("--renumber")["reasons"] == ["--renumber was given"]
    assert command("build", voice.path, "--renumber").exit_code == 0
    voice.build(output=voice.folder / "first")
    assert checksums(voice.output, "*.*") == checksums(voice.folder / "first", "*.*")
    assert symbols(voice, "speakers") == ["al", "mia"]
    assert voice.plan("--renumber")["up_to_date"]
    (voice.recipe["extends"],) = map(str, voice.output.glob(".speechbuild/renumbered/*"))
    voice.build()
    assert numbers(voice) == before
    with pytest.raises(RecipeError, match="keeps the numbers that --renumber would forget"):
        voice.build(renumber=True, overrides={"extends": voice.output})


def test_an_edit_of_the_tokenizer_starts_afresh_with_a_warning(voice):
    voice.build()
    add_voice(voice)
    voice.build()
    voice.recipe["steps"][2] = {"text": {"vocabulary": list("tune hobad")}}
    untouched = snapshot(voice.folder / "build")
    (foreseen,) = voice.plan()["warnings"]
    assert snapshot(voice.folder / "build") == untouched
    (warning,) = voice.build()["warnings"]
    for message in (foreseen, warning):
        assert re.search(r"renumber(ed)? vocabulary \(.*1 was ' ' and is now 't'\)", message)
    voice.recipe["steps"][2] = "text"
    assert "may renumber vocabulary" in voice.plan()["warnings"][0]
    voice.build()
    assert symbols(voice, "vocabulary") == ["<pad>", *" abdehnotu"]
    assert symbols(voice, "speakers") == ["mia", "al"]


@pytest.mark.skipif(not shutil.which("espeak-ng"), reason="eSpeak NG is not installed")
def test_phonemes_keep_their_numbers_until_their_settings_change(voice):
    voice.recipe["steps"][2] = {"text": {"tokenizer": "phonemes"}}
    voice.build()
    before = numbers(voice)
    add_voice(voice)
    voice.build()
    assert numbers(voice).items() >= before.items()
    voice.build(overrides={"text.stress": False})
    assert "\u02c8" not in symbols(voice, "vocabulary")


def test_data_alone_does_not_retrain_sentencepiece(voice):
    voice.recipe["steps"][2] = {"text": {"tokenizer": "sentencepiece", "vocab_size": 14}}
    voice.build()
    before, content = numbers(voice), content_of(voice.output)
    add_voice(voice)
    assert "would train vocabulary again" in voice.plan()["warnings"][0]
    with pytest.raises(BuildError, match=f"(?s)vocabulary .*`extends: {voice.output}`.*--renumber"):
        voice.build()
    assert content_of(voice.output) == content
    voice.build(overrides={"extends": voice.output})
    assert numbers(voice).items() >= before.items()
    summary = voice.build(renumber=True)
    assert computed(summary)["text"] == 0
    assert not numbers(voice).items() >= before.items()
    add_voice(voice, "zoe", "zoo")
    assert "renumbered vocabulary" in str(
        voice.build(overrides={"text.vocab_size": 15})["warnings"]
    )


def test_numbers_that_are_newer_than_the_extended_dataset_are_kept_too(voice):
    first = voice.folder / "first"
    voice.build(output=first)
    voice.recipe["extends"] = "first"
    for speaker in ("zoe", "al"):
        add_voice(voice, speaker, "tune")
        voice.build()
    assert symbols(voice, "speakers") == ["mia", "zoe", "al"]
    voice.build(output=first, overrides={"extends": None})
    with pytest.raises(BuildError, match=r"speakers \(2 of 3; 1 was 'zoe' and is now 'al'\)"):
        voice.build()
    voice.build(renumber=True)
    assert symbols(voice, "speakers") == ["mia", "al", "zoe"]


def test_a_numbering_that_a_step_puts_into_the_shards_is_not_moved_by_data(voice):
    voice.plugin(
        """
        class Voices(Numbering):
            name = "voices"
            reads = ("speaker",)

        class Bake(Step):
            name = "bake"
            reads = ("speaker",)
            writes = ("voice",)
            statistics = (Voices(),)
            def process(self, speaker, voices):
                return {"voice": voices["symbols"].index(speaker)}
        """,
        steps="Bake",
    )
    voice.recipe["steps"].append("bake")
    voice.build()
    add_voice(voice, "zoe")
    voice.build()
    add_voice(voice, "al")
    with pytest.raises(BuildError, match=r"bake\.voices .* would be renumbered"):
        voice.build()
