"""Steers disk_faults.c, which makes a process's file system fail."""

import ctypes
import enum
import mmap
from pathlib import Path

from support.daemon import environment


class DiskFault(enum.IntEnum):
    NONE = 0
    ERROR = 1
    ERROR_AFTER = 2  # the call is carried out, and then reports an error
    FULL = 3  # from that call on
    STALL = 4  # until `clear`
    CRASH = 5


class _Control(ctypes.Structure):
    _fields_ = (
        ("fault", ctypes.c_int32),
        ("fail_at", ctypes.c_int32),
        ("calls", ctypes.c_int32),
        ("fired", ctypes.c_int32),
        ("traced", ctypes.c_int32),
        ("old_system", ctypes.c_int32),
        ("folder", ctypes.c_char * 1000),
        ("trace", ctypes.c_char * 256 * 1024),
    )


class DiskFaults:
    """Start the process with `env`."""

    def __init__(self, binary: Path, scratch: Path, old_system: bool = False) -> None:
        path = scratch / "disk-faults"
        path.write_bytes(bytes(ctypes.sizeof(_Control)))
        with path.open("r+b") as file:
            self._control = _Control.from_buffer(mmap.mmap(file.fileno(), 0))
        self._control.old_system = old_system
        self.env = {
            "DISK_FAULTS": str(path),
            "LD_PRELOAD": str(binary.resolve().parent / "libdisk_faults.so"),
            "ASAN_OPTIONS": environment()["ASAN_OPTIONS"] + ":verify_asan_link_order=0",
        }

    def arm(self, folder: str, fault: DiskFault = DiskFault.NONE, call: int = 0) -> None:
        """Counts and traces calls under `folder` from now on, and fails the given one (from 1)."""
        control = self._control
        control.folder = folder.encode()
        control.calls = control.fired = control.traced = 0
        control.fail_at = call
        control.fault = fault

    def clear(self) -> None:
        self._control.fault = DiskFault.NONE

    @property
    def fired(self) -> bool:
        return bool(self._control.fired)

    @property
    def trace(self) -> list[str]:
        """Each call's name, and its path from the folder on."""
        return [line.value.decode() for line in self._control.trace[: self._control.traced]]
