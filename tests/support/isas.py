"""The instruction sets of the native library that this CPU has, from the plainest."""

import platform
from pathlib import Path

_FLAGS = {
    "portable": set(),
    "avx2": {"avx2", "fma", "f16c"},
    "avx512": {"avx512f", "avx512bw", "avx512dq", "avx512vl"},
}


def available():
    """Asks the system, so that a library which overlooks an instruction set is noticed."""
    linux = platform.system() == "Linux"
    flags = set(Path("/proc/cpuinfo").read_text().split()) if linux else set()
    return [isa for isa, needed in _FLAGS.items() if needed <= flags]


if __name__ == "__main__":
    print(*available())
