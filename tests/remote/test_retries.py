"""Which errors of the protocols' libraries are retried."""

import errno
import http.client
import importlib
import ssl

import aiohttp
import botocore.exceptions
import botocore.parsers
import huggingface_hub
import pytest
import requests

from speechbuild.remote import retries

URL = "s3://bucket/clip.wav"
#: The HTTP library of the installed huggingface_hub.
HUB_CLIENT = importlib.import_module(
    type(huggingface_hub.get_session()).__module__.partition(".")[0]
)


class ConnectionSettingsWrong(Exception):
    """Its name alone suggests a network's fault."""


@pytest.fixture
def fail_once(monkeypatch):
    """Give a function that makes a retried call, whose first try raises an error."""
    monkeypatch.setattr(retries, "_FIRST_PAUSE", 0)

    def fail_once(error):
        errors = [error]

        def call():
            if errors:
                raise errors.pop()
            return "content"

        return retries.with_retries(URL, call)

    return fail_once


@pytest.mark.parametrize(
    "error",
    [
        ConnectionResetError(),
        TimeoutError(),
        OSError(errno.EHOSTUNREACH, "no route"),
        http.client.IncompleteRead(b""),
        aiohttp.ServerDisconnectedError(),
        aiohttp.ClientPayloadError(),
        botocore.exceptions.ConnectionClosedError(endpoint_url=URL),
        botocore.exceptions.EndpointConnectionError(endpoint_url=URL),
        botocore.exceptions.IncompleteReadError(actual_bytes=1, expected_bytes=2),
        botocore.exceptions.ReadTimeoutError(endpoint_url=URL),
        botocore.parsers.ResponseParserError(),
        HUB_CLIENT.ConnectError("refused"),
        HUB_CLIENT.ReadTimeout("silent"),
        requests.ConnectionError(),
    ],
    ids=lambda error: type(error).__name__,
)
def test_a_lost_connection_a_timeout_or_a_cut_response_is_retried(fail_once, error):
    assert fail_once(error) == "content"


@pytest.mark.parametrize(
    "error",
    [
        ssl.SSLCertVerificationError(),
        botocore.exceptions.SSLError(endpoint_url=URL, error="expired"),
        requests.exceptions.SSLError(),
        botocore.exceptions.NoCredentialsError(),
        ConnectionSettingsWrong(),
    ],
    ids=lambda error: type(error).__name__,
)
def test_any_other_error_is_raised_at_once(fail_once, error):
    with pytest.raises(OSError, match=f"{type(error).__name__}.*{URL}"):
        fail_once(error)
