"""Devices. Each is opened once and stays open."""

from __future__ import annotations

import functools
import os
from ctypes import byref, c_void_p
from dataclasses import dataclass, field

from ._library import DeviceInfo, enum_names, lib

HOST = "cpu"


@dataclass(frozen=True)
class Device:
    name: str  # in full: "hip:0", "cuda:0", "sim:TARGET", "ref"
    target: str
    description: str
    compute_units: int
    handle: int = field(repr=False)

    @property
    def memory(self) -> str:
        """Where the arrays that it works on must be."""
        return self.name if self.name.startswith(("hip", "cuda")) else HOST

    def wait(self) -> None:
        """For the default stream."""
        lib.wf_device_wait(self.handle, None)


@functools.cache
def _open(name: str) -> Device:
    handle, info = c_void_p(), DeviceInfo()
    lib.wf_device_open(name.encode(), byref(handle))
    lib.wf_device_describe(handle, byref(info))
    target = lib.wf_device_target(handle).decode()
    return Device(
        info.name.decode(), target, info.description.decode(), info.compute_units, handle.value or 0
    )


def device(name: str = "auto") -> Device:
    """`name` is auto, hip[:N], sim[:TARGET], ref or cuda[:N]."""
    return _open(name)


def targets() -> list[str]:
    """The chips that wavefuse compiles for. The first is the default."""
    return enum_names(lib.wf_target_name)


def host_device(name: str | None, default: str) -> Device:
    """The device for arrays in host memory: the caller's choice, else WAVEFUSE_DEVICE, else `default`."""
    return device(name or os.environ.get("WAVEFUSE_DEVICE") or default)
