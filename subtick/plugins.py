"""Importing a class or a function that the user names as `module:name`."""

import importlib
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from subtick.errors import InputError

_HANDED: dict[str, Any] = {}


def is_class_name(name: str) -> bool:
    module, _, attribute = name.partition(":")
    return attribute.isidentifier() and all(part.isidentifier() for part in module.split("."))


def name_of(code: Any) -> str:
    """A name for an object that the user has handed us. In this process, it leads back to it."""
    module = code.__module__ if hasattr(code, "__name__") else "python"
    name = f"{module}:" + re.sub(
        r"\W|^(?=\d)", "_", getattr(code, "__name__", None) or getattr(code, "name", "unnamed")
    )
    _HANDED[name] = code
    return name


def handed(name: object) -> Any:
    """What `name_of` gave this name to, if anything."""
    return _HANDED.get(str(name))


def import_class(name: str) -> type:
    found = _import(name, Path.cwd())
    if not isinstance(found, type):
        raise InputError("{0} has no class named {2!r}".format(*name.partition(":")))
    return found


def import_function(name: str, folder: Path | None = None) -> Callable[..., Any]:
    found = _import(name, folder or Path.cwd())
    if not callable(found):
        raise InputError("{0} has no function named {2!r}".format(*name.partition(":")))
    return found


def _import(name: str, folder: Path) -> Any:
    """`module:name`, where the module is installed or lies in `folder`."""
    if name in _HANDED:
        return _HANDED[name]
    module_name, _, attribute = name.partition(":")
    if module_name.endswith(".py"):
        raise InputError(f"name the module without .py, as {module_name[:-3]}:{attribute}")
    if not is_class_name(name):
        raise InputError(f"name your code as module:name, not as {name!r}")
    if str(folder.absolute()) not in sys.path:
        sys.path.append(str(folder.absolute()))
    try:
        return getattr(importlib.import_module(module_name), attribute, None)
    except ModuleNotFoundError as error:
        raise InputError(
            f"cannot import {name}: {error}; run from the folder that holds the module"
        ) from error
