"""KernelBench's format: `Model`, `get_inputs` and `get_init_inputs`, and a candidate's `ModelNew`.

A `program` is such a file, run with other constants. `shrinking` chooses those by their `cost`.
`problem` builds both `modules`, pairs their `weights`, and keeps the inputs' `structure`.
"""
