"""The dtypes, and what NumPy, PyTorch and DLPack call them."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from functools import cached_property

from ._library import Error, Number, enum_names, lib


@dataclass(frozen=True, eq=False, repr=False)
class DType:
    """One block of `elements` values takes `bytes` bytes; a plain dtype has blocks of one."""

    name: str
    long_name: str  # in NumPy, ml_dtypes and PyTorch
    dlpack_code: int

    @cached_property
    def bytes(self) -> int:
        return int(lib.wf_dtype_bytes(self.code))

    @cached_property
    def elements(self) -> int:
        return int(lib.wf_dtype_elements(self.code))

    @property
    def is_float(self) -> bool:
        return "float" in self.long_name

    @property
    def code(self) -> int:
        return _CODES[self.name]

    def number(self, value: float) -> Number:
        return Number(f=value) if self.is_float else Number(i=int(value))

    def __eq__(self, other: object) -> bool:
        """A dtype equals its names, and what NumPy and PyTorch call it."""
        return self is other or (not isinstance(other, DType) and _BY_NAME.get(_name_of(other)) is self)

    def __hash__(self) -> int:
        return id(self)

    def __repr__(self) -> str:
        return self.name


f64 = DType("f64", "float64", 2)
f32 = DType("f32", "float32", 2)
f16 = DType("f16", "float16", 2)
bf16 = DType("bf16", "bfloat16", 4)
f8e4m3fn = DType("f8e4m3fn", "float8_e4m3fn", 10)
f8e4m3fnuz = DType("f8e4m3fnuz", "float8_e4m3fnuz", 11)
f8e5m2 = DType("f8e5m2", "float8_e5m2", 12)
f8e5m2fnuz = DType("f8e5m2fnuz", "float8_e5m2fnuz", 13)
i64 = DType("i64", "int64", 0)
i32 = DType("i32", "int32", 0)
i16 = DType("i16", "int16", 0)
i8 = DType("i8", "int8", 0)
u32 = DType("u32", "uint32", 1)
u16 = DType("u16", "uint16", 1)
u8 = DType("u8", "uint8", 1)
bool_ = DType("bool", "bool", 6)
ptq1_0 = DType("ptq1_0", "ptq1_0", -1)
q8_1 = DType("q8_1", "q8_1", -1)
q8_0 = DType("q8_0", "q8_0", -1)
q4_0 = DType("q4_0", "q4_0", -1)
q4_1 = DType("q4_1", "q4_1", -1)
q5_0 = DType("q5_0", "q5_0", -1)
q5_1 = DType("q5_1", "q5_1", -1)
q2_k = DType("q2_k", "q2_k", -1)
q3_k = DType("q3_k", "q3_k", -1)
q4_k = DType("q4_k", "q4_k", -1)
q5_k = DType("q5_k", "q5_k", -1)
q6_k = DType("q6_k", "q6_k", -1)
iq4_nl = DType("iq4_nl", "iq4_nl", -1)
iq4_xs = DType("iq4_xs", "iq4_xs", -1)
mxfp4 = DType("mxfp4", "mxfp4", -1)
tq1_0 = DType("tq1_0", "tq1_0", -1)
tq2_0 = DType("tq2_0", "tq2_0", -1)

ALL = tuple(value for value in globals().values() if isinstance(value, DType))
_CODES = {name: code for code, name in enumerate(enum_names(lib.wf_dtype_name))}
BY_CODE = {dtype.code: dtype for dtype in ALL}
_BY_NAME = {name: dtype for dtype in ALL for name in (dtype.name, dtype.long_name)}


def _name_of(dtype: object) -> str:
    if dtype is float or dtype is int:
        return f"{dtype.__name__}64"
    if isinstance(dtype, Enum):  # as the gguf package's types are
        return dtype.name.lower()
    return (dtype.__name__ if isinstance(dtype, type) else str(dtype)).removeprefix("torch.")


def as_dtype(dtype: object) -> DType:
    """From a DType, a name such as "bf16", or a NumPy, PyTorch or gguf dtype."""
    if isinstance(dtype, DType):
        return dtype
    name = _name_of(dtype)
    if name not in _BY_NAME:
        raise Error(f"there is no dtype {name}; use one of {' '.join(d.name for d in ALL)}", "dtype")
    return _BY_NAME[name]
