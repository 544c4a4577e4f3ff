"""`speechbuild push`: makes a URL hold a dataset, and uploads only what differs.

A file that would replace one of the dataset there is uploaded beside it first. That dataset so
stays whole until all is up, and has no dataset.json while the store copies them into place.
"""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from speechbuild.api.url import Url
from speechbuild.cache.digest_cache import stamp_of
from speechbuild.dataset import format
from speechbuild.dataset.mirror import Mirror
from speechbuild.dataset.replacement import count_clips, count_shared_clips, describe_harm
from speechbuild.errors import BuildError, DatasetError, RecipeError
from speechbuild.remote.urls import is_http, without_credentials
from speechbuild.report.pages import without_dropped_clips

# dataset.json does not vouch for these, and no reader depends on them.
_LOOSE = (format.VALIDATION, format.REPORT, format.CARD)
_ADVICE = "Nothing was changed. Push to another URL, or add --accept-changes to replace it."


def push(
    folder: Path, url: str, report: Callable[[int, int], None], *, accept_changes: bool = False
) -> dict[str, Any]:
    """Make the URL hold the folder's dataset, and return what was uploaded and removed.

    `report` is told how many of how many files are up. Without `accept_changes`, a dataset that
    is different or much larger is not replaced.
    """
    if Url.parse(url) is None or is_http(url):
        raise RecipeError(
            f"expected a URL to write to, such as s3://bucket/name, not {without_credentials(url)}"
        )
    content, description, wanted = _local_dataset(folder)
    mirror = Mirror(url.rstrip("/"))
    if not accept_changes:
        _refuse_harm(folder, description, mirror)
    with tempfile.TemporaryDirectory(prefix="speechbuild-") as scratch:
        places = {name: folder / name for name in wanted}
        if format.REPORT in wanted:
            places[format.REPORT] = copy = Path(scratch, format.REPORT)
            copy.write_bytes(without_dropped_clips(folder / format.REPORT))
            wanted[format.REPORT] = format.sha256_of(copy)
        result = _replace(mirror, content, wanted, places, report)
    return {"url": str(Url(url)), **result}


def _replace(
    mirror: Mirror,
    content: bytes,
    wanted: dict[str, str],
    places: dict[str, Path],
    report: Callable[[int, int], None],
) -> dict[str, Any]:
    """Upload the files that differ, and then `content` as dataset.json.

    `wanted` has each file's SHA-256, and `places` has the local file, by its name in the dataset.
    """
    changed = {name: sha for name, sha in wanted.items() if not mirror.holds(name, sha)}
    mirror.claim(changed, _LOOSE)
    # Where each goes first. An interrupted push may have left it there.
    staged = {}
    for name, sha in changed.items():
        place = f"{format.STAGED}/{sha}"
        if mirror.holds(place, sha) or mirror.live.get(name, sha) != sha:
            staged[name] = place
    due = [name for name, sha in changed.items() if not mirror.holds(staged.get(name, name), sha)]

    def upload(name: str) -> int:
        file = places[name]
        before = stamp_of(file.stat())
        is_sound = format.sha256_of(file) == wanted[name]
        if is_sound:
            mirror.upload(file, staged.get(name, name))
        if not is_sound or stamp_of(file.stat()) != before:
            raise DatasetError(f"{file} is damaged, or was rebuilt during the push")
        mirror.remember(staged.get(name, name), wanted[name])
        return before[0]

    with mirror.recording():
        sent = sum(mirror.each(upload, due, report))
        if staged:
            mirror.withdraw()
            mirror.each(lambda name: mirror.copy(staged[name], name, wanted[name]), list(staged))
    mirror.publish(content)
    shards = {name for name in wanted if name.startswith(f"{format.SHARDS}/")}
    return {
        "shards": {"uploaded": len(shards & {*due}), "unchanged": len(shards - {*due})},
        "bytes": sent,
        "removed": mirror.remove_all_but(wanted),
    }


def _refuse_harm(folder: Path, new: dict[str, Any], mirror: Mirror) -> None:
    old = mirror.previous
    if old is None:
        return
    if old.get("checksum") != format.checksum_of(old):
        raise BuildError(
            f"{mirror.location} has a {format.DESCRIPTION} that is damaged or was edited, so its "
            f"dataset cannot be compared with the one in {folder}. {_ADVICE}"
        )
    reasons = list(describe_harm(old, new, _count_shared(folder, old, new, mirror)))
    if reasons:
        headline = (
            f"this push would replace {old['name']!r} ({count_clips(old):,} clips) at "
            f"{mirror.location} with {new['name']!r} ({count_clips(new):,} clips) from {folder}."
        )
        raise BuildError("\n".join([headline, *(f"  {each}" for each in reasons), _ADVICE]))


def _count_shared(
    folder: Path, old: dict[str, Any], new: dict[str, Any], mirror: Mirror
) -> int | None:
    """Return how many clips both datasets have, or None if the index at the URL is not sound."""
    index, checksum = folder / format.INDEX, new["files"][format.INDEX]
    if old["files"][format.INDEX] == checksum:
        return count_clips(old)
    if format.sha256_of(index) != checksum:
        raise DatasetError(f"{index} is damaged, or was rebuilt during the push")
    with tempfile.TemporaryDirectory(prefix="speechbuild-") as scratch:
        old_index = Path(scratch, format.INDEX)
        if not mirror.download_previous_index(old_index):
            return None
        return count_shared_clips(old_index, index)


def _local_dataset(folder: Path) -> tuple[bytes, dict[str, Any], dict[str, str]]:
    """Return dataset.json as bytes and as decoded, and the SHA-256 of every other file."""
    format.refuse_half_published(folder)
    format.read_description(folder)
    file = folder / format.DESCRIPTION
    content = file.read_bytes()
    description = format.decode_description(content, file)
    if description.get("checksum") != format.checksum_of(description):
        raise DatasetError(f"{file} is damaged, or was edited")
    loose = {name: format.sha256_of(folder / name) for name in _LOOSE if (folder / name).is_file()}
    return content, description, format.checksums_in(description) | loose
