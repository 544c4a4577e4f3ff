"""The paths that a corpus names."""

import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from pydantic import Field

from speechbuild import Url
from speechbuild_corpora.reading import remote

AUDIO_EXTENSIONS = (
    *(".wav", ".flac", ".mp3", ".ogg", ".opus", ".m4a", ".webm", ".sph"),
    *(".3gp", ".aac", ".aif", ".aiff", ".amr", ".au", ".caf", ".m4b", ".mka", ".mkv", ".mov"),
    *(".mp4", ".oga", ".rf64", ".w64", ".wma"),
)

#: One or several. Each may be a pattern, with `*`, `**` or `{000..127}`.
Paths = Path | Annotated[tuple[Path, ...], Field(min_length=1)]
#: The same, where each may also be a URL.
Places = Url | Path | Annotated[tuple[Url | Path, ...], Field(min_length=1)]
#: An absolute path or a URL, which others are relative to.
Root = str | Url

_SCHEME = re.compile(r"[\w+.:-]+://")


def composed(text: str) -> str:
    """Accents have two forms in Unicode, and macOS writes the other one."""
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def is_audio(name: str) -> bool:
    return name.lower().endswith(AUDIO_EXTENSIONS)


def root_of(folder: Path | Url) -> Root:
    return folder if isinstance(folder, Url) else os.path.abspath(folder)


def locate(root: Root, written: str) -> str:
    """The file that is meant, though it be written with backslashes or with the other accents."""
    if "://" in written and _SCHEME.match(written):
        return written
    if isinstance(root, Url):
        return written if written.startswith("/") else os.fspath(root / written.replace("\\", "/"))
    # os.path.join is slow enough to show in a rebuild.
    path = written if written.startswith("/") else f"{root.removesuffix('/')}/{written}"
    if (written.isascii() and "\\" not in written) or os.path.exists(path):
        return path
    written = written.replace("\\", "/")
    path = "/" if written.startswith("/") else root
    for part in written.split("/"):
        forms = [os.path.join(path, unicodedata.normalize(form, part)) for form in ("NFC", "NFD")]
        path = next(filter(os.path.exists, forms), forms[0])
    return path


def locate_above(roots: Sequence[str], written: str) -> str:
    """From the first root under which it exists."""
    if os.path.isabs(written) or len(roots) == 1:
        return locate(roots[0], written)
    paths = (locate(root, written) for root in roots)
    return next(filter(os.path.exists, paths), None) or locate(roots[0], written)


def roots_for(folder: Path, audio_root: Path | None) -> list[str]:
    """Kaldi and Lhotse take paths from the working directory, which is a folder above the lists."""
    folder = Path(os.path.abspath(audio_root or folder))
    return list(map(str, [folder] if audio_root else [folder, *folder.parents[:4]]))


def relative(path: str, root: Root) -> str:
    """As os.path.relpath, but quick for a path under the root."""
    if "://" in path:
        if url := Url.parse(path):
            return remote.relative(url, root)
        # One that cannot be opened is reported under this name, and may have credentials too.
        return path.rpartition("://")[2].partition("?")[0].rpartition("@")[2]
    if isinstance(root, Url):
        return path.lstrip("/")
    path = os.path.normpath(path)
    return path[len(root) + 1 :] if path.startswith(f"{root}/") else os.path.relpath(path, root)
