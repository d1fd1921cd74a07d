"""Writes a trained head into the package, as a small ONNX file."""

import io
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn

from chatomon.orbitals import local

FOLDER = Path(local.__file__).parent / "heads"

_LARGE = {"injection": 100_000, "harm": 100_000, "names": 100_000, "screen": 20_000}
"""A table with this many weights is stored with one byte for each. The topic head has no entry,
because whitening magnifies the errors of rounding."""


def export(head: nn.Module, name: str, sample: dict[str, Tensor], axes: dict[str, list]) -> None:
    file = io.BytesIO()
    torch.onnx.export(
        head,
        tuple(sample.values()),
        file,
        input_names=list(sample),
        dynamic_axes=axes,
        opset_version=17,
        dynamo=False,
    )
    model = onnx.load_from_string(file.getvalue())
    if name in _LARGE:
        _store_as_bytes(model.graph, _LARGE[name])
    onnx.save(model, FOLDER / f"{name}.onnx")


def _store_as_bytes(graph: onnx.GraphProto, large: int) -> None:
    """ONNX Runtime turns the tables back into floats once, when it loads the graph."""
    for table in list(graph.initializer):
        name, weights = table.name, numpy_helper.to_array(table)
        if weights.size < large:
            continue
        step = np.asarray(np.abs(weights).max() / 127, dtype=np.float32)
        rounded = np.rint(weights / step).astype(np.int8)
        table.CopyFrom(numpy_helper.from_array(rounded, f"{name}.bytes"))
        graph.initializer.append(numpy_helper.from_array(step, f"{name}.step"))
        cast = helper.make_node("Cast", [table.name], [f"{name}.steps"], to=onnx.TensorProto.FLOAT)
        graph.node.insert(0, helper.make_node("Mul", [f"{name}.steps", f"{name}.step"], [name]))
        graph.node.insert(0, cast)
