import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest

from tests.support import answer, checksums, command, run


def test_the_summary_gives_counts_drops_hours_and_the_output(project):
    (project.folder / "audio/clip2.wav").unlink()
    result = project.cli()
    assert (result.returncode, result.stdout) == (0, "")
    lines = [" ".join(line.split()) for line in result.stderr.splitlines()]
    assert "trim: 7/7" in lines
    assert lines[-10:] == [
        "resample 7 0 0.0017",
        "trim 7 0",
        "text 7 0",
        "shards 1 0",
        "",
        "kept 7 utterances, 0.002 hours (6 s): 7 train",
        "dropped 1, each listed in dropped.jsonl",
        "1 missing_audio manifest.jsonl:3: no such file: audio/clip2.wav",
        "changes 7 added, 0 removed, 0 changed, 0 moved",
        f"output {project.output}",
    ]
    assert "\x1b" not in result.stderr


def test_a_terminal_gets_bars(project):
    ours, theirs = pty.openpty()
    call = [sys.executable, "-m", "speechbuild", "build", project.save(), "--workers=1"]
    environment = os.environ | {"TERM": "xterm", "PYTHONUTF8": "1"}
    shown = b""
    with (
        subprocess.Popen(call, stderr=theirs, env=environment) as build,
        open(ours, "rb") as screen,
    ):
        os.close(theirs)
        with suppress(OSError):
            while part := screen.read1():
                shown += part
    assert build.returncode == 0
    assert "━" in shown.decode()
    assert b"8/8" in shown


def test_json_stays_clean_when_a_plugin_prints(project):
    project.plugin(
        "print('hi')\nclass Loud(Step):\n    name = 'loud'\n    process = lambda self: print('hi')",
        steps="Loud",
    )
    project.recipe["steps"].append("loud")
    assert json.loads(project.cli("--json").stdout)["steps"]["loud"] == {"computed": 8, "reused": 0}


def test_a_trial_has_its_own_folder_and_warms_the_cache(project, inline):
    trial = answer("build", project.save(), "--workers=1", "--limit", "3")
    assert (trial["kept"], trial["output"]) == (3, f"{project.output}-trial")
    assert checksums(trial["output"])
    assert not project.output.exists()
    assert project.build()["steps"]["resample"] == {"computed": 5, "reused": 3}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", "steps=[resample, trimm]"], "unknown step 'trimm'"),
        (["--set", "trim"], "expected NAME=VALUE"),
        (["--workers", "0"], "workers should be 1 or more"),
    ],
)
def test_a_wrong_call_exits_2(project, arguments, message):
    result = command("build", project.save(), *arguments, "--json")
    assert result.exit_code == 2
    assert message in json.loads(result.stdout)["error"]


def test_asking_for_cuda_without_a_device_exits_2(project):
    result = project.cli("--device", "cuda", "--json", env={"CUDA_VISIBLE_DEVICES": ""})
    assert result.returncode == 2
    assert "no CUDA device" in json.loads(result.stdout)["error"]


def test_a_wrong_recipe_exits_2_with_one_line(project):
    project.recipe["steps"][1] = {"trim": {"topdb": 40}}
    result = project.cli()
    assert result.returncode == 2
    assert result.stderr == (
        f"error: {project.path}:9: trim has no setting 'topdb'. Did you mean 'top_db'?\n"
    )


def test_inspect_shows_a_dataset_an_utterance_and_a_drop(project, inline):
    project.rows[0]["note"] = "[red]\x1b[2Jé"
    project.recipe["steps"].append({"filter": {"max_duration": 1}})
    project.build()

    def inspect(*arguments):
        result = run(
            "speechbuild", "inspect", project.output, *arguments, env={"PYTHONIOENCODING": "ascii"}
        )
        return result.returncode, " ".join((result.stdout + result.stderr).split())

    status, overview = inspect()
    assert status == 0
    for part in ("corpus: 6 utterances", "text_tokens int32", "0.84 to 1.00 2", "too_long 2"):
        assert part in overview
    _, sample = inspect("audio/clip0")
    assert r"note [red]\x1b[2J\xe9" in sample
    assert "audio float32 (8000,)" in sample
    assert "reason too_long detail 1.200 s is over 1 s" in inspect("audio/clip7")[1]
    status, message = inspect("nobody")
    assert status == 1
    assert "no utterance 'nobody'" in message
