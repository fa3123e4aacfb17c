"""Shares devices out among workers. A seat is a lock on one byte, which a dead worker loses."""

import fcntl
import itertools
import os
import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Seats:
    """One seat for each of `jobs` workers, dealt round `devices`. `path` is an empty file."""

    devices: tuple[int, ...]
    jobs: int
    path: str

    def claim(self) -> int:
        """This process's device, for as long as it lives."""
        descriptor = os.open(self.path, os.O_RDWR)
        seats = itertools.cycle(range(self.jobs))
        while True:
            try:
                fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, seat := next(seats))
            except (BlockingIOError, PermissionError):
                if seat == self.jobs - 1:  # the worker that this one replaces is still dying
                    time.sleep(0.02)
            else:
                return self.devices[seat % len(self.devices)]
