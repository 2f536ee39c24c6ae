"""Runs the methods of plain Python objects in Numba, with no change to their classes.

An object is mirrored as a table of 64-bit words: its numbers, the address and shape of each of its
arrays, and the address of each inner object's table. Arrays are shared and numbers are copied back.
So a Heap is [size, address of keys, len(keys), ...], and `self.keys[slot]` compiles to two loads.
Numba's own `jitclass` would serve, but it cannot be cached on disk and counts references at each access.
"""

import hashlib
import inspect
import threading
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, errors, imputils, types
from numba.core.ir import SetAttr
from numba.core.pythonapi import NativeValue
from numba.core.typing import templates
from numba.extending import models, register_model, unbox

from .fingerprint import is_builtin, quick_fingerprint

_OWN_SOURCE = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()
_SCALARS = {"b": types.boolean, "i": types.int64, "u": types.int64, "f": types.float64}


class MirrorType(types.Type):
    """Named after everything that shapes the compiled code, so a stale cache entry never matches."""


class _CallbackType(types.Opaque, types.Callable):
    """A method of two integers, called through its address. So its object's class is no part of the type."""

    def get_call_type(self, context: Any, args: Any, kws: Any) -> Any:
        return templates.signature(types.none, types.int64, types.int64, recvr=self)

    def get_call_signatures(self) -> Any:
        return (), True

    def get_impl_key(self, sig: Any) -> Any:
        return _CallbackType


@dataclass
class _Layout:
    kind: type
    fields: dict[str, tuple[types.Type, int]]  # each one's type and first word
    builtin: bool  # whether this class and all inner ones are the library's
    checked: bool  # whether indices are checked, as they are in a reader's object and all that it owns
    methods: dict[tuple[str, bool], Any] = field(default_factory=dict)

    def compiled(self, name: str, entry: str = "") -> Any:
        """A method's dispatcher. One that Python calls is cached on disk, in a file named after `entry`."""
        function = getattr(self.kind, name)
        copy = FunctionType(
            function.__code__, function.__globals__, name, function.__defaults__, function.__closure__
        )
        copy.__qualname__ = f"{entry}.{name}" if entry else function.__qualname__
        checked = self.checked or not is_builtin(function)
        options: dict[str, Any] = {"no_cfunc_wrapper": True, "boundscheck": checked}
        if entry:  # with no runtime, arrays arrive without the reference counts that slow every slice
            options |= {"nogil": True, "cache": self.builtin, "_nrt": False}
        else:
            options |= {"no_cpython_wrapper": True, "forceinline": True, "_nrt": True}
        with _lock:
            if (name, bool(entry)) not in self.methods:
                self.methods[name, bool(entry)] = numba.njit(**options)(copy)
            return self.methods[name, bool(entry)]


_layouts: dict[str, _Layout] = {}
_lock = threading.Lock()


class Mirror:
    """`Mirror(thing).call("method", ...)` is `thing.method(...)`, compiled.

    Compiled code sees the attributes that are numbers, contiguous arrays or objects made of those, and
    the callbacks that the library's own objects hold.
    While a mirror is in use, change its objects only through it.
    """

    def __init__(
        self, target: object, seen: dict[int, "Mirror"] | None = None, checked: bool = False
    ) -> None:
        builtin, seen = is_builtin(type(target)), seen or {}
        self._target, self._checked, seen[id(target)] = target, checked or not builtin, self
        self._parts: list[np.ndarray | Mirror] = []  # kept alive for as long as their addresses are
        fields: dict[str, tuple[types.Type, int]] = {}
        words: list[int] = []
        for name, value in _attributes(target).items():
            if described := self._describe(value, seen):
                kind, encoded = described
                fields[name] = kind, len(words)
                words += encoded
                builtin &= not isinstance(kind, MirrorType) or _layouts[kind.name].builtin
        self._words = np.array(words, np.int64)
        self.address = self._words.ctypes.data
        identity = f"{_OWN_SOURCE} {quick_fingerprint(type(target))} {fields} {self._checked}"
        name = f"{type(target).__name__}_{hashlib.sha256(identity.encode()).hexdigest()[:16]}"
        self._layout = _layouts.setdefault(name, _Layout(type(target), fields, builtin, self._checked))
        self._numba_type_ = MirrorType(name)

    def call(self, method: str, *arguments: Any) -> Any:
        return self._entry(method)(self, *arguments)

    def copy_back(self) -> None:
        """Bring the numbers of the Python objects up to date. Their arrays always are."""
        for name, (kind, word) in self._layout.fields.items():
            if kind in _SCALARS.values():
                vars(self._target)[name] = self._words[word : word + 1].view(str(kind))[0].item()
        for part in self._parts:
            if isinstance(part, Mirror):
                part.copy_back()

    def _entry(self, method: str) -> Any:
        layout = self._layout
        return layout.methods.get((method, True)) or layout.compiled(method, self._numba_type_.name)

    def _inner(self, target: object, seen: dict[int, "Mirror"]) -> "Mirror":
        if id(target) not in seen:
            self._parts.append(Mirror(target, seen, self._checked))
        return seen[id(target)]

    def _describe(self, value: Any, seen: dict[int, "Mirror"]) -> tuple[types.Type, list[int]] | None:
        if isinstance(value, bool | int | float | np.bool_ | np.integer | np.floating):
            kind = _SCALARS.get(np.asarray(value).dtype.kind)
            word = np.float64(value).view(np.int64) if kind == types.float64 else value
            return (kind, [int(word)]) if kind else None
        if isinstance(value, np.ndarray) and value.flags.c_contiguous and value.dtype.kind in _SCALARS:
            self._parts.append(value)
            return numba.typeof(value), [value.ctypes.data, *value.shape]
        if inspect.ismethod(value) and is_builtin(type(self._target)):
            inner = self._inner(value.__self__, seen)
            code = _address_of(inner._entry(value.__name__), inner._numba_type_)
            return _CallbackType("callback"), [code, inner.address]
        if hasattr(value, "__dict__") and not callable(value) and getattr(value, "mirrored", True):
            inner = self._inner(value, seen)
            if hasattr(inner, "_numba_type_"):  # it is not yet, where objects refer to each other
                return inner._numba_type_, [inner.address]
        return None


