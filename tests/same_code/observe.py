"""What one build of the library makes of a case. It uses the first release's ABI, which every build has."""

import ctypes
import hashlib
import os
import struct
from ctypes import POINTER, byref, c_char_p, c_int64, c_size_t, c_uint, c_uint32, c_void_p, sizeof
from pathlib import Path
from typing import Any, NamedTuple

FLAGS = {"--unfused": 1, "--batch-invariant": 2, "--fast-math": 4}
NO_CACHE = 8
VIEW_PLAN, VIEW_CODE = 1, 5
BUFFERS_APART = 1 << 48  # no launch runs, so the addresses are made up


class Job(NamedTuple):
    name: str
    text: str
    options: tuple[str, ...]  # compile flags, and --set=DIM=VALUE
    target: str

    @property
    def key(self) -> str:
        return digest(repr(self[1:]).encode())


def structure(**fields: Any) -> Any:
    return type("Structure", (ctypes.Structure,), {"_fields_": list(fields.items())})


Options = structure(size=c_size_t, target=c_char_p, flags=c_uint32, dims=c_void_p, dim_count=c_size_t)
Dim = structure(name=c_char_p, dtype=c_uint, default=c_int64)
Info = structure(
    size=c_size_t,
    target=c_char_p,
    **dict.fromkeys(("buffer_count", "scalar_count", "dim_count", "launch_count"), c_size_t),
    buffers=c_void_p,
    scalars=c_void_p,
    dims=POINTER(POINTER(Dim)),
    launches=c_void_p,
    workspace_bytes=c_size_t,
)
Arguments = structure(
    **dict.fromkeys(("size", "buffers", "buffer_count", "scalars", "scalar_count"), c_size_t),
    **dict.fromkeys(("dims", "dim_count", "stream", "workspace", "workspace_bytes"), c_size_t),
)
Callback = ctypes.CFUNCTYPE(None, c_uint, c_uint, c_uint, c_uint, c_void_p, c_size_t)


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def machine_code(code: bytes) -> bytes:
    """Each kernel's instructions and descriptor, wherever the linker has put them. PTX is all machine code."""
    if not code.startswith(b"\x7fELF"):
        return code
    (table,), (count,) = struct.unpack_from("Q", code, 40), struct.unpack_from("H", code, 60)
    sections = [struct.unpack_from("IIQQQQII", code, table + 64 * i) for i in range(count)]
    symbols = next(section for section in sections if section[1] == 11)  # SHT_DYNSYM
    parts = []
    for at in range(symbols[4] + 24, symbols[4] + symbols[5], 24):
        name_at, _, _, section, address, size = struct.unpack_from("IBBHQQ", code, at)
        name_at += sections[symbols[6]][4]
        name = code[name_at : code.index(0, name_at)]
        if name.startswith(b"wf_"):
            body = code[address - sections[section][3] + sections[section][4] :][:size]
            parts.append(name + (body[:16] + body[24:] if name.endswith(b".kd") else body))  # no entry offset
    return b"".join(sorted(parts))


class Refused(Exception):
    """The library returned this status."""


class Observer:
    """A process can have only one."""

    def __init__(self, library: Path, recorder: Path) -> None:
        os.environ["WAVEFUSE_HIP_LIBRARY"] = str(recorder)
        self.recorder, self.library = ctypes.CDLL(str(recorder)), ctypes.CDLL(str(library))
        self.launched: list[Any] = []
        self.callback = Callback(lambda *a: self.launched.append((a[:4], ctypes.string_at(*a[4:]))))
        callback = ctypes.cast(self.callback, c_void_p).value
        c_void_p.in_dll(self.recorder, "recorder_callback").value = callback
        self.devices: dict[str, c_void_p] = {}

    def call(self, name: str, *arguments: Any) -> c_void_p:
        """For a function whose last parameter receives its result."""
        result = c_void_p()
        if status := getattr(self.library, name)(*arguments, byref(result)):
            raise Refused(status)
        return result

    def device(self, target: str) -> c_void_p:
        if target not in self.devices:
            (ctypes.c_char * 32).in_dll(self.recorder, "recorder_chip").value = target.encode()
            self.devices[target] = self.call("wf_device_open", b"hip" if "gfx" in target else b"cuda")
        return self.devices[target]

    def compile(self, trace: c_void_p, target: str, flags: int, dims: Any) -> tuple[c_void_p, Any]:
        address = ctypes.addressof(dims) if dims else None
        options = Options(sizeof(Options), target.encode(), flags | NO_CACHE, address, len(dims))
        program = self.call("wf_compile", trace, byref(options))
        info = self.call("wf_inspect", program, dims or None, c_size_t(len(dims)))
        return program, ctypes.cast(info, POINTER(Info)).contents

    def dims(self, trace: c_void_p, job: Job) -> Any:
        given = dict(option.split("=")[1:] for option in job.options if option.startswith("--set="))
        program, info = self.compile(trace, "ref", 0, ())
        self.library.wf_program_free(program)
        dims = [dim.contents for dim in info.dims[: info.dim_count]]
        return (c_int64 * len(dims))(*(int(given.get(dim.name.decode(), dim.default)) for dim in dims))

    def view(self, program: c_void_p, dims: Any, view: int) -> bytes:
        text, length = c_void_p(), c_size_t()
        self.library.wf_show(program, dims or None, c_size_t(len(dims)), view, byref(text), byref(length))
        data = ctypes.string_at(text, length.value)
        self.library.wf_free(text)
        return data

    def launches(self, program: c_void_p, info: Any, dims: Any, target: str) -> bytes:
        count = info.buffer_count
        buffers = (c_size_t * count)(*(BUFFERS_APART * (i + 2) for i in range(count)))
        arguments = Arguments(sizeof(Arguments), ctypes.addressof(buffers), count)
        arguments.dims, arguments.dim_count = ctypes.addressof(dims) if dims else 0, len(dims)
        arguments.workspace, arguments.workspace_bytes = BUFFERS_APART, info.workspace_bytes
        self.launched.clear()
        status = self.library.wf_launch(program, self.device(target), byref(arguments))
        return repr((status, info.workspace_bytes, self.launched)).encode()

    def observe(self, job: Job) -> dict[str, str]:
        text = job.text.encode()
        try:
            trace = self.call("wf_trace_parse", text, c_size_t(len(text)), b"case")
            dims = self.dims(trace, job)
            program, info = self.compile(trace, job.target, sum(FLAGS.get(o, 0) for o in job.options), dims)
        except Refused as refusal:
            return {"status": f"refused with status {refusal}"}
        code = self.view(program, dims, VIEW_CODE)
        seen = {
            "status": "compiled",
            "machine code": digest(machine_code(code)),
            "launches": digest(self.launches(program, info, dims, job.target)),
            "container": digest(code),
            "explanation": digest(self.view(program, dims, VIEW_PLAN)),
        }
        self.library.wf_program_free(program)
        self.library.wf_trace_free(trace)
        return seen
