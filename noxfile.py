"""Every session sets up what it needs: `nox -s conformance`, `nox -s tests`, `nox -l`."""

import contextlib
import fcntl
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO

import nox

nox.needs_version = ">=2025.2.9"
nox.options.sessions = ["conformance", "tests", "mutants", "lint", "types", "docs"]
nox.options.reuse_venv = "yes"

PROJECT = nox.project.load_toml("pyproject.toml")
NATIVE = "build/native"
DRIVER = "conformance/opconform/_golden/board/driver"
OLDEST_PYTHON = PROJECT["project"]["requires-python"].removeprefix(">=")
NEWEST_PYTHON = "3.15"
# The last is for PyTorch's exporter.
ONNX = ("onnx==1.24.0", "onnxruntime==1.32.0", "onnxscript==0.7.2")
# Which elements a peer gets wrong depends on where its vectors and its threads' shares end.
PEER_SETTINGS = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "DNNL_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "OMP_NUM_THREADS": "1",
    "MXNET_ENGINE_TYPE": "NaiveEngine",  # calls run in the caller's thread, which is faster here
}
# The probes that vary what a binding has to pass on. One worker runs them while the bundled
# library's are still being made.
BINDING_GROUPS = ("dtype", "layout", "empty", "axis", "attribute", "cache")
# What shows in CI that each contract means what its peer does. `exhaustive` runs all the rest.
OF_A_MEANING = ["--quick", *(f"--case=probe/*/{group}/*" for group in ("dtype", "attribute"))]
OF_A_BINDING = ["--quick", "--jobs=1", *(f"--case=probe/*/{group}/*" for group in BINDING_GROUPS)]


def install(
    session: nox.Session,
    *groups: str,
    extras: str = "",
    native: bool = True,
    also: Sequence[str] = (),
) -> None:
    """The project, editable, with dependency groups. All sessions share one native build.

    `also` is more for pip, resolved together with the groups.
    """
    tools = [*PROJECT["build-system"]["requires"], "cmake", "ninja"]
    session.install(*tools, *nox.project.dependency_groups(PROJECT, *groups), *also)
    project = f".[{extras}]" if extras else "."
    session.install("--no-build-isolation", "--config-settings=wheel.cmake=false", "-e", project)
    if native:
        werror = os.environ.get("OPCONFORM_WERROR", "OFF")
        with build_lock():
            build(session, NATIVE, f"-DOPCONFORM_WERROR={werror}")
            session.run("cmake", "--install", NATIVE, "--prefix", "native", silent=True)


@contextlib.contextmanager
def build_lock() -> Iterator[None]:
    """Sessions that run at once take turns with the build that they share."""
    Path("build").mkdir(exist_ok=True)
    with Path("build/lock").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def build(session: nox.Session, folder: str, *options: str) -> None:
    ninja = f"-DCMAKE_MAKE_PROGRAM={shutil.which('ninja', path=session.bin)}"
    python = f"-DPython_EXECUTABLE={shutil.which('python', path=session.bin)}"
    configure = ("-S", "native", "-B", folder, "-GNinja", ninja, python, *options)
    session.run("cmake", *configure, silent=True)
    session.log("compiling the native library: a few minutes the first time")
    session.run("cmake", "--build", folder)  # which counts its files off


def given(words: list[str], option: str) -> str | None:
    """The value of an option among a session's arguments."""
    parts = [part for word in words for part in word.split("=", 1)]
    return parts[parts.index(option) + 1] if option in parts[:-1] else None


def side_by_side(session: nox.Session, commands: dict[str, list[str]]) -> list[str]:
    """Run commands at once, since each has stretches on one core. Returns the names that failed.

    The first prints as it goes, and the others afterwards.
    """

    def fails(command: list[str], log: IO[str] | None) -> bool:
        try:
            session.run(*command, stdout=log)
        except nox.command.CommandFailed:
            return True
        return False

    with contextlib.ExitStack() as stack:
        logs = [stack.enter_context(tempfile.TemporaryFile("w+")) for _ in list(commands)[1:]]
        with ThreadPoolExecutor() as threads:
            failed = list(threads.map(fails, commands.values(), [None, *logs]))
        for log in logs:
            log.seek(0)
            print(log.read(), end="", flush=True)
    return [name for name, is_red in zip(commands, failed, strict=True) if is_red]


