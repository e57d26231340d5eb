"""Long-term memory for coding agents. `jth.connect()` is the way in; docs/python.md describes it."""

# Hooks import this package too, so it loads nothing, not even `typing`, until a name is asked for.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from jth.api import (
        AccessError,
        DatabaseError,
        InputError,
        JthError,
        Memory,
        NotFoundError,
        Statement,
        __version__,
        connect,
    )

__all__ = [
    "AccessError",
    "DatabaseError",
    "InputError",
    "JthError",
    "Memory",
    "NotFoundError",
    "Statement",
    "__version__",
    "connect",
]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'jth' has no attribute {name!r}")
    from jth import api

    return getattr(api, name)
