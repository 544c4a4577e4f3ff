"""Decorators for code that is compiled for both the CPU and CUDA."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from numba.extending import register_jitable

F = TypeVar("F", bound=Callable[..., Any])

#: Without reference counts, which threads would fight over.
INLINE: Any = {"forceinline": True, "_nrt": False}

_SOURCE = zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))


def inlined(function: F) -> F:
    """Make a function callable from any kernel. It stays a plain function for the simulator."""
    register_jitable(**INLINE)(function)
    return function


def named_for_source(kernel: F) -> F:
    """Add a hash of this package's source to a kernel's name.

    numba caches a kernel by name, and sees no change in the other files that it calls into.
    """
    kernel.__qualname__ += f"_{_SOURCE:08x}"
    return kernel
