"""The page's requests. Each is a POST of a JSON object, but for sounds, pictures and the page."""

import threading
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from speechbuild import report
from speechbuild.errors import SpeechbuildError, describe
from speechbuild.report.media import spectrogram_jpeg
from speechbuild.review.dataset import Outdated, ReviewedDataset
from speechbuild.review.guard import Guard
from speechbuild.review.histograms import bound_for, histograms
from speechbuild.review.session import ClipChoice, Review
from speechbuild.review.sounds import NoAudio, as_wav
from speechbuild.review.views import Query

Place = Annotated[int, Meta(ge=0)]
Endpoint = Callable[[Request], Awaitable[Response]]


class _Asked(Struct, frozen=True, forbid_unknown_fields=True):
    """The keys that any request may have."""

    #: The version of the dataset that the page shows.
    version: str | None = None
    query: Query = Query()
    #: The source and the id of the clip at which a view should start, or that an undo is for.
    wanted: tuple[str, str] | None = None
    view: str = ""
    offset: Place = 0
    number: Place = 0
    field: str = ""
    low: float | None = None
    high: float | None = None
    choice: ClipChoice | None = None
    text: str = ""
    speaker: str = ""
    at: str = ""
    accept_changes: bool = False


def make_app(review: Review, token: str) -> ASGIApp:
    """Return the server of a review, which has everything under `/TOKEN/`."""
    lock = threading.Lock()

    def dataset(asked: _Asked) -> ReviewedDataset:
        return review.dataset(asked.version)

    def bound(asked: _Asked) -> object:
        current = dataset(asked)
        return bound_for(current.clips, current.marks, asked.field, asked.low, asked.high)

    def prepare(version: str) -> Response:
        with lock:
            current = review.dataset(version)
        current.places()
        current.clips.near([])
        return _json(None)

    def decide(asked: _Asked) -> object:
        if asked.choice is None:
            raise ValueError("the request has no `choice`")
        return review.decide(asked.choice)

    calls: dict[str, Callable[[_Asked], object]] = {
        "state": lambda _: review.state(),
        "view": lambda asked: dataset(asked).open_view(asked.query, asked.wanted),
        "page": lambda asked: dataset(asked).page(asked.view, asked.offset),
        "clip": lambda asked: dataset(asked).clip(_within(dataset(asked), asked.number)),
        "histograms": lambda asked: histograms(dataset(asked).clips),
        "bound": bound,
        "speakers": lambda asked: dataset(asked).speakers(asked.text),
        "decide": decide,
        "drop-view": lambda asked: review.drop_view(asked.view, asked.text),
        "rename-speaker": lambda asked: review.rename_speaker(asked.speaker, asked.text),
        "undo": lambda asked: review.undo(asked.at, asked.wanted),
        "rebuild": lambda asked: review.rebuild(accept_changes=asked.accept_changes),
    }

    def call(name: str, body: bytes) -> Response:
        if name not in calls:
            return _json({"error": f"there is no call {name!r}"}, 404)
        asked = msgspec.json.decode(body or b"{}", type=_Asked)
        with lock:
            return _json(calls[name](asked))

    def media(version: str, number: int, name: str) -> Response:
        with lock:
            current = review.dataset(version)
        # Outside the lock, so that a slow source holds up no decision.
        return _media(current, _within(current, number), name)

    async def answer_call(request: Request) -> Response:
        return await _answer(call, request.path_params["name"], await request.body())

    async def answer_media(request: Request) -> Response:
        return await _answer(media, *request.path_params.values())

    async def answer_prepare(request: Request) -> Response:
        return await _answer(prepare, request.path_params["version"])

    # The dataset is read while the browser loads the page.
    threading.Thread(target=call, args=("state", b""), daemon=True).start()
    static = Path(__file__).with_name("static")
    report_style = Path(report.__file__).with_name("templates") / "report.css"
    routes = [
        Route("/api/{name}", answer_call, methods=["POST"]),
        Route("/media/{version}/{number:int}/{name}", answer_media),
        Route("/prepare/{version}", answer_prepare, methods=["POST"]),
        Route("/report.css", lambda _: FileResponse(report_style)),
        Mount("/", StaticFiles(directory=static, html=True)),
    ]
    return Guard(Starlette(routes=[Mount(f"/{token}", routes=routes)]), token)


def _media(dataset: ReviewedDataset, number: int, name: str) -> Response:
    field = name.removesuffix(".wav")
    if name == "audio.wav":
        content, kind = as_wav(dataset.sounds.audio(number)), "audio/wav"
    elif name == "spectrogram.jpg":
        content, kind = spectrogram_jpeg(dataset.sounds.audio(number)), "image/jpeg"
    elif field in dataset.reconstructions and dataset.clips.is_kept[number]:
        reconstruct = dataset.reconstructions[field]
        fields = list(filter(reconstruct.reads, dataset.clips.info["fields"]))
        audio = reconstruct(dataset.sounds.sample(number, fields))
        content, kind = as_wav(audio), "audio/wav"
    else:
        raise NoAudio(f"this clip has no {name}")
    return Response(content, media_type=kind, headers={"Cache-Control": "private, max-age=600"})


def _within(dataset: ReviewedDataset, number: int) -> int:
    if number >= len(dataset.clips):
        raise NoAudio(f"the dataset has no clip {number}")
    return number


async def _answer(handler: Callable[..., Response], *arguments: Any) -> Response:
    """Run a handler in a thread, and turn what it raises into a message for the page."""
    try:
        return await run_in_threadpool(handler, *arguments)
    except Outdated:
        return _json({"error": "the dataset has changed"}, 409)
    except NoAudio as error:
        return _json({"error": str(error)}, 404)
    except (SpeechbuildError, ValueError) as error:
        return _json({"error": str(error)}, 400)
    except Exception as error:
        return _json({"error": describe(error)}, 500)


def _json(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")
