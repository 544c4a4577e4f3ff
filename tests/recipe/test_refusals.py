"""A wrong recipe is refused before any work, with its file, its line and a suggestion."""

import pytest

import speechbuild
from speechbuild import RecipeError
from speechbuild.job.request import load_request
from speechbuild.sources.scan import scan_recipe

HEAD = "name: x\nsources:\n  - manifest: {path: manifest.jsonl}\nsteps:\n  - resample\n"
ALIASES = "".join(f"k{n}: &k{n} [{', '.join([f'*k{n - 1}'] * 9)}]\n" for n in range(1, 12))


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("", 1, "a recipe is a mapping"),
        ("name: x\nsteps: [resample]\n", 1, "needs 'sources'"),
        (HEAD + "shard: {count: 2}\n", 6, "unknown key 'shard'. Did you mean 'shards'?"),
        (HEAD + "name: y\n", 6, "'name' is given twice"),
        (HEAD + "  - trim: {top_db: 60\n", 7, "not valid YAML"),
        (HEAD + "\t- trim\n", 6, "not valid YAML"),
        (HEAD + "  - !!python/object/apply:os.getcwd []\n", 6, "not valid YAML"),
        (HEAD + "  - trimm\n", 6, "unknown step 'trimm'. Did you mean 'trim'?"),
        (HEAD + "  - trim:\n      margin: 0\n      topdb: 4\n", 8, "Did you mean 'top_db'?"),
        (HEAD + "  - trim:\n      top_db: loud\n", 7, "top_db should be a valid number"),
        (HEAD + "  - trim: {top_db: true}\n", 6, "top_db should be a number"),
        (HEAD + "  - trim: {top_db: -3}\n", 6, "greater than 0; got -3"),
        (HEAD + "  - trim: {ref: max}\n", 6, "should be 'peak', or should be a valid number"),
        (HEAD + "  - trim:\n    top_db: 3\n", 7, "indent it further"),
        (HEAD + "  - trim: 40\n", 6, "`trim: {setting: value}`"),
        (HEAD + "  - trim: {only: {split: trian}}\n", 6, "Did you mean 'train'?"),
        (HEAD + "  - trim: {only: {txet: a}}\n", 6, "Did you mean 'text'?"),
        (HEAD + "  - trim: {only: {splits: train}}\n", 6, "Did you mean 'split'?"),
        (HEAD + "  - trim: {only: {audio: a}}\n", 6, "'audio', which is no column"),
        (HEAD + "  - trim: {only: {text: {min: 1}}}\n", 6, "a value or a list of values"),
        (HEAD + "  - trim: {only: train}\n", 6, "only should be a mapping"),
        (HEAD + "  - filter: {min_duration: 5, max_duration: 1}\n", 6, "nothing would be kept"),
        (HEAD + "  - features\n  - trim\n", 7, "rewrites the audio after 'energy'"),
        (HEAD + "  - features: {kinds: [mel]}\n", 6, "'log_mel'"),
        (HEAD + "  - features: {n_fft: 1023}\n", 6, "multiple of 2"),
        (HEAD + "  - features: {n_fft: 256}\n", 6, "raise the window to 339 samples"),
        (HEAD + "  - features: {hop_length: 4000}\n", 6, "Lower hop_length"),
        (HEAD + "  - features: {pitch_fmax: 12000}\n", 6, "above half of 22050 Hz"),
        (HEAD + "  - features: {fmax: 12000}\n", 6, "at most 11025 Hz"),
        (HEAD + "  - fbank: {high_freq: 9000}\n", 6, "at most 8000 Hz"),
        (HEAD + "  - snac: {model: ./nowhere}\n", 6, "nowhere has no config.json"),
        (HEAD + "  - snac: {model: hubertsiuzdak/snac_32khz, layout: orpheus}\n", 6, "3 levels"),
        (HEAD + "  - text\nvalidate: [rnnt]\n", 7, "reads 'fbank', which no source or earlier"),
        (HEAD + "splits:\n  test: 0.7\n  valid: 0.7\n", 6, "add up to 1 at most"),
        (HEAD + "splits:\n  test: 0.1\n  ../up: 0.1\n", 8, "letters, digits"),
        (HEAD + "splits:\n  test: 0.1\n  valid: lots\n", 8, "valid should be a valid number"),
        (HEAD + "shards:\n  max_size: large\n", 7, "max_size"),
        (HEAD + "shards: {buckets: [4, 2]}\n", 6, "ascending"),
        (HEAD + "shards: {writer: zip}\n", 6, "unknown writer 'zip'"),
        (HEAD + "plugins: [./absent.py]\n", 6, "absent.py does not exist"),
        (HEAD + "output: ${SPEECHBUILD_UNSET}/x\n", 6, "SPEECHBUILD_UNSET is not set"),
        (HEAD + "loop: &a [*a]\n", 6, "nested too deeply"),
        (HEAD + "k0: &k0 x\n" + ALIASES, 12, "expands to more than 100,000 values"),
        (HEAD + f"a: &a {'x' * 99_999}\nb: [{'*a, ' * 200}]\n", 7, "10,000,000 characters"),
        (HEAD + "deep: " + "[" * 51 + "]" * 51 + "\n", 6, "50 levels is the most"),
        (HEAD + "output: !!set {a}\n", 6, "not valid YAML for a recipe: the tag"),
        (HEAD.replace("  - resample", "  - trim\n  - resample"), 5, "Move it below `resample`"),
        (HEAD.replace("resample", "text"), 5, "Begin with `resample`"),
        (HEAD.replace("manifest.jsonl", "gone.jsonl"), 3, "gone.jsonl: No such file"),
        (HEAD.replace("manifest.jsonl", "empty.jsonl"), 3, "the source has no rows"),
        (HEAD.replace("path", "pth"), 3, "no setting 'pth'. Did you mean 'path'?"),
    ],
    ids=lambda value: value[-40:] if isinstance(value, str) else None,
)
def test_a_wrong_recipe_is_refused(project, text, line, message):
    project.save().write_text(text)
    (project.folder / "empty.jsonl").write_text("\n")
    with pytest.raises(RecipeError) as caught:
        speechbuild.build(project.path)
    assert str(caught.value).startswith(f"{project.path}:{line}: ")
    assert message in str(caught.value)
    assert not (project.folder / "build/x").exists()