def strict(backend: str) -> list[str]:
    """What the bundled backends lack is declared, so a kernel that starts to decline is noticed."""
    return ["--require-supported", f"--expect=expectations/{backend}.toml"]


@nox.session
def conformance(session: nox.Session) -> None:
    """Judge the bundled kernels against the reference. Arguments go to one `opconform run`.

    The aclnn stand-in calls the same kernels, so it gets only what tests a binding. With `--brief`
    alone, the kernels get the quick subset.
    """
    quick = ["--quick"] if session.posargs == ["--brief"] else []
    words = [] if quick else session.posargs
    install(session, "programs")
    backends = [given(words, "--backend") or "cpu"] if words else ["cpu", "aclnn-cpu"]
    runs, files = {}, []
    for backend in backends:
        name = re.sub(r"[^\w-].*", "", backend)
        files.append(given(words, "--results") or f"build/results/{name}.jsonl")
        if "--resume" not in words and not given(words, "--results"):
            Path(files[-1]).unlink(missing_ok=True)  # or a run that cannot start would report it
        usual = [*strict(name), *(quick if name == "cpu" else OF_A_BINDING)]
        options = ["--backend", backend, "--results", files[-1], *(words or usual)]
        runs[backend] = ["opconform", "run", *options]
    # There is a worker on each core already, and the reference's idle BLAS threads would spin.
    if not words:
        session.env["OPENBLAS_NUM_THREADS"] = "1"
    red = side_by_side(session, runs)
    runs = {} if words else {"programs": ["pytest", "-q", "tests/programs"]}
    if written := [file for file in files if Path(file).exists()]:
        reports = {"junit": "junit.xml", "html": "report.html", "markdown": "summary.md"}
        options = [f"--{kind}=build/reports/{name}" for kind, name in reports.items()]
        runs["report"] = ["opconform", "report", *written, *options]
    # A report of a red run is red too, which has been said.
    red += [name for name in side_by_side(session, runs) if name != "report" or not red]
    if red:
        session.error(f"not green: {', '.join(red)}")


@nox.session
def fuzz(session: nox.Session) -> None:
    """A few drawn cases for each bundled kernel, from a fixed seed. Arguments go to `fuzz`."""
    install(session)
    brief = ["--seed=0", "--examples=8", "--seconds=900"]  # the count ends it, not the clock
    session.run("opconform", "fuzz", *(session.posargs or brief))


@nox.session
def tests(session: nox.Session) -> None:
    """The C++ and Python tests. With arguments, just pytest."""
    install(session, "tests", extras="docs")
    if not session.posargs:
        native_tests(session, NATIVE)
    session.run("pytest", "-q", "-n", "auto", *session.posargs)


@nox.session
def catalogue(session: nox.Session) -> None:
    """The Python tests, with every operator where CI takes a sample. Arguments go to pytest."""
    install(session, "tests", extras="docs")
    words = ["-q", "-n", "auto", "--ignore=tests/derived", *session.posargs]  # which has `derived`
    session.run("pytest", *words, env={"OPCONFORM_IN_FULL": "1"})


def requirements(*extras: str) -> list[str]:
    """What pyproject.toml declares for building and running the project."""
    project = PROJECT["project"]
    optional = [text for extra in extras for text in project["optional-dependencies"][extra]]
    return [*PROJECT["build-system"]["requires"], *project["dependencies"], *optional]


