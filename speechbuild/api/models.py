"""Settings that name a pretrained model, and the download of its files."""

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


class NotDownloaded(Exception):
    """A dry run has met a model that is not here yet."""


@contextmanager
def allowing_downloads(allowed: bool) -> Iterator[None]:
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


def fetch_model(model: Path | str, patterns: Sequence[str]) -> Path:
    """The folder with a model's files that match. Once they are here, the hub is not asked again.

    Call it in `prepare`, and keep the folder in the setting, so that its content is in the key.
    """
    if isinstance(model, Path):
        if not model.is_dir():
            raise ValueError(f"{model} is not a folder. A name on the hub has the form owner/name.")
        return model
    from huggingface_hub import constants

    # The hub's cache does not tell a whole download from one of other files, or an interrupted one.
    receipt = Path(constants.HF_HUB_CACHE, ".speechbuild", digest_of(model, patterns))
    with suppress(OSError, ValueError):
        name, files = json.loads(receipt.read_bytes())
        if all((receipt.parent / name / file).is_file() for file in files):
            return (receipt.parent / str(name)).resolve()
    folder = _download(model, patterns)
    files = [file.name for pattern in patterns for file in folder.glob(pattern)]
    with suppress(OSError):
        receipt.parent.mkdir(exist_ok=True)
        receipt.write_text(json.dumps([os.path.relpath(folder, receipt.parent), files]))
    return folder.resolve()


def _download(name: str, patterns: Sequence[str]) -> Path:
    from huggingface_hub import snapshot_download

    with downloading_model(name):
        return Path(snapshot_download(name, allow_patterns=list(patterns), ignore_patterns="*/*"))


@contextmanager
def downloading_model(name: str) -> Iterator[None]:
    """Wrap a download from the hub. `plan` stops short of it, and a failure says what to do."""
    from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError

    if not _may_download.get():
        raise NotDownloaded(
            f"a build would download the model {name}, and only its weights can tell what is "
            "cached. `plan --download` fetches it now."
        )
    try:
        yield
    except Exception as error:
        # A full disk is not the hub's doing. Its own errors are OSErrors too, without a number.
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
