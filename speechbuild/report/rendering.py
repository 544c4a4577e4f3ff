"""The templates, and the ways in which they show a value. Users' text never becomes markup."""

import json
import re
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from speechbuild.redaction import redact_urls, redact_values

_LONGEST_TEXT = 600
# Controls, and the marks that would reverse the text around them.
_INVISIBLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def render(template: str, **values: Any) -> str:
    """Return the text of one of the templates, filled in with `values`."""
    environment = Environment(
        loader=PackageLoader("speechbuild.report"),
        autoescape=template.endswith(".html"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "shown": shown,
        "duration": duration_text,
        "cell": as_markdown,
        "size": _size,
    }
    return environment.get_template(f"{template}.jinja").render(values)


def shown(value: Any) -> str:
    """Return a value as short text, without credentials or invisible characters."""
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        is_whole = isinstance(value, int) or 1000 <= abs(value) < 1e12
        return f"{round(value):,}" if is_whole else f"{value:.4g}"
    text = value if isinstance(value, str) else json.dumps(redact_values(value), ensure_ascii=False)
    text = redact_urls(text)
    if len(text) > _LONGEST_TEXT:
        text = f"{text[:_LONGEST_TEXT]}…"
    return _INVISIBLE.sub(lambda found: ascii(found[0])[1:-1], text)


def duration_text(seconds: float) -> str:
    """Return a duration in hours, minutes or seconds, whichever reads best."""
    if seconds >= 3600:
        return f"{seconds / 3600:,.2f} h"
    if seconds >= 100:
        return f"{seconds / 60:.1f} min"
    return f"{seconds:.1f} s"


def _size(count: int) -> str:
    if count >= 1e9:
        return f"{count / 1e9:,.1f} GB"
    return f"{count / 1e6:,.1f} MB"


def as_markdown(value: Any) -> str:
    """Return a value as one line of text, with Markdown's special characters escaped."""
    return re.sub(r"[][\\`*<>|&#~$]|\b_|_\b", r"\\\g<0>", " ".join(shown(value).split()))
