"""The interpreters and the environment variables that peers run with."""

import os
from pathlib import Path

from speechbuild.job.threads import ONE_THREAD

#: glibc would otherwise give each large tensor back to the kernel, and fault the next one in again.
KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(1 << 30), "MALLOC_TRIM_THRESHOLD_": str(1 << 30)}
#: These keep numba, NumPy, OpenBLAS and torch with its libraries from using AVX-512.
AVX2_ONLY = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "OPENBLAS_CORETYPE": "Haswell",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


def with_threads(count: int) -> dict[str, str]:
    """Return the variables that give each numerical library this many threads."""
    return dict.fromkeys(ONE_THREAD, str(count))


def librosa_1_python() -> str:
    """Return the interpreter that has librosa 1.x, which needs Python 3.12 or later."""
    python = Path(os.environ.get("PEER_VENV", "build/peers"), "bin", "python").absolute()
    if not python.exists():
        raise SystemExit(f"{python} is missing. Run `make peers`, which installs librosa 1.x.")
    return str(python)
