"""A real file system that runs out of room: a small tmpfs, in a mount namespace of our own."""

import json
import resource
import subprocess
import sys

import pytest

from tests.support import ROOT, checksums

UNSHARE = ["unshare", "--map-root-user", "--mount"]
# Frees a little more room each time, so that the disk fills at every stage of a build in turn.
SQUEEZE = """
import json, os, subprocess, sys
from pathlib import Path
import speechbuild
from tests.inline import builds_inline
from tests.support import checksums

inline = builds_inline()
inline.__enter__()
recipe, small, which = Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3]
subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "none", small], check=True)
options = {"output": recipe.parent / "out", which: small / which, "workers": 1, "progress": False}
dataset = lambda: checksums(options["output"], "*.*") | checksums(options["output"])
speechbuild.build(recipe, overrides={"resample.sample_rate": 8000}, **options)
before, errors = dataset(), []
room = os.statvfs(small)
(small / "filler").write_bytes(bytes(room.f_bavail * room.f_bsize))
while True:
    try:
        speechbuild.build(recipe, **options)
        break
    except speechbuild.BuildError as error:
        errors.append(str(error))
    assert dataset() == before and len(speechbuild.open_dataset(options["output"])) == 8
    os.truncate(small / "filler", (small / "filler").stat().st_size - int(sys.argv[4]))
print(json.dumps([errors, dataset()]))
"""


@pytest.mark.parametrize(("which", "step"), [("cache", 40960), ("output", 12288)])
def test_a_full_disk_is_named_and_harms_nothing(project, tmp_path, inline, which, step):
    if subprocess.run(["sh", "-c", " ".join([*UNSHARE, "mount -t tmpfs none /mnt"])]).returncode:
        pytest.skip("this user cannot mount a tmpfs")
    (small := tmp_path / "small").mkdir()
    project.recipe["shards"] = {"count": 2}
    command = [*UNSHARE, sys.executable, "-c", SQUEEZE, project.save(), small, which, str(step)]
    result = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, timeout=300)
    assert result.returncode == 0, result.stderr
    errors, dataset = json.loads(result.stdout)
    assert len(set(errors)) > 2
    for error in errors:
        assert error.startswith(f"cannot write to {small / which}/")
        assert "No space left on device. Make room" in error
    project.build()
    assert dataset == checksums(project.output, "*.*") | checksums(project.output)


def test_a_worker_that_cannot_write_fails_the_command_with_one_line(project, inline):
    limit = (resource.RLIMIT_FSIZE, (20_000, 20_000))
    result = project.cli(preexec_fn=lambda: resource.setrlimit(*limit))
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith(
        f"error: cannot write to {project.cache}/packs"
    )
    assert project.build()["kept"] == 8
    project.assert_equals_a_clean_build()
