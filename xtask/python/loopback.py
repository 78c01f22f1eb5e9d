"""Serving an ASGI app on a free loopback port."""

import socket

import uvicorn
from starlette.types import ASGIApp


def serve(app: ASGIApp) -> None:
    """Prints the endpoint's URL, and serves until a signal."""
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"Listening on http://127.0.0.1:{listener.getsockname()[1]}/mcp", flush=True)
    uvicorn.Server(uvicorn.Config(app, timeout_graceful_shutdown=1)).run([listener])
