"""A sample as indexing a dataset gives it: a dict that a notebook shows with a player."""

import base64
from html import escape
from typing import Any

import numpy as np

from speechbuild.audio import Audio, encode_flac


class PlayableSample(dict[str, Any]):
    """A sample's fields."""

    def _repr_html_(self) -> str:
        rows = "".join(
            f'<tr><th>{escape(name)}</th><td dir="auto">{escape(describe_value(value))}</td></tr>'
            for name, value in self.items()
        )
        return f"{self._player()}<table>{rows}</table>"

    def _player(self) -> str:
        samples = self.get("audio")
        if not (isinstance(samples, np.ndarray) and self.get("sample_rate")):
            return ""
        content = base64.b64encode(encode_flac(Audio(samples, self["sample_rate"]))).decode()
        return f'<audio controls src="data:audio/flac;base64,{content}"></audio>'


def describe_value(value: Any) -> str:
    """Return a scalar as text, or an array's type, shape and range."""
    if not isinstance(value, np.ndarray):
        return str(value)
    extent = f", from {value.min().item():g} to {value.max().item():g}" if value.size else ""
    return f"{value.dtype} {value.shape}{extent}"
