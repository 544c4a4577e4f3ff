"""Credentials stay out of what others can read, and names cannot drive a terminal."""

import stat

import pytest

from speechbuild import BuildError
from speechbuild.publish import publishing
from speechbuild.redaction import redact_id, redact_urls
from tests.support import Project, command

SIGNED = "https://ann:PASSWORD@host/a b.wav?n=UTF-8''a&X-Amz-Signature=SIGNATURE"


def holding_secrets(folder):
    files = (file for file in folder.rglob("*") if file.is_file())
    return [
        file for file in files if b"PASSWORD" in (data := file.read_bytes()) or b"SIGNATURE" in data
    ]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (SIGNED, "https://host/a b.wav"),
        ("cannot read 'https://me:P W@host/a?sig=S': gone", "cannot read 'https://host/a': gone"),
        (
            "Is http://host:8082 up? Ask ann@example.org",
            "Is http://host:8082 up? Ask ann@example.org",
        ),
    ],
)
def test_a_url_loses_its_credentials_and_the_text_around_it_stays(text, shown):
    assert redact_urls(text) == shown


def test_an_id_outlasts_a_new_signature_and_keeps_other_queries_apart():
    assert redact_id("https://host/a?Expires=1&Signature=x") == "https://host/a"
    first, signed_again, other = (
        redact_id(f"https://host/get?{query}") for query in ("v=1&token=a", "v=1&token=b", "v=2")
    )
    assert first == signed_again != other


def test_a_url_in_an_id_ships_nowhere(project, inline):
    project.recipe["report"] = True
    for at, row in enumerate(project.rows):
        row["id"] = SIGNED.replace("a b", str(at))
    project.rows[0]["audio_filepath"], project.rows[1]["offset"] = "gone.wav", "never"
    assert project.build()["kept"] == 6
    assert holding_secrets(project.output) == []


def test_a_url_in_any_column_stays_out_of_the_report_and_the_drops(project, inline):
    project.recipe["report"] = True
    long = "https://" + "a" * 45 + ":PASSWORD@host/a"
    project.rows = [
        row | {"url": SIGNED, "links": {"all": [SIGNED]}, "speaker": SIGNED} for row in project.rows
    ]
    project.rows[0]["url"] = long
    project.recipe["steps"].append({"filter": {"where": {"url": {"not": long}}}})
    assert project.build()["dropped"] == 1
    assert "https://host/a b.wav" in (project.output / "report.html").read_text()
    assert not {file.name for file in holding_secrets(project.output)} & {
        "report.html",
        "README.md",
        "dropped.jsonl",
    }


def test_what_a_killed_build_leaves_of_a_url_is_for_its_owner_alone(project, inline, monkeypatch):
    project.plugin(
        """
        from speechbuild_corpora.manifest import Manifest
        class Signed(Manifest):
            name = "signed"
            url: str
        """,
        sources="Signed",
    )
    project.recipe["sources"] = [{"signed": {"path": "manifest.jsonl", "url": SIGNED}}]
    (project.folder / "audio").rename(project.folder / "SIGNATURE")
    for row in project.rows:
        row |= {
            "id": row["text"],
            "audio_filepath": row["audio_filepath"].replace("audio", "SIGNATURE"),
        }
    modes = {}

    def look(*_):
        modes.update({file.name: file.stat().st_mode for file in holding_secrets(project.output)})
        raise BuildError("killed")

    monkeypatch.setattr(publishing, "keep_spares", look)
    with pytest.raises(BuildError, match="killed"):
        project.build()
    assert len(modes) > 1
    assert set(map(stat.S_IMODE, modes.values())) == {0o600}


def test_escapes_in_a_folders_or_a_sources_name_do_not_reach_the_terminal(tmp_path, inline):
    project = Project(tmp_path / "a\x1b]0;title\x07", clips=2)
    project.recipe["sources"][0]["manifest"]["name"] = "b\x1b[2J\x9b"
    project.rows[0]["split"] = "a column that gives a warning"
    for arguments in (
        ["plan"],
        ["build"],
        ["build", "--set=sources=[{folder: {path: gone}}]"],
        ["cache", "info"],
    ):
        output = command(*arguments, project.save()).output
        assert r"\x1b" in output
        assert not set(output) & set("\x1b\x07\x9b")
    with pytest.raises(Exception, match=r"a\\x1b]0;title"):
        project.build(overrides={"sources": [{"folder": {"path": "gone"}}]})
