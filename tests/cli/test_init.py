import pytest
import soundfile

import speechbuild
from tests.support import command, noise, speech

ARRAYS = {
    "tts": {"text_tokens", "log_mel", "energy", "pitch", "voiced_mask", "p_voiced"},
    "asr": {"text_tokens", "fbank"},
    "codec-lm": {"text_tokens", "snac"},
    "vocoder": {"log_mel"},
    "classification": {"fbank"},
}


@pytest.mark.parametrize("purpose", ARRAYS)
def test_each_purposes_recipe_builds_as_written(
    project, inline, purpose, snac_folders, monkeypatch
):
    project.rows = [row | {"label": "yes"} for row in project.rows[:3]]
    project.save().unlink()
    monkeypatch.chdir(project.folder)
    assert command("init", ".", "--for", purpose).exit_code == 0
    assert project.path.read_text().count("#") > 5
    # But for the weights, which are on the hub.
    overrides = {"snac.model": snac_folders["24khz"]} if purpose == "codec-lm" else {}
    summary = speechbuild.build("recipe.yaml", workers=1, progress=False, overrides=overrides)
    fields = speechbuild.open_dataset(summary["output"]).info["fields"]
    assert (summary["kept"], set(fields)) == (3, {"audio", *ARRAYS[purpose]})


def test_clean_builds_without_the_extras_and_drops_only_the_plainly_bad(
    project, inline, monkeypatch
):
    project.rows.clear()
    clips = [speech(number, 16000).samples for number in range(3)]
    for number, samples in enumerate(clips):
        project.add(f"good{number}", samples, speaker="a")
    project.add("hiss", noise(0, 2), speaker="a")
    project.add("quieter", clips[1][800:] / 2, speaker="a")
    project.save().unlink()
    monkeypatch.chdir(project.folder)
    monkeypatch.setattr("speechbuild.extras.find_spec", lambda name: None)

    shown = command("init", ".", "--clean", "--for", "classification").stderr
    for extra in ("mos", "models", "speakers"):
        assert f"pip install '.[{extra}]'" in shown
    summary = speechbuild.build("recipe.yaml", workers=1, progress=False)
    assert (summary["kept"], summary["drops"]) == (3, {"excluded": 1, "near_duplicate": 1})


@pytest.mark.parametrize("name", ["a: b, #c", "~me", "007", 'q"\\\n  plugins: x', "é*{1..2}"])
def test_any_folders_name_stays_text(tmp_path, inline, name):
    (tmp_path / name).mkdir()
    soundfile.write(tmp_path / name / "a.wav", noise(0), 16000)
    assert command("init", tmp_path / name, "--output", tmp_path / "r.yaml").exit_code == 0
    assert speechbuild.build(tmp_path / "r.yaml", workers=1, progress=False)["kept"] == 1


def test_every_real_format_builds(corpora, tmp_path, inline):
    assert command("init", corpora / "formats", "--output", tmp_path / "r.yaml").exit_code == 0
    summary = speechbuild.build(tmp_path / "r.yaml", workers=1, progress=False)
    assert (summary["kept"], summary["dropped"]) == (len(list((corpora / "formats").iterdir())), 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere", "--output", "new.yaml"], "nowhere does not exist"),
        (["recipe.yaml", "--output", "new.yaml"], "is in no layout that a source knows"),
        (["audio", "--output", "new.yaml", "--for", "asr"], "needs a text for each clip"),
        (["audio"], "recipe.yaml exists"),
    ],
)
def test_a_wrong_call_writes_nothing(project, monkeypatch, arguments, message):
    before = project.save().read_text()
    monkeypatch.chdir(project.folder)
    result = command("init", *arguments)
    assert (result.exit_code, project.path.read_text()) == (2, before)
    assert message in result.stderr
    assert not (project.folder / "new.yaml").exists()
