"""The calls of an operator on images, whose sizes, windows and attributes must fit each other."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from opref.dimensions._form import Form, Role
from opref.dimensions._pattern import read_pattern, shape_of
from opref.dtypes import Shape
from opref.spec import Attrs, Refused, Sample

_IMAGE, _WINDOW = "DHW", "TRS"
_USUAL_WINDOW = 3
_LONGEST_WINDOW = 13  # as a dimension that is probed on its own
_LONGEST_ASIDE = 65  # in a volume, which is dear, or beside the usual rank
_MOST_ARRANGED = 1 << 14  # elements; the forms take each dimension further, at less cost


@dataclass(frozen=True)
class Layer:
    """The sizes of one call. `channels` and `filters` are those of one group.

    `result` has the lengths that follow from the rest, for an input that has them.
    """

    image: Shape
    window: Shape
    attrs: Attrs = field(default_factory=dict)
    batch: int = 2
    channels: int = 3
    filters: int = 4
    result: Shape = ()


@dataclass(frozen=True)
class Sliding:
    """How an operator's calls are made from a `Layer`. It supplies `arrange` and `forms`.

    Attributes:
        shapes: A pattern of the inputs in N, C, M and ``groups``, in which ``{image}``,
            ``{window}`` and ``{result}`` stand for a dimension on each axis, ``{taps}`` for
            the size of a window, and ``{rank}`` for the number of axes.
        ranks: The numbers of axes that an image may have, first the usual one that `arrange` takes.
        fit: Makes a layer valid: it may lengthen the image, set `result`, and turn the window
            into an attribute. It raises `Refused` if the attributes do not suit the rank.
        usual: The attributes of the plainest call, whose window is 3. If an input has
            ``{result}``, they must make that the same as the image.
        others: Those of further calls that are in common use. `arrange` gives the first two.
        largest: The longest that any one dimension is probed, for a slow reference.
            Volumes, and the ranks after the first, stop at 65.
    """

    shapes: str
    ranks: tuple[int, ...]
    fit: Callable[[Layer], Layer]
    usual: Attrs = field(default_factory=dict)
    others: Sequence[Attrs] = ()
    largest: int | None = None

    def sample(self, layer: Layer) -> Sample:
        """The call for a layer, or `Refused`."""
        layer = self.fit(layer)
        parts = (" ".join(map(str, each)) for each in (layer.image, layer.window, layer.result))
        entries = read_pattern(self._text(len(layer.image), *parts)).inputs
        sizes = {"N": layer.batch, "C": layer.channels, "M": layer.filters}
        sizes["groups"] = layer.attrs.get("groups", 1)
        return Sample(tuple(shape_of(entry, sizes, 0) for entry in entries), layer.attrs)

    def arrange(self, shape: Shape) -> Iterator[Sample]:
        """The calls on an image of this shape. One with `groups` has a group for each channel."""
        rank = len(shape) - 2
        if rank != self.ranks[0] or 0 in shape[1:] or math.prod(shape) > _MOST_ARRANGED:
            return
        plain = Layer(shape[2:], (_USUAL_WINDOW,) * rank, batch=shape[0], channels=shape[1])
        for attrs in (self.usual, *self.others[:2]):
            layer = replace(plain, attrs=attrs)
            if "groups" in attrs:
                layer = replace(layer, attrs={**attrs, "groups": shape[1]}, channels=1, filters=2)
            with contextlib.suppress(Refused):
                yield self.sample(layer)

    def forms(self) -> Iterator[Form]:
        for rank in self.ranks:
            image, window = " ".join(_IMAGE[-rank:]), " ".join(_WINDOW[-rank:])
            if "{result}" in self.shapes:
                window = " ".join([str(_USUAL_WINDOW)] * rank)
            text = self._text(rank, image, window, image)
            given = ("groups",) if "groups" in text else ()
            name = "" if rank == self.ranks[0] else f"{rank}d"
            form = Form(text, name=name, attrs=self.usual, given=given)
            windows = [n for n in form.dimensions if n in _WINDOW]
            roles: dict[str, Role] = {"N": "batch", **dict.fromkeys(windows, "window")}
            most = self.largest if rank == self.ranks[0] and rank < 3 else _LONGEST_ASIDE
            largest = dict.fromkeys(form.dimensions, most) if most else {}
            yield replace(
                form, roles=roles, largest=largest | dict.fromkeys(windows, _LONGEST_WINDOW)
            )

    def _text(self, rank: int, image: str, window: str, result: str) -> str:
        taps = window.replace(" ", "*")
        return self.shapes.format(rank=rank, taps=taps, image=image, window=window, result=result)
