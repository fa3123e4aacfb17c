"""Every planted fault, and the correct kernels that are written in other ways."""

import importlib
import inspect
import pkgutil
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from mutants import kinds
from mutants import plugin as own_operators
from mutants.reported import REPORTED

# Picks one mutant of the test library by name.
VARIABLE = "OPCONFORM_MUTANT"
REPORTED_KIND = "reported"
_PLUGIN = str(Path(__file__).with_name("plugin.py"))


@dataclass(frozen=True)
class LibraryFault:
    """A fault of the C++ test library. Its `kind` is a class, which the diagnosis must name."""

    kind: str
    name: str
    op: str
    description: str

    plugin = ()

    @property
    def classes(self):
        return (self.kind,)


@dataclass(frozen=True)
class PythonFault:
    """A fault of a `py:` kernel, which must be caught but need not be named.

    Attributes:
        backend: As `--backend` takes it.
        plugin: The files that declare `op`, unless it is bundled.
        classes: Those that are true of it, so that any other is a wrong cause. With None, the
            diagnosis is not judged.
    """

    kind: str
    name: str
    op: str
    description: str
    backend: str
    plugin: tuple[str, ...] = ()
    classes: tuple[str, ...] | None = None


class Rewrite(NamedTuple):
    """Correct kernels, written in another way than the library's baseline."""

    name: str
    ops: tuple[str, ...]
    description: str


def _faults_in_kinds():
    for found in pkgutil.iter_modules(kinds.__path__):
        module = importlib.import_module(f"{kinds.__name__}.{found.name}")
        kind, backend = found.name.replace("_", "-"), f"py:{module.__file__}"
        for op, function in vars(module).items():
            if inspect.isfunction(function) and hasattr(function, "planted"):
                name, classes = function.planted
                plugin = (_PLUGIN,) if op in vars(own_operators) else ()
                yield PythonFault(kind, name, op, function.__doc__, backend, plugin, classes)


# The right twin of every fault in kinds/.
RIGHT_BACKEND = f"py:{Path(__file__).with_name('right.py')}"
PYTHON_FAULTS = tuple(_faults_in_kinds())
# The operators that it serves, each with its plug-in.
RIGHT_OPERATORS = {fault.op: fault.plugin for fault in PYTHON_FAULTS}

