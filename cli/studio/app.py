"""The addresses that the page talks to."""

import functools
import json
import mimetypes
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

import animator
from animator.cli.studio import previews
from animator.cli.studio.forms import describe_forms
from animator.cli.studio.guard import GUARDS, INERT
from animator.cli.studio.jobs import Visit
from animator.cli.studio.orders import Order
from animator.cli.studio.workshop import Workshop
from animator.core.errors import OptionError
from animator.core.limits import MOST_UPLOAD_BYTES
from animator.formats.files import explain_write_errors

_PAGE = Path(__file__).with_name("page")
_MOST_REQUEST_BYTES = 4_000_000  # of an order, or of a camera's frame

Handler = Callable[[Workshop, Visit, Request], Awaitable[Response]]


def build_app(workshop: Workshop, examples: Mapping[str, Path]) -> Starlette:
    """Return the studio as a web application."""
    mimetypes.add_type("text/javascript", ".js")  # Windows' registry often says otherwise, and modules then fail

    async def about(request: Request) -> Response:
        return JSONResponse(describe_forms() | {"examples": list(examples), "mostBytes": MOST_UPLOAD_BYTES})

    async def example(request: Request) -> Response:
        if (path := examples.get(request.path_params["name"])) is None:
            raise HTTPException(404)
        return FileResponse(path)

    async def open_visit(request: Request) -> Response:
        return JSONResponse(workshop.open_visit())

    def of_visit(method: str, path: str, handler: Handler, most_bytes: int = _MOST_REQUEST_BYTES) -> Route:
        async def answer(request: Request) -> Response:
            if (visit := workshop.visits.get(request.path_params["visit"])) is None:
                return JSONResponse({"message": "The studio was restarted. Reload this page."}, 410)
            try:
                return await handler(workshop, visit, request)
            except (animator.AnimatorError, ValueError) as error:
                return JSONResponse({"message": visit.explain(error)}, 422)
            except ClientDisconnect:
                return Response(status_code=400)

        return Route(f"/visits/{{visit}}/{path}", answer, methods=[method], max_body_size=most_bytes)

    routes = [
        Route("/about", about),
        Route("/examples/{name}", example),
        Route("/visits", open_visit, methods=["POST"]),
        of_visit("POST", "files", _upload, MOST_UPLOAD_BYTES),
        of_visit("GET", "files/{file}", _download),
        of_visit("GET", "jobs", _jobs),
        of_visit("POST", "jobs", _submit),
        of_visit("POST", "jobs/{job}/cancel", _cancel),
        of_visit("POST", "preview", functools.partial(_preview, previews.edited)),
        of_visit("POST", "labels", functools.partial(_preview, previews.label_map)),
        of_visit("POST", "live", _follow),
        Mount("/", StaticFiles(directory=_PAGE, html=True)),
    ]
    return Starlette(routes=routes, middleware=GUARDS)


async def _upload(workshop: Workshop, visit: Visit, request: Request) -> Response:
    file = visit.files.add(request.query_params.get("name") or "file")
    try:
        with explain_write_errors(file.path), file.path.open("wb") as stored:
            async for piece in request.stream():
                stored.write(piece)
        if "inspect" in request.query_params:
            await workshop.do(file.inspect, workshop.compute["device"])
    except BaseException:
        file.delete()
        raise
    return JSONResponse(file.as_json())


async def _download(workshop: Workshop, visit: Visit, request: Request) -> Response:
    file = visit.files[request.path_params["file"]]
    if not (path := file.thumbnail if "thumbnail" in request.query_params else file.path).is_file():
        raise HTTPException(404)
    return FileResponse(path, headers=INERT)


async def _jobs(workshop: Workshop, visit: Visit, request: Request) -> Response:
    return JSONResponse([job.as_json() for job in visit.jobs])


async def _submit(workshop: Workshop, visit: Visit, request: Request) -> Response:
    if (order := _order(workshop, visit, await request.json())).task == "live":
        raise OptionError("Live frames are not jobs.")
    visit.submit(order)
    return await _jobs(workshop, visit, request)


async def _cancel(workshop: Workshop, visit: Visit, request: Request) -> Response:
    for job in visit.jobs:
        if job.id == request.path_params["job"]:
            visit.cancel(job)
    return await _jobs(workshop, visit, request)


async def _preview(draw: Callable[[Order], Response], workshop: Workshop, visit: Visit, request: Request) -> Response:
    return await workshop.do(draw, _order(workshop, visit, await request.json()))


async def _follow(workshop: Workshop, visit: Visit, request: Request) -> Response:
    given = request.query_params
    order, seconds = _order(workshop, visit, json.loads(given.get("order", ""))), float(given.get("seconds", ""))
    follow = functools.partial(previews.followed, resets="reset" in given)
    return await workshop.do(follow, order, await request.body(), seconds)


def _order(workshop: Workshop, visit: Visit, request: Any) -> Order:
    try:
        return Order(request, visit.files, workshop.compute)
    except (KeyError, TypeError, AttributeError) as error:
        raise OptionError("The studio cannot read this request. Reload the page.") from error
