"""The worker processes on this machine.

In the parent, `pool` has a `handle` for each worker, and `crash_results` judges the case of one
that dies. The `fork_server` starts a `supervisor`, under which the `worker` runs the cases, calling
the backend through a `backend_guard`. The two sides share a `link` and a `progress` record.
"""
