"""Takes credentials and terminal controls out of text that is shown or stored."""

import os
import re
from typing import Any

from speechbuild.digests import digest_of

# A password may hold a space, or a slash, as half of AWS's do. A port is no password.
_USER = re.compile(
    r"(?<=://)(?:[^/\s:@]*:(?!\d+/)[^\s/@]*/[^\s@]*|[^/\s]*|[^/\s:@]*:(?!\d+\b|\s)[^/@\n]*)@"
)
# Signed URLs have theirs in the query. People type spaces in the path before it.
_QUERY = re.compile(
    r"""(?i)(\bhttps?://(?:[^\s?]*|[^?\n]*(?=\?[\w.%-]+=)))\?([^\s"]*[^\s'":;,.)])?"""
)
# The parameters that change each time that a URL is signed: S3, Google, CloudFront, Azure, others.
_SIGNING = re.compile(
    r"(?i)x-(amz|goog)-.*|.*(sig|signature|token|key|keyid|accessid|secret|password|auth|hmac)"
    r"|expires?|exp|policy|key-pair-id|s[eimprstv]|spr|sip|srt|sdd|sk(oid|tid|[tesv])"
)
_VARIABLES = re.compile(r"(AWS|AZURE|FSSPEC|HF)_\w*(KEY|KEY_ID|SECRET|TOKEN|PASSWORD)")
_SHORTEST_SECRET = 8
# Controls, and the marks that would reverse the text around them.
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def redact_urls(text: str) -> str:
    return _QUERY.sub(r"\1", _USER.sub("", text)) if "://" in text else text


def redact_id(name: str) -> str:
    """Return an id without a URL's credentials.

    What else its query holds may tell two clips apart, or be a secret, so it becomes a digest.
    """
    return _QUERY.sub(_digest_query, _USER.sub("", name)) if "://" in name else name


def _digest_query(url: re.Match[str]) -> str:
    parameters = filter(None, (url[2] or "").split("&"))
    lasting = [each for each in parameters if not _SIGNING.fullmatch(each.partition("=")[0])]
    return f"{url[1]}#{digest_of(lasting)[:16]}" if lasting else url[1]


def redact_values(value: Any) -> Any:
    """Of every string in a JSON value."""
    if isinstance(value, dict):
        return {key: redact_values(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(redact_values, value))
    return redact_urls(value) if isinstance(value, str) else value


def redact(message: str) -> str:
    """Make a message fit to show. A server's error may repeat the keys in the environment."""
    for name, value in os.environ.items():
        if len(value) >= _SHORTEST_SECRET and _VARIABLES.fullmatch(name):
            message = message.replace(value, "***")
    return "\n".join(map(inert, redact_urls(message).split("\n")))


def inert(text: object) -> str:
    """Spell out control characters, so that a name or a transcript cannot drive the terminal."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], str(text))
