"""Turns MediaPipe's TensorFlow Lite files into programs for `animator.models.graph`."""

from typing import Any

import numpy as np
import tflite
import torch
from flatbuffers import flexbuffers
from numpy.typing import NDArray
from torch import Tensor

from animator.models.graph import Program, Step

_TYPES = {tflite.TensorType.FLOAT32: "f4", tflite.TensorType.FLOAT16: "f2", tflite.TensorType.INT32: "i4"}
_WITHOUT_OPTIONS = {
    "AVERAGE_POOL_2D": "average",
    "CONCATENATION": "concatenate",
    "HARD_SWISH": "hard_swish",
    "LOGISTIC": "sigmoid",
    "MAX_POOL_2D": "max_pool",
    "RELU": "relu",
    "TransformLandmarks": "transform_points",
}


def convert(content: bytes) -> tuple[Program, dict[str, Tensor]]:
    """Return the program and constants of a pinned TFLite file. Other files may use unsupported operators."""
    converter = _Converter(tflite.Model.GetRootAs(content))
    graph = converter.graph
    for index in range(graph.OperatorsLength()):
        converter.add(graph.Operators(index))
    outputs = [f"v{index}" for index in graph.OutputsAsNumpy()]
    return Program(input=f"v{graph.Inputs(0)}", outputs=outputs, steps=converter.steps), converter.constants


def _view(table: Any, kind: Any) -> Any:
    view = kind()
    view.Init(table.Bytes, table.Pos)
    return view


def _densify(values: NDArray[Any], shape: list[int], sparsity: Any) -> NDArray[Any]:
    """Expand sparse weights, which are compressed rows over the last dimension."""
    last = sparsity.DimMetadata(sparsity.DimMetadataLength() - 1)
    kinds = {1: tflite.Int32Vector, 2: tflite.Uint16Vector, 3: tflite.Uint8Vector}
    starts = _view(last.ArraySegments(), kinds[last.ArraySegmentsType()]).ValuesAsNumpy().astype(int)
    columns = _view(last.ArrayIndices(), kinds[last.ArrayIndicesType()]).ValuesAsNumpy()
    dense = np.zeros((len(starts) - 1, shape[-1]), values.dtype)
    dense[np.repeat(np.arange(len(dense)), np.diff(starts)), columns] = values
    return dense


class _Converter:
    def __init__(self, model: Any) -> None:
        self.model = model
        self.graph = model.Subgraphs(0)
        self.steps: list[Step] = []
        self.constants: dict[str, Tensor] = {}
        self.stored_as: dict[int, int] = {}

    def shape(self, index: int) -> list[int]:
        tensor = self.graph.Tensors(index)
        return [tensor.Shape(axis) for axis in range(tensor.ShapeLength())]

    def array(self, index: int) -> NDArray[Any]:
        index = self.stored_as.get(index, index)
        tensor = self.graph.Tensors(index)
        values: NDArray[Any] = self.model.Buffers(tensor.Buffer()).DataAsNumpy().view(_TYPES[tensor.Type()])
        if tensor.Sparsity():
            values = _densify(values, self.shape(index), tensor.Sparsity())
        return values.reshape(self.shape(index))

    def constant(self, values: NDArray[Any], dtype: torch.dtype = torch.float32) -> str:
        name = f"c{len(self.constants)}"
        self.constants[name] = torch.tensor(values, dtype=dtype).contiguous()
        return name

    def emit(self, operator: str, inputs: list[str], **options: Any) -> str:
        self.steps.append(Step(operator=operator, inputs=inputs, output=f"s{len(self.steps)}", options=options))
        return self.steps[-1]["output"]

    def add(self, operator: Any) -> None:
        code = self.model.OperatorCodes(operator.OpcodeIndex())
        kind = code.CustomCode().decode() if code.CustomCode() else tflite.opcode2name(code.BuiltinCode())
        indices, output = operator.InputsAsNumpy().tolist(), operator.Outputs(0)
        if kind in ("DEQUANTIZE", "DENSIFY"):
            self.stored_as[output] = self.stored_as.get(indices[0], indices[0])
            return
        self.translate(kind, operator, indices, self.shape(output))
        self.steps[-1]["output"] = f"v{output}"

    def translate(self, kind: str, operator: Any, indices: list[int], shape: list[int]) -> None:
        names = [f"v{index}" for index in indices]
        match kind:
            case "CONV_2D" | "DEPTHWISE_CONV_2D":
                self.convolution(operator, indices, shape, depthwise=kind != "CONV_2D")
            case "ADD":
                self.activate(self.emit("add", names), _view(operator.BuiltinOptions(), tflite.AddOptions))
            case "MUL" if indices[1] in self.stored_as:
                factor = self.array(indices[1])
                # Of a 4x4 patch matrix only the x and y rows, and the x, y and shift columns, are kept.
                factor = factor[:, :2, [0, 1, 3]] if factor.ndim == 3 else factor
                self.emit("multiply", [names[0], self.constant(factor)])
            case "MUL":
                self.emit("multiply", names)
            case "PRELU":
                self.emit("prelu", [names[0], self.constant(self.array(indices[1]).ravel())])
            case "PAD":
                self.emit("pad", names[:1], pad=self.array(indices[1])[[2, 1, 3]].ravel().tolist())
            case "RESHAPE" | "STRIDED_SLICE":  # the one slice takes everything
                self.emit("flatten", names[:1], shape=[size for size in shape[1:-1] if size > 1] + shape[-1:])
            case "RESIZE_BILINEAR":
                self.emit("resize", names[:1], size=shape[1:3])
            case "DEPTH_TO_SPACE":
                self.emit("depth_to_space", names, block=shape[1] // self.shape(indices[0])[1])
            case "Convolution2DTransposeBias":
                weight, bias = self.array(indices[1]).transpose(3, 0, 1, 2), self.array(indices[2])
                self.emit("convolve_transposed", [names[0], self.constant(weight), self.constant(bias)])
            case "Landmarks2TransformMatrix":
                custom = flexbuffers.Loads(operator.CustomOptionsAsNumpy().tobytes())
                self.emit(
                    "patch_matrix",
                    [names[0], self.constant(np.array(custom["subset_idxs"]), torch.int64)],
                    left=custom["left_rotation_idx"],
                    right=custom["right_rotation_idx"],
                    scale=custom["scale_x"],
                    size=custom["output_width"],
                )
            case "TransformTensorBilinear":
                self.emit("sample_patch", names, size=shape[1])
            case _:
                self.emit(_WITHOUT_OPTIONS[kind], names)

    def convolution(self, operator: Any, indices: list[int], shape: list[int], *, depthwise: bool) -> None:
        options = _view(operator.BuiltinOptions(), tflite.DepthwiseConv2DOptions if depthwise else tflite.Conv2DOptions)
        weight = self.array(indices[1]).transpose((3, 0, 1, 2) if depthwise else (0, 3, 1, 2))
        planes, stride = f"v{indices[0]}", options.StrideW()
        padding = max((shape[1] - 1) * stride + weight.shape[2] - self.shape(indices[0])[1], 0)
        if padding % 2:  # TensorFlow puts the odd pixel last
            planes = self.emit("pad", [planes], pad=[0, 1, 0, 1])
        inputs = [planes, self.constant(weight), self.constant(self.array(indices[2]))]
        groups = len(weight) if depthwise else 1
        self.activate(self.emit("convolve", inputs, stride=stride, padding=padding // 2, groups=groups), options)

    def activate(self, value: str, options: Any) -> None:
        if options.FusedActivationFunction() == tflite.ActivationFunctionType.RELU:
            self.emit("relu", [value])
