"""Names that are imported on first use, so that a program loads only the parts that it calls."""

from collections.abc import Callable
from importlib import import_module


def on_first_use(owner: str, **modules: str) -> Callable[[str], object]:
    """A `__getattr__` for the module `owner`, which takes each name from its module.

    `module:other` is what the module calls `other`, and `module:` is the module itself.
    """

    def load(name: str) -> object:
        if name not in modules:
            raise AttributeError(f"module {owner!r} has no attribute {name!r}")
        from pkgutil import resolve_name

        source = modules[name]
        return resolve_name(source if ":" in source else f"{source}:{name}")

    return load


class LazyModule:
    """Stands for a module. Annotations may name its types, and `get_type_hints` finds them."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, name: str) -> object:
        # Tools such as doctest and mock look for special names on whatever they meet.
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(import_module(self._name), name)
