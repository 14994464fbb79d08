"""Takes the values that need no conversion past Typer's, which imports Pydantic.

That import is a quarter of a short command's time. Any other value, and so every wrong one, still
goes to Typer. tests/client/test_imports.py checks that both ways agree, for every option.
"""

import re
from functools import partial
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

_NOT_PLAIN = object()
_RULES = ("parser", "min", "max")


def take_plain_values(command: Any, **added: type) -> None:
    """Applies to its subcommands too. `added` has the types of options that no function takes."""
    annotations = getattr(command.callback, "__annotations__", {}) | added

    # Typer adds some options late, such as --help, so only this method has them all.
    def get_params(ctx: Any) -> list[Any]:
        params: list[Any] = type(command).get_params(command, ctx)
        for param in params:
            param.process_value = partial(_process, param, annotations.get(param.name))
        return params

    command.get_params = get_params
    for inner in getattr(command, "commands", {}).values():
        take_plain_values(inner, **added)


def _process(param: Any, annotation: Any, ctx: Any, value: Any) -> Any:
    convert = partial(type(param).process_value, param)
    is_missing = value is None or value == ()
    if is_missing and param.required:
        return convert(ctx, value)
    if value is None:
        plain: object = () if param.multiple or param.nargs == -1 else None
    elif (plain := _plain(value, annotation)) is _NOT_PLAIN:
        return convert(ctx, value)
    return plain if param.callback is None else param.callback(ctx, param, plain)


def _plain(value: Any, kind: Any) -> object:
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Annotated:
        has_rule = any(getattr(each, x, None) is not None for each in parts[1:] for x in _RULES)
        return _NOT_PLAIN if has_rule else _plain(value, parts[0])
    if origin in (Union, UnionType) and parts[1:] == (NoneType,):
        return _plain(value, parts[0])
    if origin is Literal:
        return value if type(value) is str and value in parts else _NOT_PLAIN
    if kind == list[str] and isinstance(value, list | tuple):
        return list(value) if all(type(each) is str for each in value) else _NOT_PLAIN
    if kind is int and type(value) is str and re.fullmatch(r"[0-9]{1,18}", value):
        return int(value)
    return value if type(value) is kind and kind in (str, int, bool) else _NOT_PLAIN
