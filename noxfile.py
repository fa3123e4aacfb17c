"""Every session sets up what it needs: `nox -s conformance`, `nox -s tests`, `nox -l`."""

from pathlib import Path

import nox

nox.needs_version = ">=2025.2.9"
nox.options.sessions = ["conformance", "tests", "lint", "types"]
nox.options.reuse_venv = "yes"

PROJECT = nox.project.load_toml("pyproject.toml")


def install(session: nox.Session, *groups: str, extras: str = "") -> None:
    """The project, editable, and its dependency groups. Sessions share one build folder."""
    session.install(
        *PROJECT["build-system"]["requires"],
        "cmake",
        "ninja",
        *nox.project.dependency_groups(PROJECT, *groups),
    )
    session.install("--no-build-isolation", "-e", f".[{extras}]" if extras else ".")


@nox.session
def conformance(session: nox.Session) -> None:
    """Judge the bundled library against the reference. Arguments go to `opconform run`."""
    install(session)
    session.run("opconform", "run", *session.posargs)


@nox.session
def tests(session: nox.Session) -> None:
    """The Python and C++ tests. Arguments go to pytest."""
    install(session, "tests")
    session.run("pytest", "-n", "auto", *session.posargs)


@nox.session
def lint(session: nox.Session) -> None:
    """ruff, clang-format and the direction of imports."""
    session.install(*nox.project.dependency_groups(PROJECT, "lint"))
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    sources = [
        str(path)
        for folder in ("native/include", "native/src", "native/tests", "tests", "examples")
        for path in sorted(Path(folder).rglob("*"))
        if path.suffix in (".c", ".cpp", ".h", ".hpp")
    ]
    session.run("clang-format", "--dry-run", "--Werror", *sources, log=False)
    session.run("lint-imports", env={"PYTHONPATH": "reference:native:conformance"})


@nox.session
def types(session: nox.Session) -> None:
    """mypy --strict on the source."""
    install(session, "types")
    session.run("mypy")
