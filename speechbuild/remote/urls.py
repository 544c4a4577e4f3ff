"""The text of URLs: taking them apart, joining, encoding, and leaving out their credentials."""

import posixpath
import re
from typing import NamedTuple
from urllib.parse import quote

# A chain begins with a protocol that reads another: `simplecache::s3://a` or `zip://b::s3://a.zip`.
# In any other URL, `::` is part of a file's name or of an IPv6 address.
_CHAIN = re.compile(r"(\w+|(zip|tar|libarchive|reference|dir|\w*cached?)://.*)::")
# The second form is a password with an unescaped `/`, `?` or `#`. A port is no password.
_USER = re.compile(r"(?<=://)(?:[^/?#]*|[^/?:@\[]*:(?!\d+(?:[/?#]|$))[^@]*)@")
# What RFC 3986 allows in a path or a query, beside letters, digits and `_.-~`.
_ALLOWED = "/?:@!$&'()*+,;=%"
_LONE_PERCENT = re.compile(r"%(?![0-9A-Fa-f]{2})")


class UrlParts(NamedTuple):
    #: The protocol and the host or bucket, with any user and password.
    origin: str
    path: str
    #: With its `?`. Only HTTP has one.
    query: str


def is_http(url: str) -> bool:
    """Tell whether the URL is one of HTTP or HTTPS."""
    return url.startswith(("http://", "https://"))


def is_chain(url: str) -> bool:
    """Tell whether the URL is a chain of fsspec's protocols."""
    return "::" in url and _CHAIN.match(url) is not None


def split(url: str) -> UrlParts:
    """Return the parts of a URL, which add up to the URL again."""
    scheme, _, rest = url.partition("://")
    mark = query = ""
    if is_http(url):
        rest, mark, query = rest.partition("?")
    host, slash, path = rest.partition("/")
    return UrlParts(f"{scheme}://{host}", slash + path, mark + query)


def join(folder: str, name: str) -> str:
    """Return the URL of a file in a folder. The folder's query stays at the end."""
    if is_chain(folder):
        links = folder.split("::")
        # The path is that of the first link that has one.
        first = next(number for number, link in enumerate(links) if "://" in link)
        links[first] = join(links[first], name)
        return "::".join(links)
    origin, path, query = split(folder)
    if is_http(folder):
        name = quote(name)
    if origin.endswith("://") and not path:
        return origin + name
    return f"{origin}{path.rstrip('/')}/{name}{query}"


def encode(url: str) -> str:
    """Percent-encode what an HTTP URL may not hold, such as spaces and non-ASCII letters.

    Escapes that are there already stay as they are written, since a signature may cover them.
    """
    if not is_http(url):
        return url
    origin, path, query = split(url.partition("#")[0])
    if {".", ".."} & set(path.split("/")):
        path = posixpath.normpath(path)
    target = _LONE_PERCENT.sub("%25", path + query)
    return origin + quote(target, safe=_ALLOWED, errors="surrogateescape")


def without_credentials(url: str) -> str:
    """Return the URL without its user, its password and its query, to be shown or stored."""
    url = _USER.sub("", url)
    if is_http(url) or "::http" in url:
        return url.partition("?")[0]
    return url
