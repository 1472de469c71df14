"""A checksum of a notebook's function and of everything that it reads."""

import dis
import hashlib
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from types import CodeType, FunctionType, ModuleType
from typing import Any

from torch import Tensor

from diffusion_lib.runtime.tensors import fingerprint

# What Python notes in a class when an instance is copied, and the line on which it begins.
BOOKKEEPING = ("__slotnames__", "__firstlineno__")


def checksum(thing: object, notebook: dict[str, Any]) -> str:
    """Equal for two things made of the same code and the same numbers, whenever they were made.

    `notebook` holds the notebook's global names. Its functions and classes are followed to all
    that they read there. A library's are taken not to change.
    """
    met: dict[int, tuple[object, str]] = {}  # it holds each value, so that no id is used again

    def of(value: object) -> str:
        if isinstance(value, Tensor) and id(value) not in met:
            met[id(value)] = value, f"{value.dtype} {value.shape} {fingerprint(value)}"
        if value is None or isinstance(value, int | float | str | bytes | ModuleType):
            return repr(value)
        if id(value) not in met:
            met[id(value)] = value, "itself"  # for a value that contains itself
            text = repr([of(part) for part in parts_of(value, notebook)])
            met[id(value)] = value, hashlib.sha256(text.encode()).hexdigest()
        return met[id(value)][1]

    return of(thing)


def parts_of(value: Any, notebook: dict[str, Any]) -> list[object]:
    """The smaller things that decide how this one behaves."""
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, CodeType):  # without its line numbers, so a comment changes nothing
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, FunctionType):
        names = globals_read(value.__code__) if value.__globals__ is notebook else ()
        read = [notebook.get(name) for name in names]
        return [value.__code__, value.__defaults__, value.__kwdefaults__, enclosed(value), read]
    if isinstance(value, type):
        if value.__module__ != notebook.get("__name__"):
            return [value.__module__, value.__qualname__]
        members = {name: part for name, part in vars(value).items() if name not in BOOKKEEPING}
        return [value.__bases__, members]
    if hasattr(value, "__wrapped__"):  # a static method, or a cached function
        return [value.__wrapped__]
    try:
        recipe = value.__reduce_ex__(4)  # how `copy` would rebuild it
    except TypeError:
        return [repr(value)]
    if isinstance(recipe, str):
        return [recipe]
    maker, arguments, state, *items = list(recipe) + [None]
    if isinstance(state, dict):  # what it has worked out and kept is no change
        kind = type(value)
        state = {
            name: part
            for name, part in state.items()
            if not isinstance(getattr(kind, name, None), cached_property)
        }
    return [maker, arguments, state, [list(more) for more in items if isinstance(more, Iterator)]]


def globals_read(code: CodeType) -> Iterator[str]:
    """The global names that this code reads, or any function defined inside it."""
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield instruction.argval
        elif isinstance(instruction.argval, CodeType):
            yield from globals_read(instruction.argval)


def enclosed(function: FunctionType) -> list[object]:
    """The values that a function keeps from the function that made it."""
    values = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # a variable that was never given a value
            values.append(cell.cell_contents)
    return values
