"""MLflow's pages, for `jegal ui`."""

import json
import logging
import os
import secrets
import socket
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress

import uvicorn
from starlette.applications import Starlette
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Mount
from starlette.types import ASGIApp, Receive, Scope, Send

from jegal.errors import JegalError
from jegal.registry.client import Registry
from jegal.registry.moving import ARTIFACTS
from jegal.registry.store import one_line_errors, using_mlflow, without_password
from jegal.registry.upgrading import upgrade
from jegal.storage import Location

log = logging.getLogger(__name__)

_HOST = "127.0.0.1"
_USUAL_PORT = 5000
_REGISTRY_PAGE = "/#/models"
# MLflow keeps these choices in the browser. Without them it opens with the menu for prompts and
# traces, behind an advertisement and beside its assistant.
_CHOICES = {
    "mlflow.workflowType_v1": "machine_learning",
    "_mlflow_model_registry_promo_modal_dismissed_v1": True,
    "mlflow.assistant.fab.autoOpenedOnFirstLoad_v1": True,
}
_START_PAGE = f"""<!doctype html><title>jegal</title><link rel="icon" href="data:,"><script>
for (const [key, value] of Object.entries({json.dumps(_CHOICES)}))
  localStorage.setItem(key, JSON.stringify(value));
location.replace("{_REGISTRY_PAGE}");
</script>"""


def show_registry(workspace: Location, port: int | None, show: Callable[[str], None]) -> None:
    """Call `show` with the page's address. A database is then served until Ctrl-C."""
    registry = Registry(workspace, create=False)
    if registry.uri.startswith(("http:", "https:")):
        show(without_password(registry.uri).rstrip("/") + _REGISTRY_PAGE)
        return
    with _listen(port) as listener, using_mlflow():
        if registry.database:
            upgrade(registry, registry.database)
        token, port = secrets.token_urlsafe(), listener.getsockname()[1]
        app = _only_with(token, f"jegal-{port}", _app(registry.uri, workspace))
        config = uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=2)
        address = f"http://{_HOST}:{port}/jegal?token={token}"
        with suppress(KeyboardInterrupt):
            log.info("Serving %s. Press Ctrl-C to stop.", without_password(registry.uri))
            # In a thread, since opening some browsers returns only when they are closed.
            threading.Thread(target=show, args=[address], daemon=True).start()
            uvicorn.Server(config).run([listener])


def _app(uri: str, workspace: Location) -> Starlette:
    """`mlflow server` can add no page and leave none out, so its application is mounted here."""
    with one_line_errors(), warnings.catch_warnings(action="ignore"):
        from mlflow.server.fastapi_app import create_fastapi_app
        from mlflow.server.handlers import initialize_backend_stores

        initialize_backend_stores(uri, uri, str(workspace / ARTIFACTS))
        pages = create_fastapi_app()
    return Starlette(
        routes=[
            # The assistant would run commands for anyone on this machine.
            Mount("/ajax-api/3.0/mlflow/assistant", Response(status_code=404)),
            Mount("/", pages),
        ]
    )


def _only_with(token: str, cookie: str, app: ASGIApp) -> ASGIApp:
    """Any account on this machine can reach loopback, and MLflow's pages can delete models."""

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        answer = app
        if scope["type"] != "lifespan":
            request = HTTPConnection(scope)
            given = request.query_params.get("token") or request.cookies.get(cookie, "")
            if not secrets.compare_digest(given.encode(), token.encode()):
                answer = PlainTextResponse("Open the address that `jegal ui` printed.", 403)
            elif scope["path"] == "/jegal":
                answer = start = HTMLResponse(_START_PAGE)
                start.set_cookie(cookie, token, httponly=True, samesite="lax")
        await answer(scope, receive, send)

    return guarded


def _listen(port: int | None) -> socket.socket:
    """On the given port, or else on the usual one, or else on any."""
    for candidate in (port,) if port else (_USUAL_PORT, 0):
        try:
            return socket.create_server((_HOST, candidate))
        except OSError as error:
            reason = os.strerror(error.errno or 0)
    raise JegalError(f"port {candidate} cannot be used ({reason}): choose another --port")
