"""The logger `tegula`. Until a program has imported `logging`, nobody can be listening."""

from __future__ import annotations

import sys
from typing import Any

_DEBUG, _INFO = 10, 20


def is_on(level: int = _INFO) -> bool:
    logging = sys.modules.get("logging")
    return logging is not None and logging.getLogger("tegula").isEnabledFor(level)


def _log(level: int, message: str, fields: dict[str, Any]) -> None:
    if is_on(level):
        sys.modules["logging"].getLogger("tegula").log(level, "%s", message, extra=fields)


def debug(message: str) -> None:
    _log(_DEBUG, message, {})


def info(message: str, **fields: Any) -> None:
    """`fields` become attributes of the log's record."""
    _log(_INFO, message, fields)
