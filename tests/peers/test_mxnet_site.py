"""The site of a library that this project did not write."""

import pytest

from opnative.mxnet import installed_mxnet
from support.harness import opconform
from support.site import article, words

pytestmark = pytest.mark.peers


def test_one_command_documents_libmxnet(tmp_path):
    names = ("LeakyReLU", "concat", "sum", "*adamw*", "_linalg_*", "_np_d*", "_foreach")
    only = [word for name in names for word in ("--op", name)]
    library = ["--library", installed_mxnet(), "--package", "mx"]
    run = opconform(tmp_path, "docs", *library, "--out", "site", *only, results=False)
    assert (run.code, run.err) == (0, "")
    site = tmp_path / "site/operators"
    page = words(article(site, "LeakyReLU"))
    assert "Applies Leaky rectified linear unit activation" in page
    assert "slope float, optional, default=0.25" in page
    assert article(site, "Concat").find("a", href="namespaces/nd.op.html#mx.nd.op.concat")
    assert article(site, "namespaces/sym.linalg").find(id="mx.sym.linalg.gemm2")
    assert "rescale_grad NDArray or float" in words(article(site, "namespaces/nd.contrib"))
