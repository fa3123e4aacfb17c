"""The reference of scaled_relu. Its error bound and its probes are derived by running it."""

import numpy as np

import opconform


@opconform.reference(
    shapes="...",  # one input of any shape; "T N, N" would be a matrix and a row
    dtypes=["float32"],  # leave this out to get float16 and bfloat16 too
    attrs={"scale": [0.7, 0.0, -3.0]},  # a parameter with a default is an attribute: try these too
)
def scaled_relu(x, scale=1.0):
    """Scale the positive elements, and zero the others. NaN stays NaN."""
    return np.where(x <= 0, 0.0, scale * x)
