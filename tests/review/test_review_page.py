"""The review page in headless Chromium, against `speechbuild review` in a process of its own."""

import json
import re
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect, sync_playwright

from speechbuild import open_dataset
from tests.inline import builds_inline
from tests.support import ROOT, Project, answer, noise

HOSTILE = "</p><img src=x onerror=alert(1)><script>alert(2)</script> &amp;"
HEBREW = "שלום, עולם!"
SPOKEN = "Please close the gate behind the goats."
NEGATING_CODEC = """
    class Negate(CodecStep):
        name, reads, writes = "negate", ("audio",), (Array("codes"),)
        def process(self, audio):
            return {"codes": np.rint(audio.samples[::2] * 127).astype(np.int8)}
        def count_codes(self, clips, field):
            return np.bincount(np.concatenate(clips).view(np.uint8), minlength=256)[None]
        def load_decoder(self):
            return lambda clip: Audio(clip["codes"] / -127, 8000)
    """
PLAYS = """async player => {
    const [plays, start] = [() => player.played.length > 0 && player.currentTime > 0, Date.now()];
    while (!plays() && Date.now() < start + 60000) await new Promise(done => setTimeout(done, 20));
    return plays();
}"""
# A short build may be over between two of Playwright's looks.
WATCH_PROGRESS = """steps => new MutationObserver(() => {
    if (steps.querySelector("progress")) steps.dataset.seen = "yes";
}).observe(steps, {childList: true})"""
# It fails once it is released. Playwright's own routes may begin too late for the next request.
HOLD_NEXT_DECISION = """() => {
    const [plain, gate] = [fetch, new Promise(resolve => window.release = resolve)];
    fetch = (address, options) => {
        if (address !== "api/decide") return plain(address, options);
        fetch = plain;
        return gate.then(() => Promise.reject(new TypeError("Failed to fetch")));
    };
}"""

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@contextmanager
def reviewing(project, browser):
    """Yield the open page. The server is then killed, as by a crash."""
    command = [sys.executable, "-m", "speechbuild", "review", project.path, "--workers=1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address, page, faults = server.stdout.readline().strip(), browser.new_page(), []
            own = address, f"blob:{address.rsplit('/', 2)[0]}"
            page.on("pageerror", lambda fault: faults.append(fault))
            page.on("dialog", lambda each: (each.message and faults.append(each), each.accept()))
            page.on("request", lambda each: each.url.startswith(own) or faults.append(each.url))
            page.goto(address)
            yield page
            assert faults == []
        finally:
            server.kill()


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def find(page, text):
    press(page, "/")
    page.keyboard.insert_text(text)
    press(page, "Enter")
    expect(page.locator("#count")).to_contain_text("1 clip,")


def wait_until_it_plays(player):
    assert player.evaluate(PLAYS)


def test_a_wrong_transcript_is_found_and_corrected_and_only_decided_clips_change(tmp_path, browser):
    project = Project(tmp_path / "project", clips=0)
    demo = ROOT / "recipes/demo"
    for row in map(json.loads, (demo / "manifest.jsonl").read_text().splitlines()):
        if row["audio_filepath"][-6] in "24":
            path = demo / row["audio_filepath"]
            project.rows.append(row | {"id": path.stem, "audio_filepath": str(path)})
    project.rows[2]["text"] = "Please open the window beside the goats."
    check_text = {"check_text": {"model": "openai/whisper-tiny", "language": "en"}}
    project.recipe["steps"][1:] = [check_text, "text"]
    with builds_inline():
        project.build()
    before = shutil.copytree(project.output, tmp_path / "before")

    with reviewing(project, browser) as page:
        expect(page.locator("#clip-id")).to_have_text("john-2")
        expect(page.locator("#clip-reasons")).to_contain_text("where the median is")
        expect(page.locator("#text mark")).to_contain_text(["open", "window beside"])
        expect(page.locator("#heard mark")).to_contain_text(["gate behind"])
        expect(page.locator("#spectrogram")).to_be_visible()
        press(page, "Space")
        wait_until_it_plays(page.locator("#player"))
        loudest = "canvas => Math.max(...canvas.getContext('2d').getImageData(0, 28, 400, 1).data)"
        assert page.locator("#waveform").evaluate(loudest) > 0
        press(page, "h")
        expect(page.locator("#new-text:focus")).to_have_value(re.compile("gate behind"))
        press(page, "Control+a")
        page.keyboard.insert_text(SPOKEN)
        press(page, "Enter")
        expect(page.locator("#done-count")).to_have_text("1 of 6 done")
        expect(page.locator("#clip-id")).not_to_have_text("john-2")
        wait_until_it_plays(page.locator("#player"))

        for name, done in (("cori-4", 2), ("umbrella", 3)):
            find(page, name)
            press(page, "d")
            expect(page.locator("#done-count")).to_have_text(f"{done} of 6 done")
        page.reload()
        expect(page.locator("#done-count")).to_have_text("3 of 6 done")
        press(page, "u")
        expect(page.locator("#status")).to_have_text("Undone. john-4: dropped")
        expect(page.locator("#clip-id")).to_have_text("john-4")
    press(page, "k")
    expect(page.locator("#alert")).to_contain_text("The server does not answer")
    page.close()

    with reviewing(project, browser) as page:
        expect(page.locator("#done-count")).to_have_text("2 of 6 done")
        page.locator("#build-steps").evaluate(WATCH_PROGRESS)
        page.click("#rebuild")
        expect(page.locator("#build-steps")).to_have_attribute("data-seen", "yes")
        expect(page.locator("#build")).to_contain_text("0 added, 1 removed, 1 changed, 0 moved")
        expect(page.locator("#totals")).to_contain_text("5 kept")
        find(page, "cori-4")
        expect(page.locator("#clip-reasons")).to_contain_text("reviewed")
        wait_until_it_plays(page.locator("#player"))
        page.close()
    changes = answer("diff", before, project.output)
    assert [clip["id"] for clip in changes["clips"]["removed"]] == ["cori-4"]
    assert [clip["id"] for clip in changes["clips"]["changed"]] == ["john-2"]
    assert project.samples()["john-2"]["text"] == SPOKEN
    assert project.samples()["john-2"]["cer"] < open_dataset(before)["john-2"]["cer"]


@pytest.fixture(scope="module")
def opened(tmp_path_factory, browser):
    project = Project(tmp_path_factory.mktemp("page") / "project")
    for number, row in enumerate(project.rows):
        row["speaker"] = ("ann", "bo")[number % 2]
    project.rows[0] |= {"id": HOSTILE, "text": HOSTILE, "speaker": HOSTILE, HOSTILE: HOSTILE}
    project.rows[1]["text"] = HEBREW
    project.add("again", noise(7, 1.2), speaker="bo")
    del project.rows[2]
    project.plugin(NEGATING_CODEC, steps="Negate")
    project.recipe["steps"].append("negate")
    project.save()
    with reviewing(project, browser) as page:
        expect(page.locator("#empty")).to_be_visible()
        with builds_inline():
            project.build()
        expect(page.locator("#rows tr")).to_have_count(8)
        yield project, page


@pytest.fixture
def page(opened):
    project, page = opened
    (project.folder / "decisions.jsonl").unlink(missing_ok=True)
    page.reload()
    expect(page.locator("#clip-id")).to_be_visible()
    return page


def decisions_of(project):
    return list(map(json.loads, (project.folder / "decisions.jsonl").read_text().splitlines()))


def test_users_text_stays_text_and_reads_in_its_own_direction(page):
    find(page, "onerror")
    for place in ("#text", "#clip-id", "#clip-facts", "#rows", "#head"):
        expect(page.locator(place)).to_contain_text(HOSTILE)
    press(page, "k")
    expect(page.locator("#status")).to_contain_text(HOSTILE)
    assert page.locator("body script, img:not(#spectrogram)").count() == 0
    find(page, HEBREW)
    expect(page.locator("#text")).to_have_text(HEBREW)
    expect(page.locator("#text")).to_have_css("direction", "rtl")


def test_every_control_has_a_name_and_shows_the_focus(page):
    tree = page.context.new_cdp_session(page).send("Accessibility.getFullAXTree")["nodes"]
    roles = ("button", "textbox", "searchbox", "combobox", "grid", "application", "progressbar")
    controls = [node for node in tree if node.get("role", {}).get("value") in roles]
    assert len(controls) > 20
    assert all(node["name"]["value"] for node in controls)
    press(page, "/", "Tab")
    expect(page.locator("#show:focus")).to_have_css("outline-style", "solid")


def test_quick_keys_each_meet_their_own_clip_and_a_second_tab_keeps_up(opened, page, browser):
    other = browser.new_page()
    other.goto(page.url)
    expect(other.locator("#clip-id")).to_be_visible()
    shown = page.locator("#rows td:nth-child(2)").evaluate_all("all => all.map(id => id.title)")
    press(page, *"kdkdk")
    expect(other.locator("#done-count")).to_have_text("5 of 8 done")
    made = [(each["action"][0], each["id"]) for each in decisions_of(opened[0])]
    assert made == list(zip("kdkdk", shown, strict=False))
    other.locator("#rows tr").last.click()
    press(other, "d")
    expect(page.locator("#done-count")).to_have_text("6 of 8 done")
    press(page, "u")
    expect(page.locator("#done-count")).to_have_text("5 of 8 done")
    assert [each["id"] for each in decisions_of(opened[0])] == [*shown[:4], shown[-1]]
    other.close()


def test_letters_that_are_typed_before_the_editor_opens_are_text_and_outlast_a_reload(opened, page):
    slowed = "const plain = fetch; fetch = (...all) => gate.then(() => plain(...all)); undefined"
    page.evaluate(f"window.gate = new Promise(resolve => window.release = resolve); {slowed}")
    press(page, *"kedk")
    page.evaluate("release()")
    expect(page.locator("#new-text")).to_have_value(re.compile(".dk$"))
    assert [each["action"] for each in decisions_of(opened[0])] == ["keep"]
    page.reload()
    expect(page.locator("#new-text")).to_have_value(re.compile(".dk$"))
    page.click("#cancel-edit")


def test_a_decision_that_is_not_saved_takes_the_later_keys_with_it(opened, page):
    first = page.inner_text("#clip-id")
    page.evaluate(HOLD_NEXT_DECISION)
    press(page, *"kdd")
    page.evaluate("release()")
    expect(page.locator("#alert")).to_contain_text("That was not saved")
    press(page, "k")
    expect(page.locator("#done-count")).to_have_text("1 of 8 done")
    assert [(each["action"], each["id"]) for each in decisions_of(opened[0])] == [("keep", first)]


def test_a_twin_and_a_reconstruction_play_beside_the_clip(page):
    find(page, "again")
    expect(page.locator("#twin")).to_contain_text("Twin: audio/clip7, kept in train")
    expect(page.locator("#twin audio")).to_have_attribute("src", re.compile("blob"))
    for key, place in (("t", "#twin"), ("c", "#reconstructions")):
        press(page, key)
        player = page.locator(f"{place} audio")
        wait_until_it_plays(player)
        assert player.evaluate("player => player.duration") == pytest.approx(1.2)


def test_a_drag_in_a_histogram_shows_its_clips_which_can_all_be_dropped(opened, page):
    box = page.get_by_label("Histogram of duration").bounding_box()
    page.mouse.move(box["x"] + 1, box["y"] + 20)
    page.mouse.down()
    page.mouse.move(box["x"] + 0.36 * box["width"], box["y"] + 20)
    page.mouse.up()
    expect(page.locator("#bound code")).to_have_text("- filter: {where: {duration: {min: 0.76}}}")
    expect(page.locator("#bound")).to_contain_text("keeps 6.2 s of 7.3 s")
    expect(page.locator("#rows tr")).to_have_count(2)
    press(page, "x")
    expect(page.locator("#drop-title")).to_have_text("Drop 2 clips, 1.1 s?")
    press(page, "Shift+Tab", "Enter")
    expect(page.locator("#status")).to_have_text("Saved. 2 clips: dropped")
    assert {each["note"] for each in decisions_of(opened[0])} == {"duration < 0.76"}


def test_speakers_are_merged_and_filtered_from_the_keyboard(opened, page):
    find(page, "clip3")
    press(page, "m", *"ann")
    expect(page.locator("#speaker-name")).to_have_value("ann")
    press(page, "Enter")
    expect(page.locator("#status")).to_have_text("Saved. bo merged into ann")
    press(page, "/", "Backspace", "Enter", "f")
    expect(page.locator("#filter-column")).to_be_focused()
    press(page, *"spe", "Tab", "Tab", *"ann", "Enter")
    expect(page.locator("#filters")).to_contain_text("speaker is ann")
    expect(page.locator("#rows tr")).to_have_count(7)


def test_a_page_of_another_origin_cannot_decide(opened, page, browser, tmp_path):
    choice = {"choice": {"action": "drop", "source": "manifest", "id": "audio/clip3"}}
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        other = browser.new_page()
        other.goto(f"http://127.0.0.1:{server.server_port}/")
        server.shutdown()
    options = {"method": "POST", "mode": "no-cors", "body": json.dumps(choice)}
    send = "([url, options]) => fetch(url, options).then(() => 'answered', () => 'refused')"
    assert other.evaluate(send, [f"{page.url}api/decide", options]) == "refused"
    assert not (opened[0].folder / "decisions.jsonl").exists()
    assert page.evaluate(send, [f"{page.url}api/decide", options]) == "answered"
    assert len(decisions_of(opened[0])) == 1
    other.close()
