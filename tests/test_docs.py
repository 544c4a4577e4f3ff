"""The manual's links lead somewhere, and its examples work as written."""

import re
import shutil
from urllib.parse import urlsplit

import pytest
import yaml
from markdown_it import MarkdownIt

import speechbuild
from speechbuild import Exporter
from speechbuild.catalogue.reference import reference_page
from speechbuild.cli.reference import commands_page
from speechbuild.recipe.loader import load_recipe
from speechbuild.registry import Registry
from tests.support import ROOT, answer, command, noise, run

GUIDES = ROOT / "docs/guides"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
RECIPE_GUIDES = [
    "clean-a-corpus",
    "from-podcasts",
    "from-an-audiobook",
    "tts-voice",
    "asr-corpus",
    "codec-language-model",
    "trainers",
    "fine-tune-whisper",
    "a-month-later",
    "cluster",
]


def tokens_of(page):
    return MarkdownIt().enable("table").parse((ROOT / page).read_text())


def examples(page, language):
    return [each.content for each in tokens_of(page) if each.info == language]


def links_of(page):
    inline = [child for each in tokens_of(page) for child in each.children or ()]
    return [each.attrs[key] for each in inline for key in ("href", "src") if key in each.attrs]


def anchors_of(page):
    """The anchors that GitHub gives the page's headings."""
    tokens = tokens_of(page)
    titles = [tokens[at + 1] for at, each in enumerate(tokens) if each.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", each.content.lower()).replace(" ", "-") for each in titles}


def recipe_of(guide):
    """The guide's recipe, with the steps and plugins that its later examples add."""
    recipe, *additions = map(yaml.safe_load, examples(guide, "yaml"))
    for addition in additions:
        for key, items in addition.items():
            recipe[key] += items
    return recipe


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_to_a_file_and_a_heading(page):
    broken = []
    for link in links_of(page):
        url = urlsplit(link)
        if url.scheme:
            continue
        target = page.parent / url.path if url.path else page
        if not target.exists() or (url.fragment and url.fragment not in anchors_of(target)):
            broken.append(link)
    assert broken == []


def test_the_readme_links_to_every_page():
    linked = {ROOT / urlsplit(link).path for link in links_of("README.md")}
    assert set(PAGES) - linked == {ROOT / "README.md"}


def test_the_pages_that_the_source_names_exist():
    files = [*ROOT.glob("speechbuild/**/*.py"), *ROOT.glob("plugins/**/*.py")]
    named = {name for file in files for name in re.findall(r"docs/[\w/-]+\.md", file.read_text())}
    assert named
    assert {ROOT / name for name in named} <= set(PAGES)


@pytest.mark.parametrize(
    ("page", "generate"), [("settings.md", reference_page), ("commands.md", commands_page)]
)
def test_the_generated_pages_are_current(page, generate):
    assert (ROOT / "docs/reference" / page).read_text() == generate(), "run `make docs`"


def test_the_readmes_recipe_builds_and_its_program_reads_it(snac_folders, tmp_path, inline):
    folder = shutil.copytree(ROOT / "recipes/demo", tmp_path / "corpus")
    rows = (folder / "manifest.jsonl").read_text().splitlines()
    (folder / "train.jsonl").write_text(rows[1])
    (folder / "recipe.yaml").write_text(examples("README.md", "yaml")[0])
    speechbuild.build(folder / "recipe.yaml", overrides={"snac.model": snac_folders["24khz"]})
    pages = ["README.md", "docs/reference/exports.md", "docs/reference/loader.md"]
    # One process, because each would import torch.
    program = "\n".join(examples(page, "python")[0] for page in pages)
    result = run("python", "-c", program, cwd=folder)
    assert result.returncode == 0, result.stderr
    sample, from_webdataset, *batches = result.stdout.splitlines()
    assert re.fullmatch(r"1 Who moved the blue jug\? \(80, \d+\)", sample)
    assert from_webdataset.startswith("Who moved the blue jug? ")
    assert [line.startswith("['audio/ljspeech-2'] torch") for line in batches] == [True, True]


def test_the_first_guide_shows_what_its_commands_give(tmp_path, monkeypatch, capsys, inline):
    guide = GUIDES / "first-dataset.md"
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "recipes/demo", "corpus")
    with open("corpus/manifest.jsonl", "a") as manifest:
        print(re.search(r"echo '(.*)'", examples(guide, "sh")[0])[1], file=manifest)
    assert examples(guide, "console")[0].partition("\n")[2] in command("init", "corpus").output
    assert yaml.safe_load((tmp_path / "recipe.yaml").read_text()) == recipe_of(guide)
    printed = command("build", "recipe.yaml").output.replace(str(tmp_path), "/data")
    assert examples(guide, "console")[1].partition("\n")[2] in printed
    exec(examples(guide, "python")[0], {})
    assert capsys.readouterr().out == examples(guide, "text")[0]


