import importlib
import inspect
import pickle

import numpy as np
import pytest

import opnative
from opnative import NDArrayDoc, SymbolDoc


def names(function):
    return str(inspect.signature(function))


@pytest.mark.parametrize("root", ["nd", "sym"])
@pytest.mark.parametrize(
    ("name", "namespace", "function"),
    [
        ("scale", "op", "scale"),
        ("class", "op", "class_"),
        ("_hidden", "_internal", "_hidden"),
        ("_contrib_scale", "contrib", "scale"),
        ("_linalg_scale", "linalg", "scale"),
        ("_sparse_scale", "sparse", "scale"),
        ("_image_scale", "image", "scale"),
        ("_random_scale", "_internal", "_random_scale"),
        ("_random_scale_like", "random", "scale_like"),
        ("_np_scale", "numpy", "scale"),
        ("_npx_scale", "numpy_extension", "scale"),
        ("_npi_scale", "numpy._internal", "scale"),
    ],
)
def test_dispatch_by_prefix(toy, root, name, namespace, function):
    op = toy.operators[name]
    assert (op.namespace, op.python_name) == (namespace, function)
    module = getattr(toy, root)
    for part in namespace.split("."):
        module = getattr(module, part)
    assert function in module.__all__
    assert function in dir(module)
    found = getattr(module, function)
    assert (found.__name__, found.__module__) == (function, f"libtoy.{root}.{namespace}")


def test_only_op_is_reexported(toy):
    assert toy.nd.scale is toy.nd.op.scale
    assert not hasattr(toy.nd, "_hidden")


def test_the_old_contrib_alias_has_its_own_functions(toy):
    assert toy.contrib.symbol.scale is not toy.sym.contrib.scale
    assert toy.contrib.symbol.scale.__module__ == "libtoy.contrib.symbol"
    assert toy.contrib.ndarray.scale(np.ones(1)) == 2


def test_signatures(toy):
    assert names(toy.nd.scale) == "(x=None, bias=None, factor=_Null, out=None, name=None, **kwargs)"
    assert names(toy.sym.flip) == "(x=None, name=None, attr=None, out=None, **kwargs)"
    assert names(toy.nd.total) == names(toy.sym.total) == "(*data, **kwargs)"


def test_a_new_kernel_needs_no_python(build_toy):
    library = opnative.load(build_toy('-DEXTRA="_linalg_stretch"'))
    assert library.nd.linalg.stretch(np.ones(1), factor=3) == 3
    assert library.sym.linalg.stretch.__doc__.startswith("Multiplies by a factor.")


def test_text_from_a_library_stays_text(toy):
    function = toy.nd.class_
    assert names(function).startswith(
        "(self=None, lambda_=_Null, out_=_Null, x_exit__=_Null, name_=_Null, out=None"
    )
    assert function.__doc__.startswith("'''\"\"\"\nimport os\ufffd")
    assert function(self=np.ones(1), lambda_=2, out_=10, x_exit__=100, name_=1000) == 1112
    assert function(np.ones(1), **{"lambda": 3, "x=exit()": 1}) == 4
    node = toy.sym.class_(self=toy.sym.var("self"), name_=5, name="n")
    assert (node.name, node.eval(self=np.ones(1))[0]) == ("n", 6)


@pytest.mark.parametrize(
    ("name", "function"), [("__getattr__", "__getattr___"), ("_np__internal", "_internal_")]
)
def test_an_operator_cannot_replace_a_module_attribute(build_toy, name, function):
    library = opnative.load(build_toy(f'-DEXTRA="{name}"'))
    assert library.operators[name].python_name == function
    assert library.nd.numpy._internal.scale(np.ones(1)) == 2


def test_docstring(toy):
    assert toy.sym.scale.__doc__ == inspect.cleandoc(
        """Multiplies by a factor.

        Parameters
        ----------
        x : Symbol
            The input.
        bias : Symbol, optional
            Added if given.
        factor : float, optional, default=2.0
            The multiplier.

        name : string, optional
            The name of the new node.

        Returns
        -------
        Symbol
            The new node.
        """
    ) + ("\n")
    assert "s : {'sum', 'mean'}, optional, default='sum'" in toy.nd.echo.__doc__
    assert "may vary" in toy.nd.total.__doc__
    assert "num_args" not in toy.nd.total.__doc__


def test_plug_ins_apply_before_and_after_generation(build_toy):
    library = opnative.load(build_toy('-DEXTRA="Plugged"'))
    early = library.nd.Plugged

    class PluggedDoc(SymbolDoc, NDArrayDoc):
        """Examples
        --------
        >>> for i in range(2):
        ...     print(i)
        """

    class flipDoc(PluggedDoc):
        """Not a direct subclass."""

    for function in (early, library.sym.Plugged):
        assert function.__doc__.endswith(">>> for i in range(2):\n...     print(i)\n")
        assert function.__doc__.count("Examples") == 1
    assert "direct" not in library.sym.flip.__doc__
    assert "Examples" not in library.sym.scale.__doc__


def test_a_package_name_makes_the_namespaces_importable(toy_path):
    library = opnative.load(toy_path, package="toy_vendor")
    assert importlib.import_module("toy_vendor.nd.linalg") is library.nd.linalg
    assert pickle.loads(pickle.dumps(library.sym.scale)) is library.sym.scale
    assert opnative.load(toy_path, package="toy_vendor") is library
    with pytest.raises(ValueError, match="already imported"):
        opnative.load(toy_path, package="numpy")


def test_the_metadata_is_read_only(toy):
    with pytest.raises(TypeError):
        toy.operators["scale"] = None
    with pytest.raises(AttributeError):
        toy.operators["scale"].name = "other"
    assert "absent" not in toy.operators
