"""The stopwatches of PyTorch and MXNet, and what a device's fault does. No device is needed."""

import time
from types import SimpleNamespace

import pytest

import opref
from opconform import Ability
from opconform._backends import load_backend
from opconform._backends.base import DeviceLost
from opconform._data import choose
from opconform._judge.guarded_call import GuardedCall
from opnative.mxnet import MXNetLibrary, installed_mxnet
from support.timing import assert_repeats_one_call, in_place_case

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.peers

from opconform._backends.torch.clocks import clock_for  # noqa: E402
from opconform._backends.torch.functions import TorchFunctionsBackend  # noqa: E402


def own_neg():
    return TorchFunctionsBackend.of({"neg": lambda x, out: torch.neg(x, out=out)})


@pytest.mark.parametrize("abilities", [Ability.HOST_MEMORY, Ability(0)])
@pytest.mark.parametrize("make", [lambda: load_backend("torch"), own_neg])
def test_every_call_starts_from_the_same_state(make, abilities):
    backend = make()
    backend.abilities = abilities  # without any, the CPU takes the path of a device
    assert_repeats_one_call(backend, "neg")


def test_mxnet_gets_its_state_back_too(monkeypatch):
    """Nothing comes back from a timed call, so the state is read where MXNet holds it."""
    fill, seen = MXNetLibrary._fill, []

    def watched(library, handle, array):
        seen.append(library._download(handle))
        fill(library, handle, array)

    backend = load_backend(f"mxnet:{installed_mxnet()}")
    x = torch.arange(1.0, 4).numpy()
    with backend._library.repeating("negative", [x], {}, [x], [x]) as once:
        monkeypatch.setattr(MXNetLibrary, "_fill", watched)
        assert min(once() for _ in range(4)) >= 0
    assert [each.tolist() for each in seen] == [[1, 2, 3], *[[-1, -2, -3]] * 3]


class Device:
    """Work is queued, and takes its time only when someone waits for it."""

    def __init__(self):
        self.now, self.queued = 0.0, 50.0

    def launch(self):
        self.now += 1
        self.queued += 4

    def synchronize(self):
        self.now, self.queued = self.now + self.queued, 0


def test_a_device_is_idle_before_the_clock_starts_and_when_it_stops(monkeypatch):
    device = Device()
    monkeypatch.setattr(time, "perf_counter", lambda: device.now)
    assert clock_for(device.launch, SimpleNamespace(type="npu"), device)() == 5


def test_an_error_that_stays_means_that_the_device_is_lost():
    def synchronize():
        raise RuntimeError("an illegal memory access. Compile with more flags")

    backend = own_neg()
    backend.abilities, backend._runtime = Ability(0), SimpleNamespace(synchronize=synchronize)
    case, op = in_place_case("neg"), opref.get("neg")
    drawn = choose(case, op, 0)
    with pytest.raises(DeviceLost, match=r"an illegal memory access$"):
        backend.run(GuardedCall(case, op, drawn.call.attrs, drawn.inputs).repeatable()[0])
