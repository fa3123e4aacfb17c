"""The operator whose results are a PyTorch reference's gradients."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from opref._operator import Operator
from opref._propagation.rules.movement import leaves
from opref._propagation.trace import OWN, current
from opref.derived._extending import may_round
from opref.derived._libraries import ModuleFunction
from opref.derived._output_shapes import fit
from opref.derived._plain_reference import PlainReference, declared
from opref.derived._sketch import USUAL
from opref.derived._valid_inputs import with_valid_inputs
from opref.dimensions import Form, Sizes, is_leading
from opref.dtypes import Shape, is_float
from opref.spec import Input, Spec


def gradient_of(op: Operator, parameters: Sequence[str] = ()) -> PlainReference:
    """Its inputs are those of `op`, and then a gradient for each float output.

    Its outputs are the gradients of the float inputs, and then of the module's named `parameters`.
    """
    if not (isinstance(op, PlainReference) and op.arrays == "torch"):
        raise ValueError(f'{op.name} has no gradients: they need a reference with arrays="torch"')
    sketch, _ = with_valid_inputs(op._sketch)
    first, last = op.signatures[0], op.signatures[-1]
    sources = [i for i, dtype in enumerate(first.inputs) if is_float(dtype)]
    results = [i for i, dtype in enumerate(first.outputs) if is_float(dtype)]
    if not (results and (sources or parameters)):
        raise ValueError(f"{op.name} has no gradients: it has no float input, or no float output")
    shapes = [sketch.form.shapes.partition("->")[0].strip()]
    shapes += [text for i, text in enumerate(_output_patterns(op)) if i in results]
    inputs = [replace(part, optional=False) for part in sketch.inputs]
    inputs += [Input(f"grad_{op.outputs[i].name}") for i in results]
    usual = sketch.dtypes[0], sketch.dtypes[-1]
    incoming = [
        first.outputs[i] if (first.outputs[i], last.outputs[i]) != usual else None for i in results
    ]
    names = [op.inputs[i].name for i in sources] + [name.replace(".", "_") for name in parameters]
    dtypes = [sketch.input_dtypes[i] or USUAL for i in sources] + [USUAL] * len(parameters)
    function = _backward(sketch.formula.function, len(op.inputs), sources, results, parameters)
    # A backward pass feeds what it has computed to the same matrix units as the forward pass.
    promise = replace(sketch.formula.promise, products=sketch.formula.promise.products or OWN)
    return declared(
        replace(
            sketch,
            name=f"{op.name}_backward",
            doc=f"The gradients of {op.name}.",
            formula=replace(sketch.formula, function=function, promise=promise),
            form=replace(sketch.form, shapes=", ".join(shapes)),
            inputs=tuple(inputs),
            input_dtypes=(*sketch.input_dtypes, *incoming),
            output_dtypes=tuple(dtypes),
            output_names=tuple(f"grad_{name}" for name in names),
            example=None,
        )
    )


def _output_patterns(op: PlainReference) -> list[str]:
    form: Form = op.forms[0]
    if "->" in form.shapes:
        return form.shapes.partition("->")[2].split(",")

    def shapes_at(sizes: Sizes) -> list[Shape]:
        pairs: Any = zip(form.sample(sizes).shapes, op.signatures[0].inputs, strict=True)
        call = op.plan([Spec(*pair) for pair in pairs], form.sample(sizes).attrs)
        return [spec.shape for spec in call.outputs]

    given = form.usual_given(op.attrs)
    if not form.dimensions:
        return [" ".join(map(str, shape)) or "()" for shape in shapes_at(given)]
    formulas = found.axes if (found := fit(form, given, shapes_at)) else []
    patterns = [re.sub(r"^lead1\b", "...", " ".join(axes)) or "()" for axes in formulas]
    if not patterns or any(is_leading(word) for word in re.findall(r"\w+", " ".join(patterns))):
        raise ValueError(f"to check the gradients of {op.name}, give its outputs' shapes after ->")
    return patterns


def _backward(
    function: Callable[..., Any],
    count: int,
    sources: Sequence[int],
    results: Sequence[int],
    parameters: Sequence[str],
) -> Callable[..., Any]:
    def gradients(*tensors: Any, **attrs: Any) -> list[Any]:
        import torch

        current().returned = None  # the kernel returns gradients, and none of the forward results
        inputs, grads = list(tensors[:count]), tensors[count:]
        callee: Any = function.beside(tensors) if isinstance(function, ModuleFunction) else function
        wanted = [inputs[i].detach().requires_grad_() for i in sources]
        with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(_saved, lambda x: x):
            for i, leaf in zip(sources, wanted, strict=True):
                inputs[i] = leaf.clone()  # which the function may write to
            outputs = [x for x in leaves(callee(*inputs, **attrs)) if x is not None]
        wanted += [callee.get_parameter(name) for name in parameters]
        live = [
            (outputs[i], g) for i, g in zip(results, grads, strict=True) if outputs[i].requires_grad
        ]
        if not live:
            return [torch.zeros_like(x) for x in wanted]
        ends, incoming = zip(*live, strict=True)
        found = torch.autograd.grad(ends, wanted, incoming, materialize_grads=True)
        return list(map(_open_at_nan, wanted, found))

    vars(gradients)["__wrapped__"] = function
    return gradients


def _open_at_nan(x: Any, gradient: Any) -> Any:
    """No function has a slope there, and PyTorch's own kernels disagree on which branch to take."""
    return gradient.where(~x.isnan(), gradient.new_empty(()))


def _saved(x: Any) -> Any:
    """What a forward pass keeps for the backward pass, it keeps in its own dtype."""
    is_narrow = x.is_floating_point() and x.element_size() == 2
    return may_round(x.detach(), x.dtype) if is_narrow else x.detach()
