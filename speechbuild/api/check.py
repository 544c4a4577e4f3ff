"""Checks validate a dataset before it is published."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, ClassVar

from speechbuild.api.plugin import Plugin


class CheckFailed(Exception):
    """The dataset must not be published. The message should name the utterances at fault."""

    #: What `speechbuild validate` keeps beside the message.
    findings: Mapping[str, Any] = MappingProxyType({})

    def __init__(self, *args: object, findings: Mapping[str, Any] | None = None) -> None:
        super().__init__(*args)
        self.findings = findings or {}


class Check(Plugin):
    """Examines a staged dataset. A failure keeps the dataset from being published."""

    #: Whether to run on a GPU where there is one.
    gpu: ClassVar[bool] = False

    def run(self, dataset: Any, device: str) -> Mapping[str, Any]:
        """Return findings for validation.json, or raise CheckFailed.

        `dataset` is a `speechbuild.Dataset`. That class is built on the plugins' registry, so it
        cannot be imported here.

        Three findings have a meaning. A build shows `summary` and each of `warnings`, and
        `speechbuild validate` starts from `settings`.
        """
        raise NotImplementedError
