"""What the derived bound makes of one kernel's results, at each setting of the slack."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from comparison.bounds import causes, disagrees, is_open, shares, width
from comparison.slack import SETTINGS, USUAL
from opref.bounds import rejected
from opref.dtypes import dtype_name, is_float, widen


@dataclass
class Judged:
    """Of one kernel.

    Attributes:
        faulty: The stated bound rejects it.
        caught: The derived bound rejects one of the elements that the stated one does.
        escapes: Why it admits any of those elements.
        causes: By setting, why it rejects elements that the stated bound admits.
        used: By setting, the largest share of the bound that the kernel takes.
    """

    faulty: bool = False
    caught: bool = False
    escapes: set = field(default_factory=set)
    causes: dict = field(default_factory=partial(defaultdict, set))
    used: dict = field(default_factory=partial(defaultdict, float))

    @np.errstate(all="ignore")
    def add(self, stated, by_setting, got):
        """`stated` is None for a kernel that is known to be right."""
        dtype = dtype_name(got.dtype)
        if stated and (wrong := rejected(stated, got)).any():
            self._add_fault(stated, by_setting[USUAL], got, wrong)
        for setting, own in by_setting.items():
            if stated:
                self.causes[setting] |= causes(stated, own, got, dtype).keys()
            elif rejected(own, got).any():
                self.causes[setting].add("rounding")
        if is_float(dtype) and len(by_setting) == len(SETTINGS):
            # Some allowances, such as for a gate that saturates to 0, are taken whole at any slack.
            widths = [width(own, dtype) for own in by_setting.values()]
            varies = np.max(widths, 0) > 1.1 * np.min(widths, 0)
            for setting, own in by_setting.items():
                most = np.max(shares(own, got), where=varies, initial=0)
                self.used[setting] = max(self.used[setting], float(most))

    def _add_fault(self, stated, own, got, wrong):
        self.faulty, dtype = True, dtype_name(got.dtype)
        self.caught |= bool(np.any(wrong & rejected(own, got) & ~disagrees(stated, own, dtype)))
        only_sign = is_float(dtype) & (widen(got) == stated.value)
        inside = "wider" if is_float(dtype) else "tie"
        found = np.select([is_open(own), only_sign], ["open", "zero"], inside)
        self.escapes |= set(found[wrong].tolist())

    @property
    def escape(self):
        """The one of `escapes` that says most against the derived bound."""
        return next(why for why in ("wider", "tie", "zero", "open") if why in self.escapes)
