"""The pytest plug-in. Every pytest run imports this module, so it only declares the options."""

from __future__ import annotations  # or this would break old releases of pytest, even unasked

import pytest

__all__: list[str] = []

# Each is an option --opconform-NAME and an ini value opconform_NAME.
_VALUES = {
    "backend": ("NAME", "as for `opconform run` (default cpu)"),
    "seed": ("N", "for the data (default 0)"),
    "timeout": ("SECONDS", "for each call (default 60)"),
    "compare": ("MODE", "bound (default), close, mixed, binary or cosine"),
    "level": ("LEVEL", "strict (default), or practical, which fails only on memory and wrong"),
    "judge": ("JUDGE", "auto (default), contract or golden, for rows that have both"),
    "expect": ("FILE", "the backend's known failures and profile"),
    "soc": ("CHIP", "the chip, for soc_series and for the expectations"),
    "max_elements": ("N", "skip cases with a larger tensor"),
}
_LISTS = {
    "plugin": ("PATH", "your own operators or TTK golden plug-ins; repeatable"),
    "probes": ("OP", "also collect this operator's probes, or with `all` everyone's; repeatable"),
    "case": ("PATTERN", "only the cases with this id, where * matches any text; repeatable"),
    "dtype": ("NAME", "only the cases of this dtype; repeatable"),
}
_FLAGS = {
    "require_supported": "an unsupported case fails, unless the profile declares it",
    "derive_bounds": "judge TTK goldens in plain numpy by a bound derived from them",
    "quick": "only a few cases of each probe group and case file",
    "thorough": "give every dtype all the probes that otherwise only the first gets",
    "diagnose_all": "diagnose every failure, even once enough like it have been",
}


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("opconform", "conformance of tensor kernels").addoption
    add("--opconform", action="store_true", help="collect case files as tests")
    parser.addini("opconform_files", "patterns of case files that are always collected", "args")
    for name, text in _FLAGS.items():
        add(f"--opconform-{name.replace('_', '-')}", action="store_true", help=text)
        parser.addini(f"opconform_{name}", text, "bool")
    for name, (metavar, text) in _VALUES.items():
        add(f"--opconform-{name.replace('_', '-')}", metavar=metavar, help=text)
        parser.addini(f"opconform_{name}", text)
    for name, (metavar, text) in _LISTS.items():
        add(f"--opconform-{name}", action="append", metavar=metavar, help=text)
        parser.addini(f"opconform_{name}", text, "args")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "opconform(op, dtype): a case of opconform")
    probes = config.getoption("opconform_probes") or config.getini("opconform_probes")
    if config.getoption("opconform") or config.getini("opconform_files") or probes:
        from opconform._pytest.hooks import Hooks

        config.pluginmanager.register(Hooks(config), "opconform-hooks")
