"""The two ways in which we compile a function with numba."""

import functools
import hashlib
import inspect
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs

F = TypeVar("F", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parent


def inline(function: F) -> F:
    """A piece of arithmetic that melts into the kernels calling it. It must never meet a NaN."""
    return cast(F, numba.njit(function, forceinline=True, fastmath=True, error_model="numpy"))


def kernel(function: F) -> F:
    """A loop that Python calls. It is compiled on first use and kept in the user's cache.

    numba notices a change only in a kernel's own file, so the cache folder is named after
    everything that the kernel may call.
    """
    callees: list[Any] = [
        each for each in function.__globals__.values() if numba.extending.is_jitted(each)
    ]
    folders = {Path(inspect.getfile(inspect.unwrap(each))).parent for each in (function, *callees)}
    digest = _digest(frozenset(folders))
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("subtick")
    config: Any = numba.config
    theirs, config.CACHE_DIR = config.CACHE_DIR, str(Path(root, digest))
    compiled = numba.njit(function, nogil=True, error_model="numpy")
    with suppress(RuntimeError):  # no folder can be written, so every process compiles anew
        compiled.enable_caching()
    config.CACHE_DIR = theirs
    return cast(F, compiled)


@functools.cache
def _digest(folders: frozenset[Path]) -> str:
    """A hash of the arm, whose numbers are compiled in, and of the compiled code in `folders`."""
    arm = [path.read_bytes() for path in sorted((_PACKAGE / "arm").glob("*.*"))]
    sources = (path.read_bytes() for each in sorted(folders) for path in sorted(each.glob("*.py")))
    compiled = [source for source in sources if b"subtick.jit" in source]
    return hashlib.sha256(b"".join(arm + compiled)).hexdigest()[:16]