def minimums(*extras: str) -> list[str]:
    declared = requirements(*extras)
    if unbounded := [text for text in declared if ">=" not in text]:
        raise ValueError(f"pyproject.toml declares no minimum for {', '.join(unbounded)}")
    return [text.replace(">=", "==") for text in declared]


@nox.session(python=OLDEST_PYTHON)
def oldest(session: nox.Session) -> None:
    """The Python tests on each dependency's declared minimum. Arguments go to pytest."""
    install(session, "tests", also=minimums("dask", "docs"))
    session.run("pytest", "-q", "-n", "auto", *session.posargs)


@nox.session(python=OLDEST_PYTHON)
def oldest_torch(session: nox.Session) -> None:
    """What uses PyTorch, on its declared minimum, which is a download of several GB."""
    install(session, "programs", also=minimums("torch"))
    files = [f"tests/peers/test_{name}.py" for name in ("backends", "pt_files", "ttk_aclnn_golden")]
    session.run("pytest", "-q", "-m", "peers", "-k", "not mxnet", *files, *session.posargs)


@nox.session(python=NEWEST_PYTHON)
def newest(session: nox.Session) -> None:
    """The Python tests on the newest Python and dependencies. Arguments go to pytest."""
    install(session, "tests", also=["--upgrade", *requirements("dask", "docs")])
    session.run("pytest", "-q", "-n", "auto", *session.posargs)


def native_tests(session: nox.Session, folder: str, *options: str) -> None:
    with build_lock():
        build(session, folder, "-DOPCONFORM_TESTS=ON", *options)
    session.run("ctest", "--test-dir", folder, "--output-on-failure")
    for dtype in ("float32", "float16", "bfloat16"):
        data = f"{folder}/golden/{dtype}"
        shutil.rmtree(data, ignore_errors=True)
        session.run("opconform", "gen-data", "hardtanh_grad", "33,65", dtype, "--out", data)
        session.run(f"{folder}/tests/run_golden", data, dtype, external=True)
        session.run("opconform", "compare-data", data)


@nox.session
def isas(session: nox.Session) -> None:
    """Rows and probes on each instruction set that this CPU has, and on AVX-512 by emulation."""
    install(session)
    here = session.run("python", "tests/support/isas.py", silent=True).split()
    for isa in here:
        session.run("opconform", "run", *session.posargs, env={"OPCONFORM_ISA": isa})
    if here[-1] == "avx2":
        native_tests(session, "build/emulated", "-DOPCONFORM_EMULATE_AVX512=ON")
        library = "lib:build/emulated/libopconform.so"
        session.run("opconform", "run", "--backend", library, *session.posargs)


@nox.session
def sanitize(session: nox.Session) -> None:
    """The C++ tests, rows and probes under AddressSanitizer and UBSan. Needs GCC."""
    install(session, native=False)
    native_tests(session, "build/sanitize", "-DOPCONFORM_SANITIZE=ON")
    runtimes = [
        session.run("c++", f"-print-file-name={name}", silent=True, external=True).strip()
        for name in ("libasan.so", "libstdc++.so")  # the first wraps the second's exceptions
    ]
    # Python never frees everything, so leaks are left to the C++ tests.
    env = {"LD_PRELOAD": " ".join(runtimes), "ASAN_OPTIONS": "detect_leaks=0"}
    library = "lib:build/sanitize/libopconform.so"
    session.run("opconform", "run", "--backend", library, *session.posargs, env=env)


@nox.session
def package(session: nox.Session) -> None:
    """Install from a wheel, an sdist and a git URL, and run each outside the checkout."""
    session.install("build", "mypy")
    shutil.rmtree("dist", ignore_errors=True)
    session.run("python", "-m", "build", silent=True)
    sources = [*Path("dist").resolve().iterdir(), f"git+{Path.cwd().as_uri()}"]
    for source in sources:
        session.run("pip", "uninstall", "-qy", "opconform", silent=True)
        session.install(str(source))
        with tempfile.TemporaryDirectory() as elsewhere, session.chdir(elsewhere):
            session.run("opconform", "run", "--op", "reduce_sum", "--html", "report.html")
            session.run("opconform", "run", "--op", "hardtanh_grad", "--backend", "aclnn-cpu")
            session.run("mypy", "-c", "from opnative import nd; nd.relu(1.0)")  # needs the stubs
            session.run("opconform", "new-op", "my_gate", silent=True)
            own = ("--plugin", "my_gate", "--backend", "py:my_gate/kernel.py")
            session.run("opconform", "run", "my_gate", *own)


