"""Whatever faults a corpus has, each of its rows ends in one sample or in one drop."""

import csv
import io
import json
import shutil

import numpy as np
import pytest
import soundfile
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support import Project, noise

#: What becomes of a whole file. None is that it is kept.
FILES = {
    **dict.fromkeys(["audio/clip0.wav", "audio\\clip1.wav", "good.mp3"]),
    **dict.fromkeys(["gone.wav", "audio", "x" * 5000], "missing_audio"),
    "nothing.wav": "empty",
    "text.wav": "unreadable_audio",
    "cut.mp3": "truncated",
    "cut.flac": "truncated",
    "nan.wav": "not_finite",
    "silent.wav": "silent",
    "blip.wav": "too_short",
}
IDS = st.sampled_from(["a", "b", "../../escaped", "/etc/x", "a.b c\n", "é" * 5000]) | st.text(
    min_size=1
)
ROWS = st.fixed_dictionaries(
    {"audio_filepath": st.sampled_from(list(FILES)), "text": st.sampled_from(["NA", "007", ""])},
    optional={"id": IDS, "offset": st.sampled_from([0.125, 99, -1, "soon", 1e300])},
)
JUNK = st.sampled_from([b"{", b"[1]", b"caf\xe9", b"null", b'{"text": "a"}', b"[" * 5000, b"\0"])


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("generated") / "a/b", clips=3)
    folder = project.folder
    for name, samples in {
        "nan": [np.nan],
        "silent": np.zeros(8000),
        "blip": noise(0, 0.01),
    }.items():
        soundfile.write(folder / f"{name}.wav", samples, 16000, "FLOAT")
    for name in ("good.mp3", "cut.mp3", "cut.flac"):
        soundfile.write(folder / name, noise(9, 2), 16000)
        if name.startswith("cut"):
            (folder / name).write_bytes((folder / name).read_bytes()[:1500])
    (folder / "nothing.wav").touch()
    (folder / "text.wav").write_text("<html>Not found</html>")
    project.recipe["steps"].append({"filter": {"min_duration": 0.1}})
    project.recipe["max_faulty"] = 1
    return project


def as_csv(number, row):
    cells = [row["audio_filepath"], row["text"], row.get("offset"), number]
    csv.writer(line := io.StringIO(), lineterminator="").writerow(cells)
    return line.getvalue().encode()


@settings(
    max_examples=40,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(rows=st.lists(ROWS | ROWS | JUNK, max_size=12), kind=st.sampled_from(["manifest", "table"]))
def test_every_row_is_accounted_for(project, inline, rows, kind):
    rows = [{"audio_filepath": "audio/clip2.wav", "text": "sound"}, *rows]
    lines = [b"path,text,offset,line" if kind == "table" else b""]
    for number, row in enumerate(rows, 2):
        if isinstance(row, bytes):
            lines.append(row)
        else:
            lines.append(
                as_csv(number, row)
                if kind == "table"
                else json.dumps(row | {"line": number}).encode()
            )
    (project.folder / "list").write_bytes(b"\n".join(lines))
    project.recipe["sources"] = [{kind: {"path": "list"}}]
    shutil.rmtree(project.output, ignore_errors=True)
    project.build()

    kept = {sample["line"]: sample for sample in project.open()}
    dropped = [(int(line["origin"].split(":")[1]), line["reason"]) for line in project.dropped()]
    assert sorted([*kept, *(number for number, _ in dropped)]) == list(range(2, len(rows) + 2))
    for number, reason in [*dropped, *dict.fromkeys(kept).items()]:
        row = rows[number - 2]
        if isinstance(row, dict) and "offset" not in row and reason != "duplicate_id":
            expected = FILES.get(row["audio_filepath"])
            if not row["text"] and expected in (None, "too_short"):
                expected = "empty_text"
            assert reason == expected
            assert reason or kept[number]["text"] == row["text"]
    assert [path.name for path in project.folder.parent.parent.glob("*")] == ["a"]
