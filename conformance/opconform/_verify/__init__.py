"""`opconform.verify`: a run on one kernel in memory, whose outcome is returned and not printed.

`call` checks the `arguments`, and drives the run. A `subject` reaches its workers by one of the
ways in `isolation`, or stays `in_process`. The `report` shows as a `transcript` or in a `notebook`,
both in Python's `terms`. `backward` makes a kernel of a kernel's gradients.
"""