def install_peers(session: nox.Session) -> dict[str, list[str]]:
    """Returns the `--backend` of each, with its options."""
    session.install("torch==2.13.0", *ONNX)
    install(session, "tests", extras="docs")
    # It asks for numpy 1, but only its library is used.
    session.install("--no-deps", "mxnet==1.9.1")
    session.env.update(PEER_SETTINGS)
    find = "from opnative.mxnet import installed_mxnet; print(installed_mxnet())"
    mxnet = session.run("python", "-c", find, silent=True).strip()
    return {
        "torch": ["--expect=expectations/torch-cpu.toml"],
        f"mxnet:{mxnet}": ["--expect=expectations/mxnet.toml"],
        "onnxruntime": ["--expect=expectations/onnxruntime.toml"],
    }


def run_each(session: nox.Session, options: dict[str, list[str]]) -> None:
    """Run each backend with its options, and fail afterwards if any was red."""
    runs = {}
    for backend, words in options.items():
        name = backend.partition(":")[0]
        results = f"--results=build/results/{name}.jsonl"
        runs[name] = ["opconform", "run", "--backend", backend, results, *words, *session.posargs]
    if red := side_by_side(session, runs):
        session.error(f"not as expected: {', '.join(red)}")


@nox.session
def peers(session: nox.Session) -> None:
    """PyTorch, MXNet and ONNX Runtime must fail as expectations/ says, in each dtype and attribute.

    Arguments go to `opconform run`, in place of that choice.
    """
    peers = install_peers(session)
    if not session.posargs:
        session.install("triton==3.9.0")  # PyTorch's CPU builds come without it
        session.run("pytest", "-q", "-n", "auto", "-m", "peers", "tests/peers")
        peers = {backend: [*words, *OF_A_MEANING] for backend, words in peers.items()}
    run_each(session, peers)


@nox.session
def exhaustive(session: nox.Session) -> None:
    """Every case on the peers and the aclnn stand-in. Arguments go to `opconform run`."""
    run_each(session, install_peers(session) | {"aclnn-cpu": strict("aclnn-cpu")})


@nox.session
@nox.parametrize("chip", ["A2", "910", "310P", "950"], ids=["A2", "910", "310P", "950"])
def ascend(session: nox.Session, chip: str) -> None:
    """The stand-in as a chip, under that chip's profile. Arguments go to `opconform run`."""
    install(session)
    options = [f"--backend=aclnn-cpu:{chip}", f"--expect=ascend-{chip.lower()}"]
    session.run("opconform", "run", *options, "--require-supported", *session.posargs)


@nox.session
def models(session: nox.Session) -> None:
    """Every node of a ResNet-50, a MobileNetV3 and a Llama layer, in int8 too, on ONNX Runtime."""
    session.install("torch==2.13.0", *ONNX)
    install(session, "tests", native=False)
    shown = ["-q", "-rP", "--show-capture=stdout"]
    chosen = ["-m", "peers", "-k", "real_model", "tests/peers/test_onnx_models.py"]
    session.run("pytest", *shown, *chosen, *session.posargs, env={"OPCONFORM_IN_FULL": "1"})


@nox.session
def derived(session: nox.Session) -> None:
    """Every probe on the fused kernels, and many random formulas. Arguments go to pytest."""
    session.install("torch==2.13.0")
    install(session, "tests")
    files = ["tests/derived", "tests/peers/test_plain_references.py"]
    words = ["-q", "-n", "auto", "-m", "", *files, *session.posargs]
    session.run("pytest", *words, env={"OPCONFORM_IN_FULL": "1"})


