"""FlashInfer-Bench's format: a definition and a solution, each a JSON `document`.

A `definition` has `constraints`, from which the `contents` of its integer inputs follow. `scaling`
changes its constant axes, and `pattern` names its dimensions. `problem` makes the operator, and
`solution` the kernel.
"""
