"""Lhotse Shar: cuts.000000.jsonl.gz has the cuts, and files of the same number have their data."""

import os
import re
from functools import cached_property
from pathlib import Path
from typing import Any

from speechbuild import BadRow, Recording
from speechbuild_corpora.reading.json_rows import read_json_rows
from speechbuild_corpora.reading.tars import EXTENSIONS, members_by_name

_CUTS = re.compile(r"cuts(\.\d+)?\.jsonl(\.gz)?")


def is_shar(folder: Path) -> bool:
    """Tell whether a folder has numbered cuts, or cuts with a tar of their recordings."""
    if any(folder.glob("cuts.[0-9]*.jsonl*")):
        return True
    return any(folder.glob("cuts.jsonl*")) and any(folder.glob("recording.t*"))


class Shard:
    """The files that belong to one manifest of cuts. Each is read when a cut first needs it."""

    def __init__(self, cuts: Path) -> None:
        self._cuts = cuts
        found = _CUTS.fullmatch(cuts.name)
        self._number = (found[1] or "") if found else None

    def recording_of(self, cut_id: str) -> Recording:
        """Return a cut's audio. Raise ValueError if the shard's tar lacks it."""
        if not self._tar.exists():
            return Recording(self._tar)
        if cut_id not in self._members:
            raise ValueError(f"its audio is not in {self._tar.name}, which may be cut short")
        return Recording(self._tar, member=self._members[cut_id])

    def custom_of(self, cut_id: str) -> dict[str, Any]:
        """Return a cut's values in files such as label.000000.jsonl.gz."""
        return self._customs.get(cut_id, {})

    @cached_property
    def _tar(self) -> Path:
        if self._number is None:
            raise ValueError("its audio is in Shar, whose cuts are named like cuts.000000.jsonl.gz")
        names = [self._cuts.with_name(f"recording{self._number}{each}") for each in EXTENSIONS]
        return next(filter(Path.exists, names), names[0])

    @cached_property
    def _members(self) -> dict[str, str]:
        members = members_by_name(self._tar).items()
        others = (".json", ".nodata", ".nometa")
        return {os.path.splitext(name)[0]: at for name, at in members if not name.endswith(others)}

    @cached_property
    def _customs(self) -> dict[str, dict[str, Any]]:
        customs: dict[str, dict[str, Any]] = {}
        if not self._number:
            return customs
        for file in sorted(self._cuts.parent.glob(f"[!.]*{self._number}.jsonl*")):
            field = file.name.partition(".")[0]
            if field == "cuts":
                continue
            for item in read_json_rows(file):
                if not isinstance(item, BadRow) and item[1].keys() >= {"cut_id", field}:
                    customs.setdefault(str(item[1]["cut_id"]), {})[field] = item[1][field]
        return customs
