"""The command line of `nox -s model_defects`."""

import argparse
import itertools
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from model_defects.judging import default_cases, verdicts
from model_defects.kernels import BY_MODULE

MOST_SHOWN = 6


def main():
    parser = argparse.ArgumentParser("nox -s model_defects --")
    parser.add_argument("names", nargs="*", help="only these modules, operators, ways or defects")
    parser.add_argument("--quick", action="store_true", help="the cases of `run --quick`")
    parser.add_argument("--case", action="append", default=[], help="only these cases")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=None)
    options = parser.parse_args()
    chosen = [
        (planted, way)
        for module, listed in BY_MODULE.items()
        for planted in listed
        for way in (*planted.right, *(defect.name for defect in planted.defects))
        if not options.names or {module, planted.op, way} & {*options.names}
    ]
    if not chosen:
        parser.error("nothing has any of these names")
    with ProcessPoolExecutor(options.jobs) as pool:
        problems = 0
        for is_fine, text in pool.map(partial(judged, options=options), chosen):
            problems += not is_fine
            print(f"{'' if is_fine else 'FAILED '}{text}", flush=True)
    return int(bool(problems))


def judged(chosen, options):
    """Whether a kernel fares as its record says, and in words how it does."""
    planted, way = chosen
    cases = default_cases(planted.op, tuple(options.case), options.quick)
    ran = []
    each = verdicts(planted, way, cases, options.seed)
    failures = ((case, found) for case, found in each if ran.append(case) or found)
    if way in planted.right:
        alarms = list(failures)
        lines = [f"\n    {case.id}: {found[0].message[:300]}" for case, found in alarms]
        summary = f"{planted.op} {way}: {len(alarms)} alarms in {len(ran)} cases"
        return bool(ran) and not alarms, summary + "".join(lines[:MOST_SHOWN])
    defect = next(defect for defect in planted.defects if defect.name == way)
    for case, found in itertools.islice(failures, 1):
        headline = found[0].message.partition("\n")[0][:120]
        return defect.caught_by is not None, f"{planted.op} {way}: caught by {case.id}: {headline}"
    return defect.caught_by is None, f"{planted.op} {way}: missed in {len(ran)} cases"


if __name__ == "__main__":
    sys.exit(main())
