"""`opconform verify`: problem files of other suites, with the kernels written for them.

A `request` names the files. `formats` has `kernelbench` or `flashinfer` make a `problem` of them,
and `session` runs that on the `backend`. `layouts` says which failures are only about views.
"""