@cache
def _address_of(method: Any, owner: MirrorType) -> int:
    compiled = method.get_compile_result(types.none(owner, types.int64, types.int64))
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


def _attributes(target: object) -> dict[str, Any]:
    inherited = {
        name: value for kind in reversed(type(target).__mro__[:-1]) for name, value in vars(kind).items()
    }
    constants = {
        name: value for name, value in inherited.items() if isinstance(value, int | float | np.ndarray)
    }
    return {name: value for name, value in (constants | vars(target)).items() if not name.startswith("__")}


@unbox(MirrorType)
def _unbox(kind: MirrorType, mirror: ir.Value, context: Any) -> NativeValue:
    address = context.pyapi.object_getattr_string(mirror, "address")
    pointer = context.pyapi.long_as_voidptr(address)
    context.pyapi.decref(address)
    return NativeValue(pointer)


@templates.infer_getattr
class _Attributes(templates.AttributeTemplate):
    key = MirrorType

    def generic_resolve(self, owner: MirrorType, name: str) -> types.Type | None:  # type: ignore[override]
        layout = _layouts[owner.name]
        if name in layout.fields:
            return layout.fields[name][0]
        if not inspect.isfunction(inspect.getattr_static(layout.kind, name, None)):
            return None
        method = types.Dispatcher(layout.compiled(name))

        class Call(templates.AbstractTemplate):
            key = (MirrorType, name)

            def generic(self, args: tuple[Any, ...], kws: dict[str, Any]) -> Any:
                # Or a method would be compiled again for each width of integer, and for each constant.
                wide = [
                    types.int64 if types.unliteral(each) in types.signed_domain else each for each in args
                ]
                signature: Any = method.get_call_type(self.context, (owner, *wide), kws)
                _check_assignments(method.dispatcher.overloads[signature.args].type_annotation)
                return signature.as_method()

        return _BoundMethod(Call, owner)


def _check_assignments(typed: Any) -> None:
    """Refuse what Numba would silently truncate, or what Python would not see."""
    for block in typed.blocks.values():
        for statement in block.find_insts(SetAttr):
            owner, given = (typed.typemap[each.name] for each in (statement.target, statement.value))
            name = statement.attr
            kind = _layouts[owner.name].fields[name][0]
            if kind not in _SCALARS.values():
                raise errors.TypingError(
                    f"self.{name} is replaced; fill it instead, as in self.{name}[:] = 0"
                )
            if kind != types.float64 and not isinstance(given, type(kind) | types.Boolean):
                raise errors.TypingError(
                    f"self.{name} began as {kind} but is given {given}; begin it as that"
                )


class _BoundMethod(types.BoundFunction):
    def get_impl_key(self, sig: Any) -> Any:
        key: Any = self.typing_key
        return _layouts[self.this.name].compiled(key[1]).get_overload(sig.args)


for _kind in (MirrorType, _CallbackType, _BoundMethod):
    register_model(_kind)(models.OpaqueModel)


def _word(builder: ir.IRBuilder, table: ir.Value, word: int, kind: ir.Type) -> ir.Value:
    words = builder.bitcast(table, ir.IntType(64).as_pointer())
    return builder.bitcast(builder.gep(words, [ir.IntType(64)(word)]), kind.as_pointer())


@imputils.lower_getattr_generic(MirrorType)
def _read(context: Any, builder: ir.IRBuilder, owner: MirrorType, table: ir.Value, name: str) -> ir.Value:
    kind, word = _layouts[owner.name].fields[name]
    if isinstance(kind, _CallbackType):
        return _word(builder, table, word, ir.IntType(8))
    if not isinstance(kind, types.Array):
        return context.unpack_value(builder, kind, _word(builder, table, word, context.get_data_type(kind)))
    array = context.make_array(kind)(context, builder)
    shape = [
        builder.load(_word(builder, table, word + 1 + axis, ir.IntType(64))) for axis in range(kind.ndim)
    ]
    strides = [ir.IntType(64)(np.dtype(str(kind.dtype)).itemsize)]
    for length in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], length))
    data = builder.load(_word(builder, table, word, array.data.type))
    context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=None)
    return array._getvalue()


@imputils.lower_setattr_generic(MirrorType)
def _write(context: Any, builder: ir.IRBuilder, sig: Any, args: Any, name: str) -> None:
    (owner, given), (table, value) = sig.args, args
    kind, word = _layouts[owner.name].fields[name]
    pointer = _word(builder, table, word, context.get_data_type(kind))
    context.pack_value(builder, kind, context.cast(builder, value, given, kind), pointer)


@imputils.lower_builtin(_CallbackType, _CallbackType, types.int64, types.int64)
def _call_back(context: Any, builder: ir.IRBuilder, sig: Any, args: Any) -> ir.Value:
    (words, *numbers), kinds, calls = args, (types.voidptr, types.int64, types.int64), context.call_conv
    code = builder.load(_word(builder, words, 0, calls.get_function_type(types.none, kinds).as_pointer()))
    table = builder.load(_word(builder, words, 1, cgutils.voidptr_t))
    status, nothing = calls.call_function(builder, code, types.none, kinds, [table, *numbers])
    with cgutils.if_unlikely(builder, status.is_error):
        calls.return_status_propagate(builder, status)
    return nothing
