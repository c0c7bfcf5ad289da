"""Report a controller's init phases to the truready sidecar, and elect a leader.

Names load on first use: the liveness probe needs no gRPC, and `Phases` needs no aiohttp.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from truready_controller._elector import Elector
    from truready_controller._phases import Phases
    from truready_controller._step import Step

__all__ = ["Elector", "Phases", "Step"]


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        try:
            return getattr(import_module(f"{__name__}._{name.lower()}"), name)
        except ModuleNotFoundError as error:
            if error.name not in ("aiohttp", "pydantic"):
                raise
            hint = f"{name} needs {error.name}: install the extra truready-controller[elector]"
            raise ModuleNotFoundError(hint, name=error.name) from None
