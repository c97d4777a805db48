"""The two ways in which we compile a function with numba."""

import functools
import hashlib
import inspect
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
_PACKAGE = Path(__file__).parent
_IMPORT = re.compile(rb"^from subtick\.([\w.]+) import", re.MULTILINE)


def inline(function: F) -> F:
    """A piece of arithmetic that melts into the kernels calling it. It must never meet a NaN."""
    return cast(F, numba.njit(function, forceinline=True, fastmath=True, **_OPTIONS))


def kernel(function: F) -> F:
    """A loop that Python calls. It is compiled on first use and kept in the user's cache.

    numba notices a change only in a kernel's own file, so the cache folder is named after
    everything that this file imports.
    """
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("subtick")
    config: Any = numba.config
    folder = Path(root, _digest(Path(inspect.getfile(function))))
    theirs, config.CACHE_DIR = config.CACHE_DIR, str(folder)
    compiled = numba.njit(function, nogil=True, **_OPTIONS)
    with suppress(RuntimeError):  # no folder can be written, so every process compiles anew
        compiled.enable_caching()
    config.CACHE_DIR = theirs
    return cast(F, compiled)


@functools.cache
def _digest(file: Path) -> str:
    """A hash of `file`, of our modules that it imports, and of the MJCF, which is compiled in."""
    source = file.read_bytes()
    modules = (_PACKAGE.joinpath(*name.decode().split(".")) for name in _IMPORT.findall(source))
    imported = [_digest(path) for each in modules if (path := each.with_suffix(".py")).exists()]
    links = (_PACKAGE / "arm" / "so101.xml").read_bytes()
    return hashlib.sha256(source + links + "".join(imported).encode()).hexdigest()[:16]
