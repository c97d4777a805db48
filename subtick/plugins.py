"""Importing a class that the user names as `module:Class`."""

import importlib
import sys
from pathlib import Path

from subtick.errors import InputError


def is_class_name(name: str) -> bool:
    module, _, attribute = name.partition(":")
    return attribute.isidentifier() and all(part.isidentifier() for part in module.split("."))


def import_class(name: str) -> type:
    """The class `module:Class`, where the module is installed or lies in the working folder."""
    module_name, _, attribute = name.partition(":")
    if module_name.endswith(".py"):
        raise InputError(f"name the module without .py, as {module_name[:-3]}:{attribute}")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        raise InputError(
            f"cannot import {name}: {error}; run from the folder that holds the module"
        ) from error
    found = getattr(module, attribute, None)
    if not isinstance(found, type):
        raise InputError(f"{module_name} has no class named {attribute!r}")
    return found
