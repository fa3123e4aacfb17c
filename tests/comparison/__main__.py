"""The command line of `nox -s comparison`."""

import argparse
import sys
import tempfile

from comparison import on_mutants, on_probes, on_rewrites, on_tables, page
from comparison.formulas import FORMULAS
from mutants.build import build
from mutants.page import filled


def probes():
    measured = {name: on_probes.measure(name, page.BACKENDS) for name in FORMULAS}
    for name, each in measured.items():
        for (backend, cause), count in each.outside.items():
            print(f"{name} on {backend}, {cause}: {count}, as in {each.examples[backend, cause]}")
    stated, derived = (sum(x.seconds[k] for x in measured.values()) for k in ("stated", "derived"))
    print(f"deriving took {derived / stated:.1f} times as long as the stated bounds")
    return page.of_probes(measured)


def kernels():
    with tempfile.TemporaryDirectory() as folder:
        library = build(folder)
        # The faults come first, since they are judged in forks, and so before PyTorch has threads.
        planted = on_mutants.faults(library, folder) | on_mutants.rewrites(library)
    tables = {"`tests/reference`": on_tables.measure(), "`tests/mutants`": planted}
    others = {
        "Drawn formulas": on_rewrites.drawn_formulas(),
        "Fused kernels": on_rewrites.fused_kernels(),
    }
    for key, each in (item for found in (tables | others).values() for item in found.items()):
        if each.faulty and not each.caught:
            print("missed:", *key, each.escape)
        elif not each.faulty and (settings := [tuple(s) for s, why in each.causes.items() if why]):
            print("rejected:", *key, "at", *settings)
    return page.of_kernels(tables) | page.of_slack(tables | others)


def main():
    parts = {"kernels": kernels, "probes": probes}
    parser = argparse.ArgumentParser("nox -s comparison --")
    parser.add_argument("--only", choices=parts, help="measure one half of the page")
    parser.add_argument("--write", action="store_true", help=f"update {page.PATH.name}")
    options, tables = parser.parse_args(), {}
    for name in [options.only] if options.only else parts:
        tables |= parts[name]()
    print("", *tables.values(), sep="\n\n")
    text = page.PATH.read_text()
    if options.write:
        page.PATH.write_text(filled(text, tables))
    elif text != filled(text, tables):
        return f"{page.PATH.name} differs from these tables; --write updates it"
    return 0


if __name__ == "__main__":
    sys.exit(main())
