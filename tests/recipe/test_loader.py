import pytest

from speechbuild import RecipeError
from speechbuild.recipe.loader import load_recipe
from tests.support import ROOT

RECIPE = """
name: x
output: ~/out
sources:
  - manifest: {path: "${CORPUS}/a.jsonl", set: {lang: no, speaker: 007, day: 2024-01-01}}
  - manifest: {path: b.jsonl}
  - manifest: {path: c.jsonl, name: third}
steps:
  - resample
  - filter: &limits {max_duration: 2e1}
  - filter: {<<: *limits, min_duration: 1}
shards: {max_size: 1GiB}
"""


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("CORPUS", "data")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    (tmp_path / "recipe.yaml").write_text(RECIPE)
    return tmp_path / "recipe.yaml"


def test_paths_are_relative_to_the_recipe_and_expand(path):
    recipe = load_recipe(path)
    assert recipe.sources[0].plugin.path == path.parent / "data/a.jsonl"
    assert (recipe.output, recipe.cache) == (path.parent / "home/out", path.parent / "build/cache")


def test_values_are_read_as_typed(path):
    recipe = load_recipe(path)
    assert recipe.sources[0].columns == {"lang": "no", "speaker": "007", "day": "2024-01-01"}
    assert (recipe.steps[2].plugin.min_duration, recipe.steps[2].plugin.max_duration) == (1, 20)
    assert recipe.shards.max_size == 2**30


def test_repeats_are_numbered(path):
    recipe = load_recipe(path)
    assert [each.label for each in recipe.sources] == ["manifest", "manifest-2", "third"]
    assert [each.label for each in recipe.steps] == ["resample", "filter", "filter-2"]


def test_overrides_reach_steps_sources_and_top_level_keys(path):
    overrides = {
        "resample.sample_rate": "8000",
        "filter-2.max_duration": "5",
        "filter.only.split": "test",
        "third.split": "extra",
        "splits.test": "0.1",
        "max_faulty": "0",
    }
    recipe = load_recipe(path, overrides=overrides)
    assert recipe.steps[0].plugin.sample_rate == 8000
    assert [step.plugin.max_duration for step in recipe.steps[1:]] == [20, 5]
    assert recipe.steps[1].only.split == ("test",)
    assert (recipe.split_names, recipe.max_faulty) == (["extra", "test", "train"], 0)


@pytest.mark.parametrize(
    ("target", "value", "message"),
    [
        ("resampel.sample_rate", "1", "Did you mean 'resample'"),
        ("resample.samplerate", "1", "Did you mean 'sample_rate'"),
        ("resample.sample_rate", "fast", "valid integer"),
        ("resample", "1", "name a setting"),
        ("name.first", "1", "has no settings"),
    ],
)
def test_a_wrong_override_is_blamed_and_not_the_file(path, target, value, message):
    with pytest.raises(RecipeError, match=f"^--set {target}={value}: .*{message}"):
        load_recipe(path, overrides={target: value})


def test_the_demo_alone_may_go_on_untrained(monkeypatch):
    for name in ("LJSPEECH", "MANIFEST", "RECORDINGS"):
        monkeypatch.setenv(name, "anywhere")
    choices = {
        path.stem: step.plugin.if_unavailable
        for path in ROOT.glob("recipes/*.yaml")
        for step in load_recipe(path).steps
        if step.label == "snac"
    }
    assert choices.pop("demo") == "untrained"
    assert set(choices.values()) == {"fail"}


@pytest.mark.parametrize("text", ["|", ">", "#1", "&c"])
def test_an_override_that_yaml_would_read_as_nothing_stays_text(path, text):
    recipe = load_recipe(path, overrides={"manifest.set.mark": text})
    assert recipe.sources[0].columns["mark"] == text
