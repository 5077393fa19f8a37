"""Holds a public call's arguments to their annotations: each is taken as meant, or refused.

Unchecked, a wrong type would often be ignored: `state="expired"` is no member of `State`, and so
would select everything, and `erase="no"` is true.
"""

import contextlib
import enum
import functools
import inspect
import types
import typing
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Literal, TypeVar, cast

from tf_memory.model.errors import InputError, quoted

C = TypeVar("C", bound=Callable[..., Any])

_MISFIT = object()
_UNIONS = (typing.Union, types.UnionType)
_WORDS: dict[object, str] = {
    str: "text",
    bool: "True or False",
    int: "a whole number from 0 up",
    float: "a number",
    type(None): "None",
    Callable: "a function",
    typing.IO: "an open file",
}


def checked(target: C) -> C:
    """For a function, or for a class's constructor and public methods. They raise InputError."""
    if not inspect.isclass(target):
        return cast(C, _checking(target))
    for name, member in list(vars(target).items()):
        if inspect.isfunction(member) and (name == "__init__" or not name.startswith("_")):
            setattr(target, name, _checking(member))
    return target


def conform(value: object, kind: Any, name: str) -> Any:
    """The argument as a `kind`. Text is taken for an enum's member, a `Glob`, or a list of one."""
    if (taken := _take(value, kind, name)) is _MISFIT:
        # Text is not shown: in the wrong place, it may be a secret.
        shown = value is None or isinstance(value, int | float | enum.Enum)
        given = quoted(value) if shown else f"this {type(value).__name__}"
        raise InputError(f"The argument {name} cannot be {given}", f"Give {_describe(kind)}.")
    return taken


def _checking(function: Callable[..., Any]) -> Callable[..., Any]:
    code = inspect.unwrap(function).__code__
    names = code.co_varnames[: code.co_argcount]
    hints = functools.cache(lambda: typing.get_type_hints(function))  # late, for a quick import

    def check(positional: Sequence[Any], named: dict[str, Any]) -> list[Any]:
        kinds, taken = hints(), list(positional)
        for place, (name, value) in enumerate(zip(names, positional, strict=False)):
            if name in kinds:
                taken[place] = conform(value, kinds[name], name)
        for name, value in named.items():
            named[name] = conform(value, kinds.get(name, Any), name)
        return taken

    def call(*positional: Any, **named: Any) -> Any:
        return function(*check(positional, named), **named)

    async def call_async(*positional: Any, **named: Any) -> Any:
        return await call(*positional, **named)

    return functools.wraps(function)(call_async if inspect.iscoroutinefunction(function) else call)


def _take(value: Any, kind: Any, name: str) -> object:
    if kind is int or kind is float:
        fits = isinstance(value, int | kind) and not isinstance(value, bool)
        return value if fits and (kind is float or value >= 0) else _MISFIT
    if type(value) is kind or kind is Any:
        return value
    origin, parts = typing.get_origin(kind) or kind, typing.get_args(kind)
    if origin in _UNIONS:
        if type(value) in parts and (type(value) is not int or float in parts):
            return value
        options = (_take(value, part, name) for part in parts)
        return next((taken for taken in options if taken is not _MISFIT), _MISFIT)
    if origin in (Iterable, Sequence):
        return _take_each(value, origin, parts[0], name)
    if origin is Literal:
        return value if value in parts else _MISFIT
    if origin is typing.IO:
        return value if hasattr(value, "read") else _MISFIT
    if isinstance(value, origin):
        return value
    if kind is bool and type(value) is int and value in (0, 1):
        return bool(value)
    if isinstance(value, str) and getattr(kind, "made_from_text", False):
        return kind(value)
    if isinstance(kind, enum.EnumType) and isinstance(value, str):
        with contextlib.suppress(ValueError):
            return kind(value.lower())
    return _MISFIT


def _take_each(value: Any, container: type, kind: Any, name: str) -> object:
    if isinstance(value, str | enum.Enum):
        return [conform(value, kind, name)]
    if isinstance(value, list | tuple | set | frozenset):
        return [conform(item, kind, name) for item in value]
    if not isinstance(value, container) or isinstance(value, bytes):
        return _MISFIT
    return (conform(item, kind, name) for item in value) if isinstance(value, Iterator) else value


def _describe(kind: Any) -> str:
    origin, parts = typing.get_origin(kind) or kind, typing.get_args(kind)
    if origin in _UNIONS:
        return " or ".join(map(_describe, parts))
    if origin in (Iterable, Sequence):
        return f"a list, each {_describe(parts[0])}"
    if origin is Literal:
        return " or ".join(getattr(part, "name", str(part)) for part in parts)
    if isinstance(kind, enum.EnumType):
        return " or ".join(f"{kind.__name__}.{name}" for name in kind.__members__)
    name = origin.__name__
    return _WORDS.get(origin) or f"{'an' if name[0] in 'AEIOU' else 'a'} {name}"