@pytest.mark.parametrize("name", RECIPE_GUIDES)
def test_a_guides_recipe_loads(name, tmp_path):
    recipe = recipe_of(GUIDES / f"{name}.md")
    # The correction that a guide adds belongs before the other steps.
    recipe["steps"].sort(key=lambda step: "override" not in step)
    (tmp_path / "fixes.csv").write_text("id,text\n")
    (tmp_path / "recipe.yaml").write_text(yaml.safe_dump(recipe))
    steps = load_recipe(tmp_path / "recipe.yaml").steps
    assert sum(step.is_registered for step in steps) == len(recipe["steps"])


def test_each_row_of_the_trainers_table_builds_and_exports(project, snac_folders, inline):
    row = r"\| (\d+) \|(?: `(.*)`)? \| \[`(.*)`\]"
    rows = re.findall(row, (GUIDES / "trainers.md").read_text())
    assert {to for _, _, to in rows} == {each.name for each in Registry().all(Exporter)}
    project.rows = project.rows[2:3]
    for number, (rate, step, to) in enumerate(rows):
        if "phonemes" in step and not shutil.which("espeak-ng"):
            continue
        added = {"snac": {"model": str(snac_folders["24khz"])}} if step == "snac" else None
        project.recipe["steps"] = [{"resample": {"sample_rate": int(rate)}}]
        project.recipe["steps"] += [added or yaml.safe_load(step)] if step else []
        output = project.build(output=project.folder / f"row{number}")["output"]
        summary = answer("export", output, "--to", to)
        assert summary["splits"] == {"train": 1}
        # A note names a step when the recipe has the wrong rate, or lacks something.
        assert not re.search("`resample|step `|step$", " ".join(summary["notes"])), to


def test_the_trainers_guide_shows_what_its_commands_give(corpora, tmp_path, monkeypatch, inline):
    guide = GUIDES / "trainers.md"
    monkeypatch.chdir(tmp_path)
    (tmp_path / "LJSpeech").symlink_to(corpora / "ljspeech")
    recipes = yaml.safe_load(examples(guide, "yaml")[0]), recipe_of(guide)
    for recipe, shown in zip(recipes, examples(guide, "console"), strict=True):
        speechbuild.build(recipe | {"report": False}, workers=1, progress=False)
        typed, _, expected = shown.removesuffix("...\n").partition("\n")
        printed = command(*typed.split()[2:]).stdout.replace(str(tmp_path), "/data")
        assert re.sub(r"cache/\w+", "", expected) in re.sub(r"cache/\w+", "", printed)


def test_the_cleaning_guide_shows_the_steps_that_init_writes(project, monkeypatch):
    project.rows.clear()
    project.add("long", noise(0, 3))
    project.save().unlink()
    monkeypatch.chdir(project.folder)
    command("init", ".", "--clean", "--for", "asr")
    shown = yaml.safe_load(examples(GUIDES / "clean-a-corpus.md", "yaml")[0])
    assert yaml.safe_load(project.path.read_text())["steps"] == shown["steps"]