@nox.session
def bench(session: nox.Session) -> None:
    """Time the library beside PyTorch. Arguments go to benchmarks/bench.py."""
    session.install("torch==2.13.0")
    install(session, "tests")
    session.run("python", "benchmarks/bench.py", *session.posargs)
    if not session.posargs:
        for script in ("call_cost", "import_time", "harness", "derived_bounds"):
            session.run("python", f"benchmarks/{script}.py")


@nox.session
def problems(session: nox.Session) -> None:
    """How many problems of a KernelBench or FlashInfer-Bench checkout are judged: `-- PATH`."""
    session.install("torch==2.13.0")
    install(session)
    session.run("python", "benchmarks/problem_files.py", *session.posargs)


@nox.session
def cann(session: nox.Session) -> None:
    """Read the rows of CANN's checkouts, and hold their goldens to the contracts: `-- PATH...`."""
    # The goldens import these, and some call int() on a vector, which later numpy refuses.
    install(
        session, native=False, also=["torch==2.13.0", "tensorflow-cpu", "en_dtypes", "numpy<2.3"]
    )
    session.run("python", "-m", "cann_checkout", *session.posargs, env={"PYTHONPATH": "tests"})


@nox.session
def mutants(session: nox.Session) -> None:
    """Planted faults must be caught and named, and correct kernels pass. See `-- --help`."""
    install(session)
    session.run("python", "-m", "mutants", *session.posargs, env={"PYTHONPATH": "tests"})


@nox.session
def model_defects(session: nox.Session) -> None:
    """Reported defects of real models' kernels must be caught, and right kernels pass."""
    install(session, native=False)
    session.run("python", "-m", "model_defects", *session.posargs, env={"PYTHONPATH": "tests"})


@nox.session
def causes(session: nox.Session) -> None:
    """How often the diagnosis is right on a folder of labelled faults: `-- FOLDER`."""
    install(session)
    session.run("python", "-m", "mutants.causes", *session.posargs, env={"PYTHONPATH": "tests"})


@nox.session
def comparison(session: nox.Session) -> None:
    """Derived bounds beside the bundled operators' stated ones. See `-- --help`."""
    session.install("torch==2.13.0")
    install(session, "tests")
    env = {**PEER_SETTINGS, "PYTHONPATH": "tests", "TORCH_CPP_LOG_LEVEL": "ERROR"}
    session.run("python", "-m", "comparison", *session.posargs, env=env)


@nox.session
def lint(session: nox.Session) -> None:
    """ruff, clang-format and the direction of imports."""
    session.install(*nox.project.dependency_groups(PROJECT, "lint"))
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    sources = [
        str(path)
        for folder in ("native/include", "native/src", "native/tests", "tests", "examples", DRIVER)
        for path in sorted(Path(folder).rglob("*"))
        if path.suffix in (".c", ".cpp", ".h", ".hpp") and not path.is_relative_to("tests/released")
    ]
    session.run("clang-format", "--dry-run", "--Werror", *sources, log=False)
    session.run("lint-imports", env={"PYTHONPATH": "reference:native:conformance"})


@nox.session
def types(session: nox.Session) -> None:
    """mypy --strict on the source, and on the stubs that the build has generated."""
    install(session, "types", extras="docs")
    session.run("python", "-m", "opnative", "stubs", "--check")  # the build only warns
    session.run("mypy")


@nox.session
def docs(session: nox.Session) -> None:
    """Build the site into build/docs, and run its examples. Arguments go to sphinx-build."""
    install(session, extras="docs")
    options = ["-W", "-q", "-d", "build/doctrees", *session.posargs, "docs"]
    session.run("sphinx-build", "-b", "html", *options, "build/docs")
    session.run("sphinx-build", "-b", "doctest", *options, "build/doctest")
