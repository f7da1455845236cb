import pytest

import plait.torch as func

from .runtime import Model


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


@pytest.fixture
def export(path):
    def exported(f, args, dynamic_shapes=None, **options):
        func.export_onnx(f, args, path, dynamic_shapes, **options)
        return Model(path)

    return exported
