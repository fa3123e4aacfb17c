"""Reductions and scans along axes."""

from opconform._mappings import c_params as c
from opconform._mappings.aclnn import AclnnFunction
from opconform._mappings.c_params import CType
from opconform._mappings.conversions import EMPTY_MEANS_ALL
from opconform._mappings.spellings import Spellings

SPELLINGS = [
    Spellings(
        "reduce_sum",
        AclnnFunction(
            "aclnnReduceSum",
            [
                c.tensor("self", "x"),
                c.value(CType.INT_ARRAY, "dims", "axes", EMPTY_MEANS_ALL),
                c.value(CType.BOOL, "keepDims", "keep_dims"),
                c.output_dtype("dtype"),
                c.output("out"),
            ],
            irrelevant=["noop_with_empty_axes"],
        ),
    ),
    Spellings(
        "reduce_mean",
        AclnnFunction(
            "aclnnMean",
            [
                c.tensor("self", "x"),
                c.value(CType.INT_ARRAY, "dim", "axes", EMPTY_MEANS_ALL),
                c.value(CType.BOOL, "keepDim", "keep_dims"),
                c.output_dtype("dtype"),
                c.output("out"),
            ],
            irrelevant=["noop_with_empty_axes"],
        ),
    ),
    Spellings(
        "reduce_prod",
        AclnnFunction(
            "aclnnProdDim",
            [
                c.tensor("self", "x"),
                c.value(CType.INT64, "dim", "axes"),
                c.value(CType.BOOL, "keepDim", "keep_dims"),
                c.output_dtype("dtype"),
                c.output("out"),
            ],
            header="prod",
            irrelevant=["noop_with_empty_axes"],
        ),
    ),
    Spellings(
        "reduce_max",
        AclnnFunction(
            "aclnnAmax",
            [
                c.tensor("self", "x"),
                c.value(CType.INT_ARRAY, "dim", "axes", EMPTY_MEANS_ALL),
                c.value(CType.BOOL, "keepDim", "keep_dims"),
                c.output("out"),
            ],
            irrelevant=["noop_with_empty_axes"],
        ),
        AclnnFunction(
            "aclnnMax",
            [c.tensor("self", "x"), c.output("out")],
            irrelevant=["noop_with_empty_axes"],
            all_axes="axes",
        ),
        AclnnFunction(
            "aclnnMaxV2",
            [
                c.tensor("self", "x"),
                c.value(CType.INT_ARRAY, "dims", "axes"),
                c.value(CType.BOOL, "keepDims", "keep_dims"),
                c.value(CType.BOOL, "noopWithEmptyDims", "noop_with_empty_axes"),
                c.output("out"),
            ],
            only_if_named=True,
        ),
    ),
    Spellings(
        "reduce_min",
        AclnnFunction(
            "aclnnAmin",
            [
                c.tensor("self", "x"),
                c.value(CType.INT_ARRAY, "dim", "axes", EMPTY_MEANS_ALL),
                c.value(CType.BOOL, "keepDim", "keep_dims"),
                c.output("out"),
            ],
            irrelevant=["noop_with_empty_axes"],
        ),
    ),
    Spellings(
        "reduce_all",
        AclnnFunction(
            "aclnnAll",
            [
                c.tensor("self", "x"),
                c.value(CType.INT_ARRAY, "dim", "axes", EMPTY_MEANS_ALL),
                c.value(CType.BOOL, "keepdim", "keep_dims"),
                c.output("out"),
            ],
        ),
    ),
    Spellings(
        "reduce_any",
        AclnnFunction(
            "aclnnAny",
            [
                c.tensor("self", "x"),
                c.value(CType.INT_ARRAY, "dim", "axes", EMPTY_MEANS_ALL),
                c.value(CType.BOOL, "keepdim", "keep_dims"),
                c.output("out"),
            ],
        ),
    ),
    Spellings(
        "reduce_log_sum_exp",
        AclnnFunction(
            "aclnnLogSumExp",
            [
                c.tensor("self", "x"),
                c.value(CType.INT_ARRAY, "dim", "axes", EMPTY_MEANS_ALL),
                c.value(CType.BOOL, "keepDim", "keep_dims"),
                c.output("out"),
            ],
            header="logsumexp",
            irrelevant=["noop_with_empty_axes"],
        ),
    ),
    Spellings(
        "arg_max_v2",
        AclnnFunction(
            "aclnnArgMax",
            [
                c.tensor("self", "x"),
                c.value(CType.INT64, "dim", "dimension"),
                c.fixed(CType.BOOL, "keepdim", False),
                c.output("out"),
            ],
            header="argmax",
            irrelevant=["dtype"],
        ),
    ),
    Spellings(
        "arg_min",
        AclnnFunction(
            "aclnnArgMin",
            [
                c.tensor("self", "x"),
                c.value(CType.INT64, "dim", "dimension"),
                c.fixed(CType.BOOL, "keepdim", False),
                c.output("out"),
            ],
            header="argmin",
            irrelevant=["dtype"],
        ),
    ),
    Spellings(
        "cumsum",
        AclnnFunction(
            "aclnnCumsum",
            [
                c.tensor("self", "x"),
                c.value(CType.INT64, "dim", "axis"),
                c.output_dtype("dtype"),
                c.output("out"),
            ],
        ),
        AclnnFunction(
            "aclnnCumsumV2",
            [
                c.tensor("self", "x"),
                c.value(CType.INT64, "dim", "axis"),
                c.value(CType.BOOL, "exclusive", "exclusive"),
                c.value(CType.BOOL, "reverse", "reverse"),
                c.output("out"),
            ],
            header="cumsum",
        ),
    ),
]
