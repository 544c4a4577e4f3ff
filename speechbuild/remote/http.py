"""The aiohttp client that fsspec uses for HTTP."""

from typing import Any

import aiohttp
from yarl import URL

from speechbuild.remote import urls

# A request may take any time, as long as the server is never silent for this long.
_STALL_SECONDS = 60


class _Request(aiohttp.ClientRequest):
    """Sends a URL as it was written, also after a redirect.

    By default aiohttp decodes escapes such as %2F and %7E, which breaks a signature.
    """

    def __init__(self, method: str, url: URL, **options: Any) -> None:
        _, path, query = urls.split(urls.encode(str(url)))
        # Only the host is left to yarl, which knows the encoding of international names.
        origin = URL(str(url.origin()))
        super().__init__(method, URL(f"{origin}{path}{query}", encoded=True), **options)


async def _make_client(**configured: Any) -> aiohttp.ClientSession:
    """Return a session. The `client_kwargs` of fsspec's configuration override its options."""
    options: dict[str, Any] = {
        "timeout": aiohttp.ClientTimeout(connect=_STALL_SECONDS, sock_read=_STALL_SECONDS),
        # The proxy variables count only with this.
        "trust_env": True,
        "request_class": _Request,
        "requote_redirect_url": False,
    }
    return aiohttp.ClientSession(**options | configured)


#: For fsspec's HTTPFileSystem.
OPTIONS = {"encoded": True, "get_client": _make_client}
