"""Spreads cases over worker processes, so that a crash or a hang costs one case.

`session` drives a run. Its `plan` gathers the `workload` into batches, which go to the local
`workers` or to a `cluster`, and `arrivals` checks that every case gets exactly one result.
"""
