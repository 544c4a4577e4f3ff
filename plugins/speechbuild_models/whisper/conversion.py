"""Converts a Whisper to CTranslate2's format, once for each user, beside the hub's cache."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import ctranslate2
import numpy as np
import xxhash
from filelock import FileLock
from huggingface_hub import constants

TOKENIZER, MEL_FILTERS = "tokenizer.json", "mel_filters.npy"
# Written last, with the digest of the other files.
_CHECKSUM = ".checksum"
# Raise it when `_write_model` writes something else.
_VERSION = 1


@contextmanager
def converted_model(folder: Path, patterns: Sequence[str], precision: str) -> Iterator[Path]:
    """Give the block a folder with the converted model. `patterns` name the original's files.

    One process converts while the others wait. A copy that is partial or damaged is made again.
    """
    files = {file for pattern in patterns for file in folder.glob(pattern)}
    name = f"{_digest(files)}-{precision}-{ctranslate2.__version__}-{_VERSION}"
    target = Path(constants.HF_ASSETS_CACHE, "speechbuild", "whisper", name)
    with ExitStack() as stack:
        if not _is_whole(target):
            try:
                target.parent.mkdir(parents=True, exist_ok=True)
                stack.enter_context(FileLock(f"{target}.lock"))
            except OSError:
                # The hub's cache may be read-only, as in a container.
                target = Path(stack.enter_context(tempfile.TemporaryDirectory()), name)
            if not _is_whole(target):
                _convert(folder, target, precision)
        yield target


def _is_whole(target: Path) -> bool:
    try:
        return (target / _CHECKSUM).read_bytes() == _digest(target.glob("[!.]*")).encode()
    except OSError:
        return False


def _convert(folder: Path, target: Path, precision: str) -> None:
    shutil.rmtree(target, ignore_errors=True)
    target.mkdir(exist_ok=True)
    _write_model(folder, target, precision)
    (target / _CHECKSUM).write_text(_digest(target.glob("[!.]*")))


def _write_model(folder: Path, target: Path, precision: str) -> None:
    import torch
    from ctranslate2.converters.transformers import WhisperLoader

    from speechbuild_models.whisper.loading import load_whisper

    model, processor = load_whisper(folder)
    with torch.no_grad():
        spec = WhisperLoader()(model, processor.tokenizer)
    spec.validate()
    spec.optimize(quantization=precision)
    spec.save(str(target))
    # With these two, later builds need not import `transformers`.
    processor.tokenizer.backend_tokenizer.save(str(target / TOKENIZER))
    np.save(target / MEL_FILTERS, processor.feature_extractor.mel_filters.astype(np.float32))


def _digest(files: Iterable[Path]) -> str:
    """Return a digest of the files' names and content."""
    digest = xxhash.xxh3_128()
    for path in sorted(files):
        digest.update(f"{path.name}\0{path.stat().st_size}\0".encode())
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
    return digest.hexdigest()
