"""Serves the studio to this machine alone."""

import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import click
import uvicorn
from starlette.types import ASGIApp

from animator.cli.studio.guard import HOST

_USUAL_PORTS = range(7860, 7960)
_GRACE_SECONDS = 1  # for requests under way at the end; a paused player never finishes its own


@contextmanager
def serving(app: ASGIApp, port: int | None) -> Iterator[str]:
    """Serve from another thread for the length of the block, and yield the page's address."""
    with _listen(port) as listener:
        config = uvicorn.Config(
            app, log_config=None, ws="none", lifespan="off", timeout_graceful_shutdown=_GRACE_SECONDS
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=[[listener]], name="animator-server")
        address = f"http://{HOST}:{listener.getsockname()[1]}/"
        thread.start()
        try:
            yield address
        finally:
            logging.getLogger("uvicorn.error").disabled = True  # or each request that is cut short prints a trace
            server.should_exit = True
            thread.join()


def _listen(port: int | None) -> socket.socket:
    for number in [port] if port else _USUAL_PORTS:
        try:
            listener = socket.create_server((HOST, number))
        except OSError:
            continue
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)  # or each small answer waits 40 ms
        return listener
    raise click.ClickException(f"Port {port or _USUAL_PORTS[0]} is in use. Choose another with --port.")
