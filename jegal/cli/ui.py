"""Opening the registry in a browser."""

import webbrowser
from typing import Annotated

from cyclopts import Parameter, validators

from jegal.cli.options import Workspace


def ui(
    *,
    port: Annotated[int | None, Parameter(validator=validators.Number(gte=1, lte=65535))] = None,
    no_browser: bool = False,
    workspace: Workspace = None,
) -> None:
    """Open the registry in a browser: each model's scores, its curves, and a sweep's trials.

    Parameters
    ----------
    port
        Where to serve a workspace's registry, on 127.0.0.1. By default 5000, if that is free.
    no_browser
        Only print the address.
    """
    from jegal.registry.ui import show_registry
    from jegal.workspace import workspace_at

    def show(address: str) -> None:
        print(address, flush=True)
        if not no_browser:
            webbrowser.open(address)

    show_registry(workspace_at(workspace), port, show)
