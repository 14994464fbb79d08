"""Every public name, read from the code: the wire, settings, both clients, the CLI and MCP.

python -m tests.surface.names   adds the new ones to promised.txt, and never removes one

An input that may be left out is also on record as `name?`, and an output that is always there as
`name!`.
"""

import ast
import dataclasses
import importlib
import inspect
import json
import re
import subprocess
import tomllib
from collections import UserDict
from pathlib import Path
from typing import Literal, get_args, get_origin

import msgspec
import typer.main

import box_client
from box_cli.main import app
from box_cli.mcp.server import TOOLS
from box_client._sync.area import Area
from box_common.config.settings import load_settings
from box_exec.daemon import EXEC
from box_fleet._launcher import BACKENDS
from box_fleet._remote.launcher import RemoteLauncher
from box_fleet.internal.server import SERVER
from box_host.daemon import HOST
from box_wire.errors import Code, Reason
from box_wire.jobs import AttachMessage, RefusedEvent

ROOT = Path(__file__).parents[2]
PROMISED = Path(__file__).with_name("promised.txt")
MODULES = ("box_client", "box_client.errors", "box_client.models", "box_client.tools", "box_fleet")
BUILT_BY_USERS = ("AnthropicTools", "OpenAITools", "BoxSpec", "Fleet", "Mount", "Pool")
PROTOCOLS = re.compile(r"__(a?enter|a?iter|await|bytes)__")


def wire():
    for daemon in (EXEC, HOST, SERVER):
        for path, methods in daemon.openapi["paths"].items():
            for method, operation in methods.items():
                given = operation.get("parameters", ())
                parameters = [each["name"] for each in given]
                parameters += [f"{each['name']}?" for each in given if not each.get("required")]
                takes = [f"<{name}" for name in models_in(operation.get("requestBody"))]
                gives = [f">{name}" for name in models_in(operation["responses"].get("200"))]
                yield f"route {daemon.name} {method.upper()} {path}", parameters + takes + gives
        schemas = daemon.openapi["components"]["schemas"]
        for name, schema in schemas.items():
            yield f"model {name}", fields_of(schema)
        for name in models_under(daemon.openapi, "requestBody"):
            yield f"model {name}", optional_fields_of(schemas[name])
        for name in models_under(daemon.openapi, "responses"):
            yield f"model {name}", [f"{field}!" for field in schemas[name].get("required", ())]
    on_websockets = msgspec.json.schema_components([AttachMessage, RefusedEvent])[1]
    yield from ((f"model {name}", fields_of(schema)) for name, schema in on_websockets.items())
    yield "codes", [f"{code}={code.status}" for code in Code]
    yield "reasons", list(Reason)
    served = source_of("box_common/**/*.py", "box_exec/**/*.py", "box_wire/*.py")
    pattern = r"\b(?:x-(?:request|boot|frame|image|settled|content-b)[a-z-]*|idempotency-key)\b"
    yield "headers", re.findall(pattern, served)


def models_in(part):
    return re.findall(r"#/components/schemas/(\w+)", json.dumps(part))


def models_under(document, key):
    """Those that this part of any operation holds, at any depth."""
    operations = [each for methods in document["paths"].values() for each in methods.values()]
    found, pending = set(), models_in([operation.get(key) for operation in operations])
    while pending:
        if (name := pending.pop()) not in found:
            found.add(name)
            pending += models_in(document["components"]["schemas"][name])
    return found


def optional_fields_of(schema):
    required = schema.get("required", ())
    return [f"{name}?" for name in schema.get("properties", ()) if name not in required]


def fields_of(schema):
    fields = schema.get("properties", {})
    values = [f"{name}={value}" for name in fields for value in choices_in(fields[name])]
    return [*fields, *values, *choices_in(schema)]


def choices_in(schema):
    yield from schema.get("enum", ())
    for alternative in schema.get("anyOf", ()):
        yield from choices_in(alternative)


def source_of(*patterns):
    paths = (path for pattern in patterns for path in ROOT.glob(pattern))
    # The conformance checks name a box's settings, but do not read them.
    checks = ROOT / "box_cli/conformance/checks"
    return "".join(path.read_text() for path in paths if path.parent != checks)


def settings():
    """Those that `boxd` asks for; and of the rest, those that are both documented and in use."""
    asked = set()

    class Noting(UserDict):
        def get(self, name, default=None):
            asked.add(name)
            return super().get(name, default)

    load_settings(Noting(BOX_TOKEN="a token that is long enough"))
    yield "settings boxd", asked
    documented = set(re.findall(r"\bBOX_\w+", source_of("docs/*.md")))
    for owner, pattern, names in (
        ("client", "clients/python/**/*.py", documented),
        ("command", "box_cli/**/*.py", documented),
        ("fleet", "box_fleet/**/*.py", documented - asked),
        ("egress", "box_egress/**/*.py", documented - asked),
        ("exec", "box_exec/**/*.py", documented - asked),
        ("compose", "compose*.yaml", documented - asked),
    ):
        yield (
            f"settings {owner}",
            names & set(re.findall(r"""["'{](BOX_\w+)""", source_of(pattern))),
        )


def areas_of(box):
    return dict(inspect.getmembers(box, lambda member: isinstance(member, Area)))


