"""Compiling a hot loop with Numba."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable)


def compiled(function: Function, **options: Any) -> Function:
    """Compile a function at its first call, and keep the machine code on disk."""
    try:
        return cast(Function, njit(cache=True, **options)(function))
    except RuntimeError:  # No folder can be written, so each process compiles for itself.
        return cast(Function, njit(**options)(function))
