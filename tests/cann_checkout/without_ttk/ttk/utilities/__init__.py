from ttk.utilities.dtypes import numpy_hifloat8

__all__ = ["numpy_hifloat8"]
