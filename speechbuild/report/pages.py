"""Keeps the pages in step with their dataset, and leaves alone any that a person wrote or edited.

A page's last line is a seal: the state of the dataset that it shows, and a digest of all above it.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from speechbuild.cache import files
from speechbuild.dataset import format
from speechbuild.digests import digest_bytes, digest_of
from speechbuild.errors import DatasetError, describe
from speechbuild.profiler import timed

_SEAL = b"<!-- speechbuild %b %b: builds replace this file, unless you edit it -->\n"
_SEALED = re.compile(_SEAL % (rb"(\w+)", rb"(\w+)"))
_DROPPED_CLIP = re.compile(rb"<!--dropped-->.*?<!--/dropped-->", re.DOTALL)
# Far more than any page of ours has.
_MAX_BYTES = 1 << 25


class StepWork(NamedTuple):
    label: str
    computed: int
    reused: int
    seconds: float


@timed("report")
def update_pages(
    folder: Path, wanted: bool, built: dict[str, Any] | None = None, *, quiet: bool = False
) -> list[str]:
    """Bring the card and the report up to date after a build or `validate`, and return warnings.

    `built` is the summary of a build that had work. With `quiet`, only a failure is reported. The
    dataset is complete by now, so a failure is only a warning.
    """
    try:
        if wanted and built:
            _remember_work(folder, built)
        warnings = list(_update(folder, wanted))
        return [] if quiet else warnings
    except Exception as error:
        return [f"{format.REPORT} and {format.CARD} may be out of date: {describe(error)}"]


def write_report(folder: Path, target: Path) -> list[str]:
    """Write a dataset's report to `target`, unless a person wrote or edited that file.

    Unlike a build, this decodes the codes of the clips that it plays. Return warnings.
    """
    format.refuse_half_published(folder)
    format.read_description(folder)
    if target.exists() and _state_shown(target) is None:
        raise DatasetError(
            f"{target} is not as speechbuild wrote it. Move it, or name another file."
        )
    return _write(folder, format.REPORT, target, _state_of(folder, format.REPORT), decodes=True)


def without_dropped_clips(report: Path) -> bytes:
    """Return a report without the audio and the text of the clips that do not ship."""
    content, state = _DROPPED_CLIP.sub(b"", report.read_bytes()), _state_shown(report)
    if state is None:
        return content
    return _sealed(content[: content.rfind(b"\n", 0, -1) + 1], state)


def _update(folder: Path, wanted: bool) -> Iterator[str]:
    for name in (format.CARD, format.REPORT):
        target = folder / name
        if not (wanted or target.exists()):
            continue
        state, shown = _state_of(folder, name), _state_shown(target)
        if shown is None and target.exists():
            if wanted:
                yield f"{target} is not as speechbuild wrote it, so it is not brought up to date"
        elif shown != state and wanted:
            yield from _write(folder, name, target, state, decodes=False)
        elif shown != state:
            target.unlink()


def _write(folder: Path, name: str, target: Path, state: str, *, decodes: bool) -> list[str]:
    """Write a page, and return warnings about what it lacks."""
    # These are slow to import, and a build with nothing to do does not need them.
    from speechbuild.report.card import render_card
    from speechbuild.report.html import render_report

    warnings: list[str] = []
    if name == format.CARD:
        text = render_card(folder)
    else:
        text, warnings = render_report(folder, _work(folder), decodes)
    content = f"{text.rstrip()}\n\n".encode(errors="backslashreplace")
    with files.atomic_write(target) as file:
        file.write(_sealed(content, state))
    return warnings


def _sealed(content: bytes, state: str) -> bytes:
    return content + _SEAL % (state.encode(), digest_bytes(content).encode())


def _state_of(folder: Path, name: str) -> str:
    """Return a digest of the files that a page is made from. The card shows no findings."""
    sources = [format.DESCRIPTION]
    if name == format.REPORT:
        sources.append(format.VALIDATION)
    return digest_of([format.sha256_of(folder / each) for each in sources])


def _state_shown(page: Path) -> str | None:
    """Return the state in a page's seal, or None if the page is missing or was edited."""
    if not page.is_file() or page.stat().st_size > _MAX_BYTES:
        return None
    content = page.read_bytes()
    start = content.rfind(b"\n", 0, -1) + 1
    seal = _SEALED.fullmatch(content, start)
    if seal and seal[2].decode() == digest_bytes(content[:start]):
        return seal[1].decode()
    return None


def _remember_work(folder: Path, summary: dict[str, Any]) -> None:
    seconds = summary["seconds_by_step"]
    if not _work(folder):
        steps = summary["steps"].items()
        work = [(label, each["computed"], each["reused"], seconds[label]) for label, each in steps]
        files.save(folder / format.LAST_WORK, [_state_of(folder, format.CARD), work])


def _work(folder: Path) -> list[StepWork]:
    kept = files.load_if_sound(folder / format.LAST_WORK, tuple[str, list[StepWork]])
    if kept and kept[0] == _state_of(folder, format.CARD):
        return kept[1]
    return []
