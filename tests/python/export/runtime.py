"""ONNX Runtime, on PyTorch's tensors."""

import ctypes

import onnx
import onnxruntime
import torch


class Model:
    """An exported model that has passed ONNX's checker."""

    def __init__(self, path):
        onnx.checker.check_model(path, full_check=True)
        self.graph = onnx.load(path, load_external_data=False).graph
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        self.session = onnxruntime.InferenceSession(path, options)
        self.inputs = [each.name for each in self.graph.input]
        self.outputs = [each.name for each in self.graph.output]

    def __call__(self, *tensors):
        feed = {name: _to_runtime(x) for name, x in zip(self.inputs, tensors, strict=False)}
        return tuple(map(_to_torch, self.session.run_with_ort_values(None, feed)))

    @property
    def operators(self):
        return {node.op_type for node in self.graph.node}


# NumPy has no bfloat16, so its bits cross as int16.
def _to_runtime(x):
    x = x.detach().clone(memory_format=torch.contiguous_format)
    if x.dtype != torch.bfloat16:
        return onnxruntime.OrtValue.ortvalue_from_numpy(x.numpy())
    return onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(
        x.view(torch.int16).numpy(), onnx.TensorProto.BFLOAT16
    )


def _to_torch(value):
    if value.element_type() != onnx.TensorProto.BFLOAT16:
        return torch.from_numpy(value.numpy().copy())
    result = torch.empty(value.shape(), dtype=torch.bfloat16)
    ctypes.memmove(result.data_ptr(), value.data_ptr(), result.nbytes)
    return result
