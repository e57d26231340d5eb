"""Runs Phoenix without its gRPC server, which would listen on every interface whatever PHOENIX_HOST says.

A script for Phoenix's own environment, where jth is not installed.
"""

import sys
from functools import partial
from importlib import import_module
from typing import Any


def _disabled(server: Any, *arguments: Any, **options: Any) -> Any:
    return server(*arguments, **options | {"disabled": True})


if __name__ == "__main__":
    app: Any = import_module("phoenix.server.app")
    app.GrpcServer = partial(_disabled, app.GrpcServer)
    sys.argv[1:] = ["serve"]
    import_module("phoenix.server.main").main()
