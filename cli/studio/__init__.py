"""`animate studio`: the same jobs, in a browser."""

import os
import shutil
import tempfile
import time
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import click

from animator.api.options import ComputeOptions
from animator.cli import options

_HOST, _PORTS = "127.0.0.1", click.IntRange(1, 65535)


@click.command()
@click.option("--port", type=_PORTS, help="On this machine only.  [default: the first free from 7860]")
@click.option("--browser/--no-browser", default=True, help="Open the page.")
@click.option("--examples", type=options.PATH, default="examples", help="A folder with source.jpg and driver.mp4.")
@options.of(ComputeOptions)
def studio(port: int | None, browser: bool, examples: Path, **compute: Any) -> None:
    """Animate, edit, remix and report in a browser. It is an extra."""
    with tempfile.TemporaryDirectory(prefix="animator-studio-", ignore_cleanup_errors=True) as folder:
        # Gradio reads its settings on import, and a user's own could open it to others.
        for name in [name for name in os.environ if name.startswith("GRADIO_")]:
            del os.environ[name]
        os.environ.update(GRADIO_TEMP_DIR=folder, GRADIO_ANALYTICS_ENABLED="False", HF_HUB_DISABLE_TELEMETRY="1")
        os.environ["GRADIO_EXAMPLES_CACHE"] = folder
        try:
            from starlette.middleware import Middleware
            from starlette.middleware.trustedhost import TrustedHostMiddleware

            with _without_proxies():  # Gradio makes a client on import, which fails for a SOCKS proxy
                from animator.cli.studio.jobs import Jobs
                from animator.cli.studio.page import build_page
        except ImportError as error:
            install = 'In animator\'s folder, run: pip install ".[studio]"'
            raise click.ClickException(f"The studio cannot be imported ({error}). {install}") from error
        page = build_page(jobs := Jobs(Path(folder), compute), examples)
        try:
            with _without_proxies():  # Gradio calls its own server as it starts
                _, address, _ = page.launch(
                    server_name=_HOST,
                    server_port=port,
                    share=False,
                    quiet=True,
                    prevent_thread_lock=True,
                    footer_links=[],
                    run_history=False,
                    enable_monitoring=False,
                    # A web page could otherwise reach it, under a name of its own that points here.
                    app_kwargs={"middleware": [Middleware(TrustedHostMiddleware, allowed_hosts=[_HOST, "localhost"])]},
                )
        except OSError as error:
            raise click.ClickException(f"Port {port or 7860} is in use. Choose another with --port.") from error
        with suppress(KeyboardInterrupt):
            click.echo(f"The studio is at {address}. Ctrl-C stops it, and removes its uploads and results.", err=True)
            if browser:
                webbrowser.open(address)
            while True:
                time.sleep(0.2)  # on Windows, Ctrl-C cannot interrupt a wait for a lock or an event
        jobs.cancel_all()
        shutil.rmtree(folder, ignore_errors=True)  # at once, as closing can take longer than Windows allows
        page.close(verbose=False)


@contextmanager
def _without_proxies() -> Iterator[None]:
    """Turn proxies off for the block only, as the browser that is opened next inherits the environment."""
    before, os.environ["no_proxy"] = os.environ.get("no_proxy"), "*"
    try:
        yield
    finally:
        del os.environ["no_proxy"]
        os.environ.update({} if before is None else {"no_proxy": before})
