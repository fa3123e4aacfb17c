import pytest

from opconform._model.file_source import File

pytestmark = pytest.mark.peers


def test_a_pt_file_gives_its_tensor_and_runs_no_code(tmp_path):
    import torch

    torch.save(torch.arange(6, dtype=torch.bfloat16).reshape(3, 2).T, tmp_path / "x.pt")
    assert File(tmp_path / "x.pt").draw((2, 3), "bfloat16").tolist() == [[0, 2, 4], [1, 3, 5]]
    torch.save(tmp_path, tmp_path / "object.pt")
    with pytest.raises(ValueError, match="load safely"):
        File(tmp_path / "object.pt").check((1,), "float32")
