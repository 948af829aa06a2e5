"""Post-training quantisation of an OpenVINO model's convolutions to 8 bits."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from torch import Tensor

_LEVELS = 256
_MOST_WEIGHT = 63  # AVX2 adds pairs of products in 16 bits, which whole bytes would overflow


def quantise(openvino: Any, core: Any, model: Any, samples: Iterable[tuple[Tensor, ...]]) -> None:
    """Round each convolution's weights, and its input within the range that it has on these samples, in place."""
    layers = [each for each in model.get_ordered_ops() if each.get_type_name() == "Convolution"]
    probe = openvino.Model([layer.input_value(index) for layer in layers for index in (0, 1)], model.get_parameters())
    request = core.compile_model(probe, "CPU", {"INFERENCE_PRECISION_HINT": "f32"}).create_infer_request()
    lows, highs = np.zeros(len(layers)), np.full(len(layers), 1e-6)
    for sample in samples:
        values = request.infer([each.numpy() for each in sample]).to_tuple()
        lows = np.minimum(lows, [each.min() for each in values[::2]])
        highs = np.maximum(highs, [each.max() for each in values[::2]])
    make = openvino.opset13
    for layer, low, high, weights in zip(layers, lows, highs, values[1::2], strict=True):
        step = (high - low) / (_LEVELS - 1)
        low = math.floor(low / step) * step  # so that 0, which pads the planes, is one of the levels
        ends = np.float32(low), np.float32(low + (_LEVELS - 1) * step)
        layer.input(0).replace_source_output(make.fake_quantize(layer.input_value(0), *ends, *ends, _LEVELS).output(0))
        scales = np.abs(weights).max((1, 2, 3), keepdims=True, initial=1e-12) / np.float32(_MOST_WEIGHT)
        whole = make.convert(make.constant(np.rint(weights / scales).astype(np.int8)), np.float32)
        layer.input(1).replace_source_output(make.multiply(whole, scales).output(0))
