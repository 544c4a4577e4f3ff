"""Serves a review on loopback, until it is interrupted."""

import secrets
import socket
from collections.abc import Callable

import uvicorn

from speechbuild.errors import RecipeError
from speechbuild.review.routes import make_app
from speechbuild.review.session import Review

_HOST = "127.0.0.1"


def serve(review: Review, port: int, announce: Callable[[str], None]) -> None:
    """Listen on a port, or on any free one for 0, and call `announce` with the page's address."""
    try:
        listener = socket.create_server((_HOST, port))
    except OSError as error:
        raise RecipeError(f"--port {port}: {error.strerror}. Choose another port.") from None
    # asyncio leaves this off for a socket that it is given, and each answer would wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    token = secrets.token_hex(16)
    config = uvicorn.Config(
        make_app(review, token),
        ws="none",
        lifespan="off",
        proxy_headers=False,
        # A request's path has the token.
        access_log=False,
        log_level="warning",
        timeout_graceful_shutdown=2,
    )
    try:
        with listener:
            announce(f"http://{_HOST}:{listener.getsockname()[1]}/{token}/")
            uvicorn.Server(config).run([listener])
    finally:
        review.rebuilder.stop()
