import shutil

import pytest

from opnative.abi import NativeLibrary, bundled_path


def load_for(isa, folder):
    """A library reads OPCONFORM_ISA once, so each instruction set needs its own copy."""
    with pytest.MonkeyPatch.context() as patch:
        if isa:
            patch.setenv("OPCONFORM_ISA", isa)
        library = NativeLibrary(shutil.copy(bundled_path(), folder))
        assert library.runtime_info().startswith(isa)
    return library


@pytest.fixture(scope="session", params=["", "portable"], ids=["default", "portable"])
def library(request, tmp_path_factory):
    return load_for(request.param, tmp_path_factory.mktemp("isa"))