def test_a_step_may_not_read_a_column_that_no_row_has(project):
    for row in project.rows:
        row["txt"] = row.pop("text")
    with pytest.raises(RecipeError, match=r"text: it reads 'text'.* Did you mean 'txt'\?"):
        project.build()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("reads = 'audio'", "`reads` should be a tuple"),
        ("writes = ('duration',)", "speechbuild's own"),
        ("writes = ('F0.hz',)", "field names take a-z"),
        ("libraries = ('numpy')", r"should be a tuple, as in \('numpy',\)"),
        ("statistics = (Statistic,)", "should hold instances of Statistic"),
        ("writes = property(lambda self: {}['a'])", "KeyError"),
        ("prepare = process = lambda self, rate=0: None", "should return the step"),
        (
            "key: __import__('pydantic').SecretStr = 'a'; process = lambda self: 0",
            "key does not survive",
        ),
        ("pass", "neither `process` nor `process_batch`"),
        ("reads = ('audio',); process = lambda self, clip: 0", r"take the arguments \(audio\)"),
        ("writes = ('recording',); process = lambda self: 0", "Move it to the top"),
        ("libraries = ('not-installed',); process = lambda self: 0", "it needs not-installed"),
    ],
)
def test_a_step_that_is_declared_wrongly_is_refused(project, body, message):
    project.plugin(f"class Mine(Step):\n    name = 'mine'\n    {body}\n", steps="Mine")
    project.recipe["steps"].append("mine")
    with pytest.raises(RecipeError, match=rf"recipe.yaml:10: mine: .*{message}"):
        project.build()


@pytest.mark.parametrize(
    ("steps", "columns", "warning"),
    [
        (["resample", "shout", "text"], {}, None),
        (["resample", "text", "shout"], {}, "rewrites the text after 'text_tokens'"),
        (["resample", "shout", "text"], {"normalized_text": "a"}, "but not `normalized_text`"),
        (["resample"], {"gain": 7}, "resample: it replaces the source's column 'gain'"),
    ],
)
def test_a_likely_mistake_is_a_warning(project, steps, columns, warning):
    project.plugin(
        """
        class Shout(Step):
            name = "shout"
            reads = writes = ("text",)
            def process(self, text):
                return {"text": text.upper()}
        """,
        steps="Shout",
    )
    project.rows[0] |= columns
    project.recipe["steps"] = steps
    warnings = scan_recipe(load_request(project.save()), lambda: 0).warnings
    assert [warning in each for each in warnings] == [True] * bool(warning)


def test_a_file_too_large_for_a_recipe_is_refused_unparsed(tmp_path):
    (tmp_path / "r.yaml").write_text("[" * 1_000_001)
    with pytest.raises(RecipeError, match=r"r\.yaml: a recipe may have 1,000,000 bytes at most"):
        speechbuild.build(tmp_path / "r.yaml")


def test_a_field_that_never_ships_is_not_outdated_by_a_new_text(project, inline):
    project.plugin(
        """
        class Count(Step):
            name = "count"
            reads = ("text",)
            writes = (Array("_letters"),)
            def process(self, text):
                return {"_letters": np.ones(len(text))}
        """,
        steps="Count",
    )
    project.recipe["steps"] = ["count", "resample", {"text": {"case": "lower"}}]
    assert project.build()["warnings"] == []


def test_features_of_a_cut_are_not_outdated_by_a_new_text(project, inline):
    project.recipe["steps"] = ["split", "resample", "fbank", {"text": {"case": "lower"}}]
    assert project.build()["warnings"] == []
