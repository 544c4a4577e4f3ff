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
    """Return text in NFC. Accents have two forms in Unicode, and macOS writes the other one."""
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", text)


def is_audio(name: str) -> bool:
    """Tell whether a file's name has the extension of an audio format."""
    return name.lower().endswith(AUDIO_EXTENSIONS)


def root_of(folder: Path | Url) -> Root:
    """Return a folder as a Root: its absolute path, or its URL."""
    if isinstance(folder, Url):
        return folder
    return os.path.abspath(folder)


def locate(root: Root, written: str) -> str:
    """Return the path or URL that a row means, even if it has backslashes or NFD accents."""
    if "://" in written and _SCHEME.match(written):
        return written
    if not isinstance(root, str):
        if written.startswith("/"):
            return written
        return os.fspath(root / written.replace("\\", "/"))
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
    """Return a row's path under the first root where it exists, or else under the first root."""
    if os.path.isabs(written) or len(roots) == 1:
        return locate(roots[0], written)
    paths = (locate(root, written) for root in roots)
    return next(filter(os.path.exists, paths), None) or locate(roots[0], written)


def roots_for(folder: Path, audio_root: Path | None) -> list[str]:
    """Return the folders that audio paths may be relative to, the likeliest first.

    Kaldi and Lhotse take paths from the working directory, which is a folder above the lists.
    """
    folder = Path(os.path.abspath(audio_root or folder))
    if audio_root:
        return [str(folder)]
    return [str(each) for each in (folder, *folder.parents[:4])]


def relative(path: str, root: Root) -> str:
    """Return a path or URL relative to a root. Under the root this is quicker than relpath."""
    if "://" in path:
        url = Url.parse(path)
        if url:
            return remote.relative(url, root)
        # A URL of an unknown protocol is reported under this name, and may have credentials too.
        return path.rpartition("://")[2].partition("?")[0].rpartition("@")[2]
    if isinstance(root, Url):
        return path.lstrip("/")
    path = os.path.normpath(path)
    if path.startswith(f"{root}/"):
        return path[len(root) + 1 :]
    return os.path.relpath(path, root)