def test_the_plugin_guides_test_passes_and_its_steps_drop_an_outlier(project, monkeypatch, inline):
    guide = GUIDES / "plugin.md"
    step, statistic, test = examples(guide, "python")
    (project.folder / "my_steps.py").write_text(step)
    (project.folder / "outliers.py").write_text(statistic)
    monkeypatch.chdir(project.folder)
    monkeypatch.syspath_prepend(project.folder)
    names = {}
    exec(test, names)
    names["test_level"]()

    project.add("loud", noise(8) * 2)
    project.add("faint", noise(9) / 100)
    project.recipe = recipe_of(guide) | {"sources": project.recipe["sources"], "report": False}
    summary = project.build(output=project.output)
    assert summary["kept"] == 8
    reasons = {each["id"]: each["reason"] for each in project.dropped()}
    assert reasons == {"audio/loud": "unusual_level", "audio/faint": "too_quiet"}


@pytest.mark.filterwarnings("ignore:.*pin_memory.*")
def test_the_whisper_guide_trains_and_resumes(project, monkeypatch, capsys, inline):
    import accelerate
    import transformers
    from huggingface_hub import hf_hub_download

    from tests.common.small_whisper import WHISPER, small_whisper

    guide = GUIDES / "fine-tune-whisper.md"
    # A folder of the model's name takes the place of the published model.
    model = small_whisper(seconds=2)
    model.generation_config.max_length = 8
    model.save_pretrained(project.folder / WHISPER)
    processor = transformers.AutoProcessor.from_pretrained(WHISPER, chunk_length=2)
    processor.save_pretrained(project.folder / WHISPER)
    # `save_pretrained` leaves this file out.
    shutil.copy(hf_hub_download(WHISPER, "normalizer.json"), project.folder / WHISPER)
    source = {"manifest": {"path": "manifest.jsonl", "set": {"lang": "en"}}}
    project.recipe = recipe_of(guide) | {"sources": [source], "report": False}
    project.recipe["splits"]["valid"] = 0.5
    project.build()
    monkeypatch.chdir(project.folder)
    names = {}
    try:
        exec("\n".join(examples(guide, "python")), names)
    finally:
        accelerate.state.AcceleratorState._reset_state(reset_partial_state=True)
    line = r"^(epoch \d): loss [\d.]+, WER [\d.]+%$"
    printed, shown = capsys.readouterr().out, examples(guide, "text")[0]
    assert re.findall(line, printed, re.M) == re.findall(line, shown, re.M) != []
    assert not names["model"].proj_out.weight.cpu().equal(model.proj_out.weight)


def test_the_example_of_the_loss_gives_a_gradient():
    names = {}
    exec(examples("docs/reference/rnnt-loss.md", "python")[0], names)
    assert names["logits"].grad[1, :41, :2].all()


def test_the_example_of_a_batched_step_builds(project, inline):
    (project.folder / "my_steps.py").write_text(examples("docs/reference/plugins.md", "python")[0])
    project.recipe["plugins"] = ["./my_steps.py"]
    project.recipe["steps"] += [{"loudest": {"per_second": 10}}]
    project.build()
    assert len(project.samples()["audio/clip0"]["loudest"]) == 5


def test_the_example_of_a_corpus_step_builds(project, inline):
    (project.folder / "my_steps.py").write_text(examples("docs/reference/plugins.md", "python")[2])
    project.recipe["plugins"] = ["./my_steps.py"]
    project.recipe["steps"] += ["first_reading"]
    project.rows[5]["text"] = project.rows[2]["text"]
    project.build()
    assert [each["id"] for each in project.dropped()] == ["audio/clip5"]


def test_the_example_plugins_pass_mypy(tmp_path):
    sources = examples(GUIDES / "plugin.md", "python")[:2]
    sources += examples("docs/reference/plugins.md", "python")[:3:2]
    for number, source in enumerate(sources):
        (tmp_path / f"example{number}.py").write_text(source)
    # Checking the libraries that they call would take most of a minute.
    config = tmp_path / "mypy.ini"
    config.write_text(
        "[mypy]\nstrict=True\nfollow_imports=silent\n"
        "[mypy-torch.*,transformers.*,luigi.*,huggingface_hub.*,av.*,rich.*,jinja2.*,aiohttp.*,"
        "numba.*,typer.*]\nfollow_imports=skip"
    )
    result = run("mypy", "--config-file", config, *tmp_path.glob("*.py"), cwd=ROOT)
    assert result.returncode == 0, result.stdout
