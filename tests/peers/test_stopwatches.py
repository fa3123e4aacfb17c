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


class Cuda(Device):
    """`queued` is the work of the current stream, and `beside` that of another."""

    beside = 0.0

    def _sleep(self, cycles):
        self.queued += cycles / 2e9

    def launch(self):
        """It takes the host 1 ms, and the device 4 us."""
        self.now, self.queued = self.now + 1e-3, max(self.queued - 1e-3, 0) + 4e-6

    def synchronize(self):
        self.now, self.queued, self.beside = self.now + max(self.queued, self.beside), 0, 0

    def Event(self, enable_timing):
        def record():
            event.at = self.now + self.queued

        def synchronize():
            self.now, self.queued = event.at, 0

        event = SimpleNamespace(record=record, synchronize=synchronize)
        event.elapsed_time = lambda end: (end.at - event.at) * 1000
        return event


def test_cuda_events_leave_out_the_launch_but_not_other_streams(monkeypatch):
    cuda = Cuda()
    monkeypatch.setattr(time, "perf_counter", lambda: cuda.now)
    clock = clock_for(cuda.launch, torch.device("cuda"), cuda)
    clock()  # which learns how long a launch takes
    assert clock() == pytest.approx(4e-6)
    assert clock_for(lambda: setattr(cuda, "beside", 0.5), torch.device("cuda"), cuda)() >= 0.5
    assert callable(torch.cuda._sleep)  # it is private, so a release may drop it


def test_an_error_that_stays_means_that_the_device_is_lost():
    def synchronize():
        raise RuntimeError("an illegal memory access. Compile with more flags")

    backend = own_neg()
    backend.abilities, backend._runtime = Ability(0), SimpleNamespace(synchronize=synchronize)
    case, op = in_place_case("neg"), opref.get("neg")
    drawn = choose(case, op, 0)
    with pytest.raises(DeviceLost, match=r"an illegal memory access$"):
        backend.run(GuardedCall(case, op, drawn.call.attrs, drawn.inputs).repeatable()[0])
