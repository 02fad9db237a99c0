"""Libraries that only some features need."""

import importlib
from typing import Any

from .errors import UserError


def import_extra(module: str, extra: str, purpose: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UserError(
            f'{purpose} needs {module}, which is not installed. In the project\'s folder, run: pip install ".[{extra}]"'
        ) from error
