"""The harness: reads cases, runs them on a backend and judges the results. See `opconform -h`."""

__all__: list[str] = []
