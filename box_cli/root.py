"""The root command: it builds the one that is called, and knows which commands take `--box`."""

import copy
from collections.abc import Callable, Iterator, Mapping
from functools import wraps
from importlib import import_module
from itertools import chain
from typing import Any, cast

import typer
from typer.core import TyperGroup

from box_cli.catalog import ENTRIES, OLD_SPELLINGS, SECTIONS
from box_cli.context import ADDRESS_OPTIONS, RELAY_ADVICE, CommandError, options
from box_cli.output import notice

# These commands manage one box. Each has an argument that --box can stand for.
_BOX_ARGUMENTS = {
    **dict.fromkeys(("up", "agent", "inspect", "stop", "start", "pause", "resume", "logs"), "name"),
    **dict.fromkeys(("admin resize", "snapshot restore"), "name"),
    **dict.fromkeys(("fork", "snapshot create"), "box"),
    "rm": "names",
}
# These commands and groups do not connect to the box that the global options name.
_UNCONNECTED = {
    *("project revert", "recipe show"),
    *_BOX_ARGUMENTS,
    *("run", "ls", "snapshot", "image", "doctor", "admin gc", "relay", "policy", "serve"),
}
# These need a box of the launcher's, which only --box can name.
_NAMED_BY_OPTION = ("policy allow", "policy deny", "policy set", "policy show")
_TAKING_THE_OPTION = ("relay", "policy check", "project revert", "recipe show", *_NAMED_BY_OPTION)
# These act on no box at all, so an option that chooses one gets only a warning.
_BOXLESS = (
    *("ls", "doctor", "policy check", "snapshot ls", "snapshot export", "snapshot import"),
    *("image build", "image pull", "image status", "project revert", "recipe show"),
)


class _Commands(Mapping[str, Any]):
    """Builds each top-level command when it is first asked for."""

    def __init__(self, box_option: Any) -> None:
        self._box_option = box_option
        self._built: dict[str, Any] = {}

    def __iter__(self) -> Iterator[str]:
        return chain(ENTRIES, OLD_SPELLINGS)

    def __len__(self) -> int:
        return len(ENTRIES) + len(OLD_SPELLINGS)

    def __getitem__(self, name: str) -> Any:
        if name not in self._built:
            self._built[name] = self._alias(name) if name in OLD_SPELLINGS else self._build(name)
        return self._built[name]

    def _alias(self, old: str) -> Any:
        group, name = OLD_SPELLINGS[old]
        alias = copy.copy(self[group].commands[name])
        alias.name, alias.hidden = old, True
        return alias

    def _build(self, name: str) -> Any:
        entry = ENTRIES[name]
        module, _, attribute = entry.source.partition(".")
        source, *_ = (import_module(f"box_cli.{each}") for each in (module, *entry.extended_by))
        parent = typer.Typer(rich_markup_mode=None, pretty_exceptions_enable=False)
        parent.add_typer(getattr(source, attribute))
        built = typer.main.get_group(parent).commands[name]
        for path, command, connects in commands_of({name: built}):
            # A group's help would otherwise cut a long first sentence short.
            command.short_help = command.get_short_help_str(limit=200)
            takes_box = connects or path in _TAKING_THE_OPTION
            if takes_box and not any("--box" in param.opts for param in command.params):
                command.params.append(self._box_option)
            if not connects:
                command.callback = _refusing_unused_options(path, command.callback)
        return built


class RootGroup(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        # `box exec --box NAME` means the same as `box --box NAME exec`.
        option = copy.copy(next(param for param in self.params if "--box" in param.opts))
        option.name, option.envvar = "box_option", None
        option.expose_value, option.callback = False, _choose_box
        self.commands = cast(Any, _Commands(option))

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """Lists the commands by section, and the options after them."""
        for title, entries in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{name:8}", each.summary) for name, each in entries.items()])
        # Its two lines do not fit, and --install-completion leads to the same end.
        cast(Any, next(x for x in self.params if "--show-completion" in x.opts)).hidden = True
        super().format_options(ctx, formatter)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """`format_options` has listed them."""


def commands_of(
    commands: Mapping[str, Any], parent: str = "", parent_connects: bool = True
) -> Iterator[tuple[str, Any, bool]]:
    """Yields each command's full name, the command, and whether it connects to the chosen box."""
    for name, command in commands.items():
        path = f"{parent} {name}".strip()
        connects = parent_connects and path not in _UNCONNECTED
        if isinstance(command, TyperGroup):
            yield from commands_of(command.commands, path, connects)
        elif path not in OLD_SPELLINGS:
            yield path, command, connects


def _refusing_unused_options(path: str, run: Callable[..., Any]) -> Callable[..., Any]:
    """A command that ignored --box or an address could act on the wrong box, so it refuses."""
    advice = f": {RELAY_ADVICE}" if path == "relay" else ""

    def reject(option: str) -> None:
        if path not in _BOXLESS:
            raise CommandError(f"`box {path}` does not take --{option}{advice}")
        notice(f"--{option} has no effect on `box {path}`")

    @wraps(run)
    def checked(**arguments: Any) -> Any:
        for name in ADDRESS_OPTIONS:
            if getattr(options, name):
                reject(name.replace("_", "-"))
        if options.name and not options.name_is_default and path not in _NAMED_BY_OPTION:
            if (argument := _BOX_ARGUMENTS.get(path)) is None:
                reject("box")
                return run(**arguments)
            given = arguments[argument] = arguments[argument] or options.name
            if {*([given] if isinstance(given, str) else given)} != {options.name}:
                raise CommandError(f"--box names {options.name}, but the argument another box")
        return run(**arguments)

    return checked


def _choose_box(context: object, option: object, name: str | None) -> None:
    if name:
        options.name, options.name_is_default = name, False
