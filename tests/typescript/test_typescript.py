"""The TypeScript client: built from its lock in a copy, checked, and run against real boxes."""

import inspect
import json
import re
import shutil

import pytest
import trustme
from PIL import Image

import box_client
from box_wire import __version__
from tests.support.engine import ROOT
from tests.support.native import free_port
from tests.support.typescript import NPM_OPTIONS, SOURCE, built, run_node
from tests.surface import names

SUITES = sorted(path.name.removesuffix(".test.ts") for path in SOURCE.glob("test/*.test.ts"))


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    """Its tests import it by name, as a user does."""
    folder = built(tmp_path_factory.getbasetemp())
    run_node("npm", "run", "build:tests", cwd=folder)
    return folder


def python_names(box):
    areas = names.areas_of(box)
    owners = {"box": box, "shell": box.shells.get("1"), **areas}
    errors = inspect.getmembers(box_client.errors, inspect.isclass)
    return {
        "methods": [
            f"{area}.{name}"
            for area, owner in owners.items()
            for name in dir(type(owner))
            if not (name.startswith("_") or (owner is box and name in areas))
        ],
        "errors": [f"{name} {kind._code}" for name, kind in errors if hasattr(kind, "_code")],
    }


def test_the_types_are_those_of_the_openapi_files():
    run_node("node", "scripts/generate.mjs", "--check", cwd=SOURCE)


def test_a_change_of_the_openapi_files_is_noticed(tmp_path):
    copy = tmp_path / "clients/typescript"
    for name in ("scripts", "src"):
        shutil.copytree(SOURCE / name, copy / name)
    (tmp_path / "docs").mkdir()
    for document in ROOT.glob("docs/openapi-*.json"):
        changed = document.read_text().replace('"exit_code"', '"exit_status"')
        (tmp_path / "docs" / document.name).write_text(changed)
    with pytest.raises(RuntimeError, match=r"wire\.ts is out of date"):
        run_node("node", "scripts/generate.mjs", "--check", cwd=copy)


def test_the_lock_has_hashes_and_no_address():
    text = (SOURCE / "package-lock.json").read_text()
    own, *others = json.loads(text)["packages"].values()
    assert "://" not in text
    assert all(other["integrity"] for other in others)
    assert own["version"] == __version__
    assert list(own["dependencies"]) == ["ignore", "tar-stream", "ws"]
    assert json.loads((SOURCE / "package.json").read_text())["version"] == __version__


def test_the_public_names_are_those_that_were_promised(package):
    current = names.gathered(names.typescript(package))
    promised = {owner: parts for owner, parts in names.promised().items() if names.in_ts(owner)}
    assert names.lacking(current, promised) == []
    assert names.lacking(promised, current) == [], "if meant: python -m tests.surface.names"


def test_a_lost_export_method_or_option_is_noticed(package, tmp_path):
    shutil.copytree(package / "src", tmp_path / "src")
    shutil.copy(package / "package.json", tmp_path)
    (tmp_path / "node_modules").symlink_to(package / "node_modules")
    for file, old, new in (
        ("index.ts", 'export { toBytes } from "./codec.js";', ""),
        ("git.ts", "  diff(", "  protected diff("),
        ("browser.ts", 'OpenTabRequest, "url"', 'OpenTabRequest, "url" | "background"'),
    ):
        source = tmp_path / "src" / file
        source.write_text(source.read_text().replace(old, new))
    lost = names.lacking(names.gathered(names.typescript(tmp_path)), names.promised())
    assert {"exports: toBytes", "Git: diff", "Browser.openTab: background"} <= {
        line.removeprefix("typescript ") for line in lost
    }


def test_the_linter_is_content(package):
    shutil.copy(ROOT / "examples/tour.mjs", package)
    run_node("npm", "run", "lint", cwd=package)


@pytest.mark.parametrize("suite", SUITES)
def test_against_a_box(suite, package, request, start_box, tmp_path):
    if suite in ("checkpoints", "restart"):
        native = start_box()
    else:
        native = request.getfixturevalue("native_desktop" if suite == "desktop" else "native")
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    certificate = authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem
    environment = native.client_environment | {
        "NODE_EXTRA_CA_CERTS": str(tmp_path / "ca.pem"),
        "TEST_CERTIFICATE": certificate.bytes().decode(),
        "TEST_WORKSPACE": str(native.workspace),
        "TEST_FREE_PORT": str(free_port()),
        "TEST_EXEC_PID": str(native.child("box-exec").pid),
        "TEST_PYTHON_NAMES": json.dumps(python_names(native.client)),
    }
    program = f"test/dist/{suite}.test.js"
    report = run_node("node", "--test-reporter=spec", program, cwd=package, env=environment)
    written = re.findall(r"^test\(", (SOURCE / f"test/{suite}.test.ts").read_text(), re.MULTILINE)
    assert f" pass {len(written)}\n" in report


@pytest.fixture(scope="module")
def project(package, tmp_path_factory):
    """A user's project, outside the checkout, with the packed client installed."""
    folder = tmp_path_factory.mktemp("project")
    (folder / "package.json").write_text('{"type": "module"}')
    run_node("npm", "install", *NPM_OPTIONS, package / f"agent-box-{__version__}.tgz", cwd=folder)
    return folder


def compile_strictly(package, project, *arguments):
    options = ("--strict", "--module", "nodenext", "--target", "es2022", "--types", "node")
    types = ("--typeRoots", package / "node_modules/@types")
    run_node(package / "node_modules/.bin/tsc", *options, *types, *arguments, cwd=project)


def test_the_installed_package_runs_the_tour(package, project, native_desktop):
    shutil.copy(ROOT / "examples/tour.mjs", project)
    compile_strictly(package, project, "--noEmit", "--allowJs", "--checkJs", "tour.mjs")
    tab = native_desktop.client.browser.open_tab()
    try:
        run_node("node", "tour.mjs", cwd=project, env=native_desktop.client_environment)
    finally:
        native_desktop.client.browser.close_tab(tab.tab_id)
    entry = json.loads((native_desktop.workspace / "tour/entry.json").read_bytes())
    assert entry == {"name": "Zoë 世界", "message": "Typed with real keys 🎉"}
    with Image.open(project / "tour.png") as screenshot:
        assert screenshot.size == (1280, 800)
        assert len(set(screenshot.convert("L").tobytes())) > 50


def test_the_manuals_snippets_run(package, project, native):
    manual = (ROOT / "docs/typescript.md").read_text()
    snippets = re.findall(r"^```ts\n(.*?)^```", manual, re.MULTILINE | re.DOTALL)
    (project / "manual.ts").write_text("\n".join(snippets))
    compile_strictly(package, project, "manual.ts")
    printed = run_node("node", "manual.js", cwd=project, env=native.client_environment)
    assert printed.splitlines() == re.findall(r"// prints (.*)", manual)