def python():
    for module in map(importlib.import_module, MODULES):
        errors = [name for name in vars(module) if name.endswith("Error")]
        exported = getattr(module, "__all__", errors)
        yield f"module {module.__name__}", [name for name in exported if hasattr(module, name)]
        for name in exported:
            prefix = "box_fleet." * (module.__name__ == "box_fleet")  # each has a Snapshot
            yield from described(prefix + name, getattr(module, name, None))
    for name, area in areas_of(box_client.connect("http://127.0.0.1:1", token="unused")).items():
        yield from described(f"Box.{name}", type(area))
    for name, (module, kind) in BACKENDS.items():
        backend = getattr(importlib.import_module(module), kind)
        yield f"backend {name}", list(inspect.signature(backend).parameters)[1:]
    yield "backend remote", list(inspect.signature(RemoteLauncher).parameters)


def described(name, value):
    if inspect.isfunction(value):
        yield f"python {name}", list(parameters_of(value))
    elif inspect.isclass(value) and is_ours(value):
        methods = {
            member: inner
            for member, inner in inspect.getmembers(value, inspect.isfunction)
            if is_ours(inner)
            and (member[0] != "_" or (member == "__init__" and value.__name__ in BUILT_BY_USERS))
        }
        yield f"python {name}", list(members_of(value))
        for member, method in methods.items():
            # A generated twin has its source's parameters, and a subclass its base's.
            inherited = name.endswith("FleetBox") and "box_client" in method.__module__
            if "._async" not in method.__module__ and not inherited:
                yield from described(f"{name}.{member}", method)


def parameters_of(function):
    """`name` can be given as a keyword, and `name@1` by its place."""
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for place, given in enumerate(parameters):
        if given.kind in (given.POSITIONAL_ONLY, given.POSITIONAL_OR_KEYWORD):
            yield f"{given.name}@{place}"
        if given.kind in (given.KEYWORD_ONLY, given.POSITIONAL_OR_KEYWORD):
            yield given.name
        if given.kind in (given.VAR_POSITIONAL, given.VAR_KEYWORD):
            yield "*" if given.kind == given.VAR_POSITIONAL else "**"
        if given.default is not given.empty:
            yield f"{given.name}?"


def members_of(kind):
    """Methods, properties, fields and attributes; and for an error, its code and its bases."""
    members = [*getattr(kind, "__optional_keys__", ())]
    if dataclasses.is_dataclass(kind):
        members += [field.name for field in dataclasses.fields(kind)]
    for base in filter(is_ours, kind.__mro__):
        members += vars(base)
        if (constructor := vars(base).get("__init__")) and not dataclasses.is_dataclass(base):
            members += re.findall(r"self\.(\w+)(?::.*?)? = ", inspect.getsource(constructor))
    yield from (name for name in members if name[0] != "_" or PROTOCOLS.fullmatch(name))
    if issubclass(kind, box_client.BoxError):
        yield f"code={kind._code}"
        yield from (f"is={base.__name__}" for base in kind.__bases__)


def is_ours(value):
    return (value.__module__ or "").startswith("box_")


def commands(command=None, path="box"):
    command = command or typer.main.get_command(app)
    parts, place = [], 0
    for given in command.params:
        names = [flag for flag in (*given.opts, *given.secondary_opts) if flag.startswith("-")]
        if not names:
            names, place = [f"argument@{place}"], place + 1
        kind = given.type_descriptor.annotation
        choices = get_args(kind) if get_origin(kind) is Literal else ()
        parts += names + [f"{names[0]}={choice}" for choice in choices]
        if not given.required:
            parts.append(f"{names[0]}?")
    yield f"command {path}", parts
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{path} {name}")


def mcp():
    for name, tool in TOOLS.items():
        schema = tool.declaration().input_schema
        yield f"mcp {name}", fields_of(schema) + optional_fields_of(schema)


def adapters():
    """They are read and not imported, since only the long tests install the frameworks."""
    for package in ("box_langchain", "box_pydantic_ai"):
        *_, exported = ast.parse(source_of(f"integrations/{package}/__init__.py")).body
        yield f"module {package}", ast.literal_eval(exported.value)


def distribution():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    yield "extras", project["optional-dependencies"]
    yield "programs", project["scripts"]


def typescript(package):
    """It needs the package's `node_modules`, so tests/typescript checks these."""
    script = Path(__file__).with_name("typescript.mjs")
    found = subprocess.run(
        ["node", script, package], stdout=subprocess.PIPE, check=True, timeout=120
    )
    return [(f"typescript {owner}", parts) for owner, parts in json.loads(found.stdout).items()]


def in_ts(owner):
    return owner.startswith("typescript ")


def gathered(*groups):
    names = {}
    for owner, parts in (pair for group in groups for pair in group):
        names.setdefault(owner, set()).update(map(str, parts))
    return names


def current():
    return gathered(wire(), settings(), python(), commands(), mcp(), adapters(), distribution())


def promised():
    lines = (line.partition(":") for line in PROMISED.read_text().splitlines())
    return {owner: set(parts.split()) for owner, _, parts in lines}


def lacking(names, wanted):
    """What `wanted` has and `names` does not."""
    return sorted(
        f"{owner}: {' '.join(sorted(parts - names.get(owner, set())))}"
        for owner, parts in wanted.items()
        if owner not in names or parts - names[owner]
    )


if __name__ == "__main__":
    package = ROOT / "clients/typescript"
    if not (package / "node_modules").is_dir():
        subprocess.run(["npm", "ci", "--no-audit", "--no-fund"], cwd=package, check=True)
    merged = gathered(promised().items(), current().items(), typescript(package))
    lines = (" ".join([f"{owner}:", *sorted(parts)]) for owner, parts in sorted(merged.items()))
    PROMISED.write_text("".join(f"{line}\n" for line in lines))
