"""Chooses and configures the fsspec file system for a URL."""

import re
from typing import Any

import fsspec

from speechbuild.errors import RecipeError
from speechbuild.extras import require_extra
from speechbuild.remote import urls

_EXTRAS = {"s3": "s3", "s3a": "s3", "http": "http", "https": "http"}


def filesystem_for(url: str) -> tuple[Any, str]:
    """Return the URL's file system, which keeps no listings, and the URL's path in it.

    fsspec reuses a file system within a process, and makes a new one after a fork.
    """
    scheme, _, rest = url.partition("://")
    extra = _EXTRAS.get(scheme.rpartition("::")[2])
    if extra == "s3" and re.match(r"[^/]*[:@]", rest):
        raise RecipeError(
            f"{urls.without_credentials(url)}: S3 takes no credentials or port in a URL. Set "
            "AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL, or use a profile."
        )
    try:
        if urls.is_chain(url):
            return _chained_filesystem(url)
        system = _filesystem(scheme, url)
    except ImportError as error:
        if extra:
            require_extra(extra, urls.without_credentials(url))
        raise RecipeError(
            f"{urls.without_credentials(url)} needs a library that is not installed. {error}"
        ) from None
    return system, system._strip_protocol(url)


def _filesystem(scheme: str, url: str) -> Any:
    if urls.is_http(url):
        from speechbuild.remote import http

        return fsspec.filesystem(scheme, **http.OPTIONS)
    if scheme == "hf":
        from speechbuild.remote.hub import UncachedHubFileSystem

        return UncachedHubFileSystem()
    # fsspec would take `::` in a file's name for a chain.
    return fsspec.url_to_fs(url.replace("::", ":"), use_listings_cache=False)[0]


def _chained_filesystem(url: str) -> tuple[Any, str]:
    options: dict[str, Any] = {"use_listings_cache": False}
    last = url.rpartition("::")[2]
    if urls.is_http(last):
        from speechbuild.remote import http

        options[last.partition("://")[0]] = dict(http.OPTIONS)
    system, path = fsspec.url_to_fs(url, **options)
    return system, path
