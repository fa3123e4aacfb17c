"""The sets of dtypes that declarations take. A new dtype joins no contract by itself."""

FLOATS = ("float32", "float16", "bfloat16")
FLOAT8S = ("float8_e4m3fn", "float8_e5m2")
SIGNED = ("int8", "int16", "int32", "int64")
UNSIGNED = ("uint8", "uint16", "uint32", "uint64")
INTEGERS = SIGNED + UNSIGNED
REALS = (*FLOATS, "float64", *FLOAT8S, *INTEGERS, "bool")
COMPLEXES = ("complex64", "complex32", "complex128")
# Types in which quantised tensors and their scales are stored, beside int8 and FLOAT8S.
QUANTISED = ("float8_e4m3fnuz", "float8_e5m2fnuz", "float8_e8m0", "float4_e2m1", "int4", "uint4")
# Those that only Ascend chips have. No bundled kernel or peer takes them.
ASCEND_DTYPES = ("hifloat8", "float4_e1m2", "uint1")
