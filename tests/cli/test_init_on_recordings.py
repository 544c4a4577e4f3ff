import json

import numpy as np
import pytest
import soundfile
import yaml

import speechbuild
from speechbuild.recipe.loader import load_recipe
from tests.support import command, noise

ENGLISH = "It was the end of the day, and they had not seen the ship that was to take them. " * 9
GERMAN = "Es war am Ende des Tages, und das Schiff hatte niemand gesehen, also ging man. " * 9
RUSSIAN = "Был конец дня, и никто ещё не видел корабля. " * 16
CUE = "1\n00:00:01,000 --> 00:00:09,000\n{}\n"
TURN = "SPEAKER a 1 1 8 <NA> <NA> ann <NA> <NA>"


class Recipe:
    def __init__(self, file, result):
        self.file, self.said, self.exit_code = file, result.stderr, result.exit_code
        if result.exit_code == 0:
            load_recipe(file)
            self.keys = yaml.safe_load(file.read_text())
            steps = [each if isinstance(each, dict) else {each: {}} for each in self.keys["steps"]]
            self.steps = [next(iter(step.items())) for step in steps]
            self.names = [name for name, _ in self.steps]
            self.cutters = dict(self.steps[: self.names.index("resample")])


@pytest.fixture
def init(tmp_path):
    """Runs `init` on files, each given by its text or by its seconds of silence."""

    def init(files, *options):
        for name, content in files.items():
            file = tmp_path / "corpus" / name
            file.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, str):
                file.write_text(content)
            elif isinstance(content, np.ndarray):
                soundfile.write(file, content, 8000)
            else:
                soundfile.write(file, np.zeros(content * 1000, np.int16), 1000)
        file = tmp_path / "recipe.yaml"
        file.unlink(missing_ok=True)
        return Recipe(file, command("init", tmp_path / "corpus", "--output", file, *options))

    return init


def manifest(text, **columns):
    return json.dumps({"audio_filepath": "a.wav", "text": text} | columns)


@pytest.mark.parametrize(
    "files",
    [
        {"a.txt": ENGLISH},
        {"manifest.jsonl": manifest(ENGLISH)},
        {"book.txt": ENGLISH, "b.wav": 70, "README.txt": "Read by me."},
        {"a.srt": CUE.format(ENGLISH)},
    ],
    ids=["own", "manifest", "book", "subtitles"],
)
def test_a_recording_with_a_text_is_segmented(init, files):
    recipe = init({"a.wav": 70} | files)
    assert recipe.cutters == {"segment": {}}
    assert "text" in recipe.names
    assert "transcribe" not in recipe.names
    assert "not read" not in recipe.said
    assert (recipe.keys["splits"].get("by") == "piece") == ("a.srt" not in files)


def test_a_few_long_files_among_many_count_and_an_outlier_does_not(init):
    clips = {f"{number:03}.wav": 25 for number in range(100)}
    texts = {f"{number:03}.txt": ENGLISH for number in range(100)}
    recipe = init(clips | texts | {"007.wav": 47})
    assert recipe.cutters == {}
    assert "1 of the sampled rows are over 30 s" in recipe.said
    assert init({"007.wav": 240}).cutters == {"segment": {}}


@pytest.mark.parametrize(
    ("files", "purpose", "by_speaker", "after"),
    [
        ({}, "tts", True, {"mos", "find_speakers", "transcribe", "text"}),
        ({}, "codec-lm", True, {"mos", "find_speakers", "transcribe", "text"}),
        ({}, "asr", False, {"transcribe", "text"}),
        ({}, "vocoder", False, set()),
        ({"a.rttm": TURN}, "tts", False, {"mos", "transcribe", "text"}),
        ({"links.txt": "youtube dQw4"}, "asr", False, {"transcribe", "text"}),
        ({"a.txt": "Our guest is Ann."}, "asr", False, {"transcribe", "text"}),
    ],
)
def test_a_recording_without_a_transcript_is_split(init, files, purpose, by_speaker, after):
    recipe = init({"a.wav": 200} | files, "--for", purpose)
    assert list(recipe.cutters) == ["split"]
    assert recipe.cutters["split"].get("by_speaker", False) == by_speaker
    assert {"mos", "find_speakers", "transcribe", "text"}.intersection(recipe.names) == after
    ((source,),) = (each.values() for each in recipe.keys["sources"])
    assert source.get("set") == ({"text": None} if "a.txt" in files else None)


def test_a_vocoders_recipe_cuts_a_recording_that_has_a_text(init, inline):
    sound = np.tile(np.r_[noise(0, 15, 8000), np.zeros(8000)], 3)
    recipe = init({"a.wav": sound, "a.txt": ENGLISH}, "--for", "vocoder")
    keys = recipe.keys | {"steps": recipe.keys["steps"][:-1], "report": False}
    recipe.file.write_text(yaml.safe_dump(keys))
    assert speechbuild.build(recipe.file, workers=1, progress=False)["kept"] == 3


@pytest.mark.parametrize("files", [{"a.txt": RUSSIAN}, {"book.txt": GERMAN}])
def test_another_language_must_be_named(init, files):
    recipe = init({"a.wav": 70} | files)
    assert (recipe.exit_code, recipe.file.exists()) == (2, False)
    assert "--language" in recipe.said
    assert init({}, "--language", "no such").exit_code == 2
    assert init({}, "--language", "German").cutters["segment"] == {"language": "de"}


def test_rows_that_state_another_language_are_cut_by_whisper(init):
    recipe = init({"a.wav": 70, "m.jsonl": manifest(ENGLISH, lang="Dutch")})
    assert recipe.cutters["segment"] == {"model": "openai/whisper-small"}


def test_subtitles_in_another_language_keep_their_times(init):
    recipe = init({"a.wav": 70, "a.srt": CUE.format(GERMAN)})
    assert recipe.cutters == {}
    assert "# - segment: {language: CODE}" in recipe.file.read_text()


def test_missing_extras_are_named(init, monkeypatch):
    monkeypatch.setattr("speechbuild.extras.find_spec", lambda name: None)
    assert "pip install '.[models,mos,speakers,vad]'" in init({"a.wav": 70}).said
    recipe = init({"a.srt": CUE.format(ENGLISH)})
    assert (recipe.cutters, "pip install" in recipe.said) == ({}, False)


def test_clean_adds_no_step_twice(init):
    names = init({"a.wav": 70}, "--clean").names
    assert [names.count(each) for each in ("quality", "mos", "find_speakers", "dedupe")] == [1] * 4
    assert "check_text" not in names


@pytest.mark.parametrize("purpose", ["tts", "asr"])
@pytest.mark.parametrize("folders", [[""], ["train/", "test/"]])
def test_every_split_has_a_bound_on_its_clips(init, purpose, folders):
    files = {f"{at}a.{end}": each for at in folders for end, each in (("wav", 25), ("txt", "Hi."))}
    filters = [own for name, own in init(files, "--for", purpose).steps if name == "filter"]
    assert min(own.get("max_duration", 999) for own in filters) == 30
    assert min(own.get("max_duration", 999) for own in filters if "only" not in own) <= 60
