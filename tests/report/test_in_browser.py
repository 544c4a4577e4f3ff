import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from speechbuild_snac import tokens_to_codes
from speechbuild_snac.layouts import codes_to_tokens
from speechbuild_snac.step import Snac
from tests.inline import builds_inline
from tests.support import Project, command, speech

HOSTILE = "</p><img src=x onerror=alert(1)><script>alert(2)</script> {{ 7*7 }} &amp;"
PLUGINS = """
    class Zing(Step):
        name, reads, writes = "zing", ("duration",), ("zing", Array("zang"))
        def process(self, duration):
            return {"zing": duration * 1000, "zang": np.ones(2)}

    class Doubt(Check):
        name = "doubt"
        def run(self, dataset, device):
            worst = max(dataset, key=lambda sample: len(sample["text"]))
            fine = [{"id": each["id"]} for each in dataset]
            return {"summary": worst["text"], "fine": fine, "suspects": [{"id": worst["id"]}]}
    """


@pytest.fixture(scope="module")
def project(tmp_path_factory, snac_folders):
    project = Project(tmp_path_factory.mktemp("report"), clips=0)
    for at in range(10):
        project.add(f"c{at}", speech(at, 16000).samples[: 8000 + 800 * at], speaker="ab"[at % 2])
    project.rows[3] |= {"id": HOSTILE, "text": HOSTILE, "speaker": HOSTILE, HOSTILE: HOSTILE}
    project.rows.append({"id": f"lost {HOSTILE}", "audio_filepath": "gone.wav"})
    project.plugin(PLUGINS, steps="Zing", checks="Doubt")
    snac = {"snac": {"model": str(snac_folders["24khz"])}}
    project.recipe["steps"][1:] = ["features", snac, "zing"]
    project.recipe |= {"report": True, "validate": ["doubt"], "shards": {"buckets": [0.6, 0.8, 9]}}
    with builds_inline():
        assert project.build()["warnings"] == []
    return project


@pytest.fixture(scope="module")
def page(project, tmp_path_factory):
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    alone = shutil.copy(project.output / "report.html", tmp_path_factory.mktemp("alone"))
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(offline=True)
        page.events = []
        for event in ("dialog", "console", "pageerror"):
            page.on(event, lambda each: page.events.append(each))
        page.on(
            "request", lambda each: each.url.startswith("data:") or page.events.append(each.url)
        )
        page.goto(f"file://{alone}")
        assert page.events.pop(0) == f"file://{alone}"
        yield page


def test_it_asks_for_nothing_and_users_text_stays_text(page):
    assert page.events == []
    assert page.locator("script, img:not([alt=Spectrogram])").count() == 0
    for section in ("hours", "drops", "validation", "fields"):
        assert HOSTILE in page.inner_text(f"#{section}")
    assert page.locator(".transcript").first.inner_text() == HOSTILE


def test_the_suspect_is_first_and_each_player_and_picture_works(page, project):
    assert page.locator("article .warning").all_inner_texts() == ["suspects"]
    names = page.locator("article header b").all_inner_texts()
    assert (names[0], len(set(names))) == (HOSTILE, 8)
    ended = """players => Promise.all(players.map(player => new Promise((resolve, reject) => {
        player.onended = () => resolve(player.duration);
        player.muted = true;
        player.play().catch(reject);
    })))"""
    samples = project.samples()
    lengths = [samples[name]["duration"] for name in names]
    assert page.locator("audio").evaluate_all(ended) == pytest.approx(lengths, abs=0.1)
    assert (
        page.locator("article img").evaluate_all("all => all.map(x => x.naturalWidth)")
        == [1000] * 8
    )
    assert page.locator("article path").first.bounding_box()["width"] > 100


def test_its_figures_are_the_datasets(page, project):
    samples = list(project.open())
    assert "a\t5\t3.5 s" in page.inner_text("#hours")
    assert page.locator("#durations .mark").count() == 2
    assert "median 0.725 s, from 0.5 to 0.95" in page.inner_text("#durations")
    pitch = np.concatenate([each["pitch"] for each in samples])
    level = np.median([10 * np.log10(np.mean(each["audio"] ** 2)) for each in samples])
    codes = np.concatenate([tokens_to_codes(each["snac"])[2] for each in samples])
    for figure in (
        f"median {np.median(pitch[pitch > 0]):.4g} Hz",
        f"median {level:.4g} dBFS",
        f"{len(set(codes)):,} of 4,096 codes in {len(codes)} tokens",
    ):
        assert figure in page.inner_text("#signals")
    assert "missing_audio\t1" in page.inner_text("#drops")
    assert "snac\t10\t0\t" in page.inner_text("#work")
    assert "zang\tfloat64" in page.inner_text("#fields")
    assert "zing\nmedian 725, from 500 to 950" in page.inner_text("#fields")


def test_each_layout_of_snac_gives_the_same_counts_even_if_cut_within_a_frame():
    codes = [np.random.default_rng(0).integers(0, 40, 9 << level) for level in range(3)]
    expected = [np.bincount(each[: len(each) // 9 * 8], minlength=4096) for each in codes]
    for layout in ("frames", "separator", "orpheus"):
        tokens = codes_to_tokens(codes, layout)[:-1]
        np.testing.assert_array_equal(Snac(layout=layout).count_codes([tokens], {}), expected)


def test_validate_brings_its_findings_into_the_report(tmp_path, inline):
    project = Project(tmp_path)
    project.recipe["steps"].append("fbank")
    project.build(overrides={"report": True})
    assert command("validate", project.output).exit_code == 0
    assert "loss and gradient are finite" in (project.output / "report.html").read_text()
