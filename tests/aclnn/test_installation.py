"""Finding libraries and signatures in installations of several shapes."""

import platform
from pathlib import Path

import pytest

from opconform._backends.aclnn_arguments import check_signature
from opconform._mappings.aclnn_host import IN_PLACE
from opconform._mappings.registry import aclnn_functions
from opnative import LoadError
from opnative.aclnn import AclFunction, AclParameter, Installation, Unavailable, stand_in_home
from opnative.aclnn._headers import read_headers

TAIL = "uint64_t* workspaceSize, aclOpExecutor** executor);"

APIS = [api for api in aclnn_functions() if not api.only_if_named]


def owner(mock, **variables):
    function = Installation.from_environment(mock.env | variables).find("aclnnNeg")
    library = Path(function.library._name)
    assert function.header.is_relative_to(library.parents[1]), "from another package"
    return library.relative_to(mock.home).as_posix()


def test_headers_as_they_are_really_written(tmp_path):
    (tmp_path / "a.h").write_bytes(
        "\ufeff/** 第一段接口 aclnnStatus aclnnOldGetWorkspaceSize(int a); */\r\n"
        "// aclnnStatus aclnnGoneGetWorkspaceSize(int a);\r\n"
        "ACLNN_API aclnnStatus\r\naclnnOneGetWorkspaceSize (const aclTensor * self, // (a, b)\r\n"
        "  const int /* mode, */ mode, aclTensor *const out, const char*, \\\r\n"
        "  uint64_t *workspace_size, aclOpExecutor * *opExecutor);\r\n"
        f'__attribute__((visibility("default")))\naclnnStatus aclnnTwoGetWorkspaceSize({TAIL}\n'
        "inline int f() { return aclnnThreeGetWorkspaceSize(a, b); }".encode()
        + b"// \xb5\xda"
    )
    (tmp_path / "dangling.h").symlink_to("nowhere")
    found = read_headers([tmp_path, tmp_path / "absent"])
    assert found.keys() == {"aclnnOne", "aclnnTwo"}
    (one,) = found["aclnnOne"]
    assert one.is_regular
    assert list(map(str, one.parameters[:-2])) == [
        "aclTensor* self", "int32_t mode", "aclTensor* out", "char*",
    ]  # fmt: skip


@pytest.mark.parametrize("under", [".", f"{platform.machine()}-linux"])
@pytest.mark.parametrize(
    ("runtime", "ops"), [("libascendcl.so", "libopapi.so"), ("libacl_rt.so", "libopapi_cv.so")]
)
def test_layouts(mock, under, runtime, ops):
    mock.install(under, runtime, ops)
    assert Installation.from_environment(mock.env).runtime.name == runtime
    assert owner(mock) == Path(under, "lib64", ops).as_posix()


@pytest.mark.parametrize("variable", ["ASCEND_TOOLKIT_HOME", "ASCEND_OPP_PATH"])
def test_other_variables_lead_home(mock, variable):
    value = mock.install().home / ("opp" if "OPP" in variable else "")
    assert Installation.from_environment({variable: str(value)}).home == mock.home


def test_split_libraries_are_never_mixed_with_the_all_in_one(mock):
    mock.install(ops="libopapi.so").put("lib64/libopapi_nn.so", "wrong")
    assert owner(mock) == "lib64/libopapi_nn.so"
    assert len(Installation.from_environment(mock.env).built_in.libraries) == 1


def test_custom_packages_come_first_then_vendors_by_priority(mock):
    mock.install()
    first, second = mock.package("first", include="include/aclnnop"), mock.package("second")
    for vendor in ("a", "b", "unlisted"):
        mock.package(f"opp/vendors/{vendor}")
    assert owner(mock) == "lib64/libopapi_math.so"
    mock.put("opp/vendors/config.ini", text="# load_priority=a\r\nload_priority=gone, b,a\r\n")
    assert owner(mock).startswith("opp/vendors/b/")
    assert owner(mock, ASCEND_CUSTOM_OPP_PATH=f":/absent:{first}:{second}:").startswith("first/")
    assert owner(mock, ASCEND_CUSTOM_OPP_PATH=f"{second}:{first}").startswith("second/")


def test_a_dependency_of_a_package_is_not_part_of_it(mock):
    hollow = mock.install().package("hollow", "hollow")
    assert owner(mock, ASCEND_CUSTOM_OPP_PATH=str(hollow)) == "lib64/libopapi_math.so"


def test_a_package_without_its_header_borrows_none(mock):
    bare = mock.install().package("bare", header="")
    with pytest.raises(Unavailable, match="bare exports aclnnNeg, but none of its headers"):
        owner(mock, ASCEND_CUSTOM_OPP_PATH=str(bare))


def test_headers_that_disagree(mock):
    other = f"aclnnStatus aclnnNegGetWorkspaceSize(aclTensor* self, {TAIL}"
    mock.install().put("include/aclnnop/level2/aclnn_neg.h", text=other)
    with pytest.raises(Unavailable, match="disagree on aclnnNeg"):
        owner(mock)


def test_a_broken_library_matters_only_for_its_own_functions(mock):
    mock.install(ops="libopapi_nn.so").put("lib64/libopapi_math.so", text="not ELF")
    mock.put("include/aclnnop/b.h", text=f"aclnnStatus aclnnAbsGetWorkspaceSize({TAIL}")
    assert owner(mock) == "lib64/libopapi_nn.so"
    with pytest.raises(LoadError, match=r"libopapi_math\.so: cannot be loaded"):
        Installation.from_environment(mock.env).find("aclnnAbs")


@pytest.mark.parametrize("name", ["libascendcl.so", "libnnopbase.so", "libopapi_math.so"])
def test_a_missing_library_is_named(mock, name):
    (mock.install().home / "lib64" / name).unlink()
    with pytest.raises(LoadError, match=f"no .*{name}.* in {mock.home}/lib64"):
        Installation.from_environment(mock.env)


@pytest.mark.parametrize(
    ("names", "scalar", "agrees"),
    [
        ("gradOutput self min max out", "aclScalar*", True),
        ("grad x low high y", "aclScalar*", True),
        ("self gradOutput min max out", "aclScalar*", False),
        ("result dy min max out", "aclScalar*", False),
        ("gradOutput self min max out", "double", False),
        ("gradOutput self min max", "aclScalar*", False),
    ],
)
def test_an_installed_signature_against_the_table(names, scalar, agrees):
    (api,) = (api for api in APIS if api.op == "hardtanh_grad")
    types = ["aclTensor*", "aclTensor*", scalar, scalar, "aclTensor*"]
    function = AclFunction(
        api.name, tuple(map(AclParameter, types, names.split())), Path("x.h"), None
    )
    if agrees:
        check_signature(api, function)
    else:
        with pytest.raises(Unavailable, match=r"x\.h declares .* not called"):
            check_signature(api, function)


def test_the_stand_in_and_the_table_were_written_alike():
    home = Installation.at(stand_in_home())
    twins = [twin for api in APIS if (twin := api.in_place()) and twin.name in IN_PLACE]
    assert home.built_in.prototypes.keys() == {api.name for api in (*APIS, *twins)}
    for api in (*APIS, *twins):
        assert home.find(api.name).parameters == tuple((p.type, p.name) for p in api.params)
