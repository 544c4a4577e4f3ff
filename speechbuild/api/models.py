"""Settings that name a pretrained model, and the download of its files."""

import glob
import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, ValidationInfo

from speechbuild.digests import digest_of
from speechbuild.errors import BuildError

_may_download = ContextVar("may_download", default=True)
_PROBE_TIMEOUT_SECONDS = 10


class NotDownloaded(Exception):
    """A dry run has met a model that is not here yet."""

    def __init__(self, message: str, model: str = "") -> None:
        super().__init__(message)
        self.model = model


@contextmanager
def allowing_downloads(allowed: bool) -> Iterator[None]:
    """Allow or forbid model downloads in the block. A forbidden one raises NotDownloaded."""
    token = _may_download.set(allowed)
    try:
        yield
    finally:
        _may_download.reset(token)


def _tell_path_from_name(model: Path | str, info: ValidationInfo) -> Path | str:
    is_name = isinstance(model, str) and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", model)
    if not info.context:
        return model if is_name else Path(model)
    path: Path = info.context["folder"] / os.path.expanduser(model)
    return model if is_name and not path.exists() else path


#: A path, relative to the recipe, or else `owner/name` on the Hugging Face hub.
Model = Annotated[Path | str, AfterValidator(_tell_path_from_name)]


def fetch_model(model: Path | str, patterns: Sequence[str], *, fail_fast: bool = False) -> Path:
    """Return the folder with a model's files, downloading those that match `patterns` if need be.

    `model` is the value of a `Model` setting: a local folder, or a name on the Hugging Face hub.
    Once the files are downloaded, the hub is not asked again. Files in subfolders are left out,
    unless a pattern has a `/`.

    Call it in `prepare`, and return a copy of the step with the folder as its setting, so that the
    files' content is part of the cache key. A failed download raises BuildError. With `fail_fast`
    that also happens if the hub is silent for ten seconds, which suits a step that has a fallback.
    """
    if isinstance(model, Path):
        if not model.is_dir():
            raise ValueError(f"{model} is not a folder. A name on the hub has the form owner/name.")
        return model
    folder = _find_recorded(model, patterns) or _find_by_names(model, patterns)
    if folder is None:
        folder = _download(model, patterns, fail_fast)
        _record_download(model, patterns, folder)
    return folder.resolve()


def _record_path(name: str, patterns: Sequence[str]) -> Path:
    """Return the file that records a finished download.

    The hub's cache cannot tell whether every file that matches a wildcard is there.
    """
    from huggingface_hub import constants

    return Path(constants.HF_HUB_CACHE, ".speechbuild", digest_of(name, patterns))


def _record_download(name: str, patterns: Sequence[str], folder: Path) -> None:
    record = _record_path(name, patterns)
    files = [str(file.relative_to(folder)) for each in patterns for file in folder.glob(each)]
    with suppress(OSError):
        record.parent.mkdir(exist_ok=True)
        record.write_text(json.dumps([os.path.relpath(folder, record.parent), files]))


def _find_recorded(name: str, patterns: Sequence[str]) -> Path | None:
    """Return the folder of an earlier download, if all its files are still there."""
    record = _record_path(name, patterns)
    with suppress(OSError, ValueError):
        relative_folder, files = json.loads(record.read_bytes())
        folder = record.parent / str(relative_folder)
        if all((folder / file).is_file() for file in files):
            return folder
    return None


def _find_by_names(name: str, patterns: Sequence[str]) -> Path | None:
    """Return the model's folder in the hub's cache, if each pattern is the name of a file there.

    This finds a model that another program downloaded.
    """
    from huggingface_hub import try_to_load_from_cache

    if not patterns or any(glob.escape(pattern) != pattern for pattern in patterns):
        return None
    cached = [try_to_load_from_cache(name, file) for file in patterns]
    if all(isinstance(path, str) for path in cached):
        return Path(str(cached[0])).parents[patterns[0].count("/")]
    return None


def _download(name: str, patterns: Sequence[str], fail_fast: bool) -> Path:
    from huggingface_hub import model_info, snapshot_download

    ignored = None if any("/" in pattern for pattern in patterns) else "*/*"
    with downloading_model(name):
        if fail_fast:
            # The first request of `snapshot_download` has no timeout.
            model_info(name, timeout=_PROBE_TIMEOUT_SECONDS)
        return Path(snapshot_download(name, allow_patterns=list(patterns), ignore_patterns=ignored))


@contextmanager
def downloading_model(name: str) -> Iterator[None]:
    """Wrap a download from the Hugging Face hub that does not go through `fetch_model`.

    `speechbuild plan` then stops short of the download, and a failure becomes a BuildError that
    says what to do, such as logging in for a gated model.
    """
    from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError

    if not _may_download.get():
        raise NotDownloaded(
            f"a build would download the model {name}, and only its weights can tell what is "
            "cached. `plan --download` fetches it now.",
            name,
        )
    try:
        yield
    except Exception as error:
        # A local fault, such as a full disk, has an errno. The hub's OSErrors have none.
        if isinstance(error, OSError) and error.errno:
            raise
        advice = (
            "Download it into a local folder, and name that in the recipe: "
            "`model: ./path/to/folder`."
        )
        log_in = "log in with `hf auth login`, or set HF_TOKEN"
        causes = (error, error.__cause__)
        if any(isinstance(each, GatedRepoError) for each in causes):
            advice = f"It is gated: accept its terms at huggingface.co/{name}, and {log_in}."
        elif any(isinstance(each, RepositoryNotFoundError) for each in causes):
            advice = f"Check its name. If it is private, {log_in}."
        cause = str(error.__cause__ or error).strip().partition("\n")[0].removesuffix(": None.")
        raise BuildError(
            f"cannot get the model {name} from the Hugging Face hub ({cause}). {advice}"
        ) from error