LIBRARY_FAULTS = (
    LibraryFault(
        "strided-in",
        "ignores-row-pitch",
        "relu",
        "Takes an input for dense if its last stride is 1",
    ),
    LibraryFault(
        "strided-out",
        "fills-in-memory-order",
        "hardtanh",
        "Fills a transposed output in memory order",
    ),
    LibraryFault(
        "strided-out",
        "never-copies-back",
        "softmax_v2",
        "Leaves a strided output's result in a temporary",
    ),
    LibraryFault(
        "mixed-layout",
        "shares-strides",
        "hardtanh_grad",
        "Walks the gradient with the strides of x",
    ),
    LibraryFault("offset", "ignores-byte-offset", "log", "Reads from the start of the storage"),
    LibraryFault(
        "stride-0",
        "expanded-as-real",
        "hardtanh_grad",
        "Takes an expanded gradient for a dense one",
    ),
    LibraryFault(
        "neg-stride",
        "absolute-strides",
        "sigmoid",
        "Walks a reversed input from its lowest address",
    ),
    LibraryFault(
        "misaligned", "drops-address-bits", "relu", "Rounds a vector's address down to 16 bytes"
    ),
    LibraryFault(
        "misaligned", "aligned-load", "relu", "Traps on a vector that is not aligned to 16 bytes"
    ),
    LibraryFault(
        "body-tail", "tail-uses-fmin", "hardtanh", "Clamps NaN after the last full vector of 16"
    ),
    LibraryFault(
        "last-tile",
        "last-tile-offset",
        "sigmoid",
        "Finds a short last tile of 4,096 by its own length",
    ),
    LibraryFault(
        "empty", "rows-by-division", "softmax_v2", "Divides by the length of an empty slice"
    ),
    LibraryFault(
        "rank-edge", "five-axes", "add", "Ignores all but the last five axes of the inputs"
    ),
    LibraryFault("rank-edge", "refuses-scalars", "reduce_max", "Refuses rank 0"),
    LibraryFault("index-32", "int32-offsets", "relu", "Keeps element offsets in an int32"),
    LibraryFault("unwritten", "skips-empty-product", "mat_mul_v3", "Returns early when K is 0"),
    LibraryFault("dirty-read", "zero-times-old", "mat_mul_v3", "Adds 0 times the old output"),
    LibraryFault("oob-read", "loads-whole-vector", "relu", "Loads a whole vector for the tail"),
    LibraryFault(
        "oob-write",
        "stores-whole-words",
        "hardtanh",
        "Pads a 16-bit output to a multiple of 4 bytes",
    ),
    LibraryFault(
        "oob-write", "workspace-one-short", "softmax_v2", "Asks for a workspace one slot too small"
    ),
    LibraryFault(
        "clobber",
        "spills-into-input",
        "softmax_v2",
        "Shifts float32 rows longer than 1,024 in place",
    ),
    LibraryFault("alias", "gate-in-output", "gelu_v2", "Writes the gate to y, then reads x again"),
    LibraryFault(
        "race", "shared-staging", "sigmoid", "Shares a buffer among threads above 16,384 elements"
    ),
    LibraryFault(
        "stale-cache",
        "cache-omits-attributes",
        "elu",
        "Reuses the last plan if shape and dtype match",
    ),
    LibraryFault(
        "stale-cache",
        "cache-key-as-text",
        "hardtanh",
        "Keys its last plan by bounds printed to 6 decimals",
    ),
    LibraryFault("fp-env", "leaves-ftz", "sigmoid", "Returns with flush-to-zero set"),
    LibraryFault("nan-lost", "relu-drops-nan", "relu", "Computes `x > 0 ? x : 0`"),
    LibraryFault("nan-lost", "max-drops-nan", "reduce_max", "Keeps a NaN only if it comes first"),
    LibraryFault(
        "inf-to-nan",
        "online-unguarded",
        "softmax_v2",
        "Rescales by -inf - -inf after a masked tile of 32",
    ),
    LibraryFault(
        "inf-to-nan",
        "multiplies-by-mask",
        "hardtanh_grad",
        "Multiplies the gradient by a mask of 0 and 1",
    ),
    LibraryFault("neg-zero", "sign-by-bit", "sign", "Takes -0 for negative"),
    LibraryFault("neg-zero", "adds-to-zero", "add", "Adds both operands to +0"),
    LibraryFault("subnormal", "log-flushes", "log", "Takes a subnormal input for zero"),
    LibraryFault(
        "boundary", "upper-bound-passes", "hardtanh_grad", "Compares with `>` at the upper bound"
    ),
    LibraryFault(
        "attr-round", "bounds-in-dtype", "hardtanh_grad", "Rounds the bounds to the dtype of x"
    ),
    LibraryFault(
        "attr-path", "beta-needs-gamma", "layer_norm_v4", "Ignores beta when gamma is absent"
    ),
    LibraryFault(
        "attr-path", "zero-means-unset", "elu", "Takes an input_scale of 0 for the default"
    ),
    LibraryFault("tie-index", "later-tile-wins", "arg_max_v2", "Merges tiles of 256 with `>=`"),
    LibraryFault("reduce-seed", "shift-from-zero", "softmax_v2", "Starts the maximum at 0"),
    LibraryFault("reduce-seed", "max-from-tiny", "reduce_max", "Starts the maximum at FLT_MIN"),
    LibraryFault("exp-overflow", "softplus-unshifted", "softplus", "Computes `log1p(exp(x))`"),
    LibraryFault(
        "exp-overflow",
        "tanh-by-quotient",
        "gelu_v2",
        "Computes the tanh form's gate as `e / (e + 1)`",
    ),
    LibraryFault(
        "mid-overflow", "sums-then-divides", "reduce_mean", "Forms the float32 sum before dividing"
    ),
    LibraryFault(
        "mid-overflow", "halves-last", "gelu_v2", "Multiplies x by twice the gate, then halves"
    ),
    LibraryFault("cancel", "exp-minus-one", "elu", "Computes `exp(x) - 1`"),
    LibraryFault(
        "variance",
        "mean-of-squares",
        "layer_norm_v4",
        "Subtracts the squared mean from the mean square",
    ),
    LibraryFault(
        "narrow-acc",
        "total-in-dtype",
        "reduce_sum",
        "Keeps the total of its tiles of 128 in x's dtype",
    ),
    LibraryFault("narrow-path", "int64-via-double", "add", "Passes int64 operands through float64"),
    LibraryFault(
        "narrow-path", "float64-via-float", "add", "Passes a float64 result through float32"
    ),
    LibraryFault("truncate", "cast-chops-bf16", "cast", "Narrows to bfloat16 by dropping bits"),
    LibraryFault("truncate", "sigmoid-chops-bf16", "sigmoid", "Stores bfloat16 by dropping bits"),
    LibraryFault("half-tie", "round-away", "round", "Calls C's `round`"),
    LibraryFault("half-tie", "cast-ties-away", "cast", "Rounds float16 ties away from zero"),
    LibraryFault(
        "div-sign", "floors-one-sign", "floor_div", "Truncates when the divisor is negative"
    ),
    LibraryFault(
        "div-trap",
        "unguarded-minimum",
        "floor_div",
        "Guards against a zero divisor, but not MIN / -1",
    ),
)
# Their backends are files that a run writes.
REPORTED_FAULTS = tuple(
    PythonFault(REPORTED_KIND, f.name, f.op, f.description, "") for f in REPORTED
)
FAULTS = (*LIBRARY_FAULTS, *PYTHON_FAULTS, *REPORTED_FAULTS)
LIBRARY_OPERATORS = tuple(dict.fromkeys(fault.op for fault in LIBRARY_FAULTS))

_SUMS = ("reduce_sum", "softmax_v2", "mat_mul_v3")
REWRITES = (
    Rewrite("sequential-sum", _SUMS, "Adds in float32 from first to last, without FMA"),
    Rewrite("reversed-sum", _SUMS, "Adds in float32 from last to first, without FMA"),
    Rewrite("pairwise-sum", _SUMS, "Adds in float32 by halves, without FMA"),
    Rewrite("fused-products", ("mat_mul_v3",), "Accumulates in float32 with FMA"),
    Rewrite("sigmoid-by-exp", ("sigmoid",), "`1 / (1 + exp(-x))` in float32"),
    Rewrite("sigmoid-by-tanh", ("sigmoid",), "`(1 + tanh(x / 2)) / 2` in float32"),
    Rewrite("gelu-by-erf", ("gelu_v2",), "`x / 2 * (1 + erf(x / sqrt(2)))` in float32"),
    Rewrite("mean-by-reciprocal", ("reduce_mean",), "Multiplies each term by a rounded 1 / K"),
    Rewrite("softmax-by-reciprocal", ("softmax_v2",), "Multiplies by the sum's rounded reciprocal"),
    Rewrite("online-softmax", ("softmax_v2",), "One pass that rescales its float32 sum"),
    Rewrite("two-pass-variance", ("layer_norm_v4",), "The mean, then the deviations, in float32"),
    Rewrite("welford-variance", ("layer_norm_v4",), "Welford's running moments in float32"),
)
