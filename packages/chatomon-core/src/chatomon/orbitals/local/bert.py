"""Builds an int8 ONNX graph from the weights of a BERT encoder.

The heads are trained on the output of this very graph, so it is built here from the publisher's
own weights. Each token is quantised with a scale of its own, which keeps the vectors closer to
those of the float model than one scale for the whole text does.

The graph takes several sentences end to end, so that it fetches each weight once for all of them.
Only attention relates one token to another, and it runs on each sentence apart. So a sentence gets
the very same vectors, whatever is encoded with it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

WIDTH = 384
"""The length of a token's vector."""
LAYERS = (2, 5, 8, 12)
"""The layers that the heads read."""

_ATTENTION_HEADS = 12
_PROJECTIONS = ("query", "key", "value")
_LARGEST_WEIGHT = 63
"""Seven bits. With eight, sums overflow on processors that lack the VNNI instructions."""

Weights = Callable[[str], NDArray[np.float32]]
"""From the name of a tensor in the checkpoint to its values."""


def build(weights: Weights) -> bytes:
    """A graph from `embeddings` (1, tokens, WIDTH) to `states`, with LAYERS side by side.

    Its second input, `lengths`, has the number of tokens in each sentence.
    """
    graph = _Graph(weights)
    states = [graph.normalise("embeddings", "embeddings.LayerNorm")]
    for number in range(max(LAYERS)):
        states.append(graph.layer(states[-1], f"encoder.layer.{number}"))
    output = helper.make_node("Concat", [states[n] for n in LAYERS], ["states"], axis=-1)
    lengths = helper.make_tensor_value_info("lengths", TensorProto.INT64, ["sentences"])
    model = helper.make_model(
        helper.make_graph(
            [*graph.nodes, output],
            "encoder",
            [_vectors("embeddings"), lengths],
            [_vectors("states")],
            graph.constants,
        ),
        opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)],
        ir_version=9,
    )
    return bytes(model.SerializeToString())


def _vectors(name: str) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, None, None])


def _attention() -> GraphProto:
    """For one sentence, from its queries, keys and values, side by side."""
    split = helper.make_node("Split", ["projected"], _PROJECTIONS, axis=-1)
    attend = helper.make_node(
        "MultiHeadAttention",
        _PROJECTIONS,
        ["attended"],
        num_heads=_ATTENTION_HEADS,
        domain="com.microsoft",
    )
    return helper.make_graph(
        [split, attend], "attention", [_vectors("projected")], [_vectors("attended")]
    )


class _Graph:
    """Each method adds nodes, and returns the name of their result."""

    def __init__(self, weights: Weights) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._weights = weights

    def layer(self, states: str, name: str) -> str:
        projected = self._dense(states, *(f"{name}.attention.self.{p}" for p in _PROJECTIONS))
        sentences = self._node("SplitToSequence", projected, "lengths", axis=1)
        sentences = self._node("SequenceMap", sentences, body=_attention())
        attended = self._node("ConcatFromSequence", sentences, axis=1)
        states = self._add_to(states, attended, f"{name}.attention.output")
        wide = self._dense(states, f"{name}.intermediate.dense")
        wide = self._node("Gelu", wide, domain="com.microsoft")
        return self._add_to(states, wide, f"{name}.output")

    def normalise(self, states: str, name: str) -> str:
        gain, bias = (self._constant(self._weights(f"{name}.{p}")) for p in ("weight", "bias"))
        return self._node("LayerNormalization", states, gain, bias, epsilon=1e-12)

    def _add_to(self, states: str, change: str, name: str) -> str:
        change = self._dense(change, f"{name}.dense")
        return self.normalise(self._node("Add", states, change), f"{name}.LayerNorm")

    def _quantise(self, values: str) -> tuple[str, str]:
        """The values as bytes, and for each token the size that a byte's full range stands for."""
        size = self._node("ReduceMax", self._node("Abs", values), axes=[-1])
        scaled = self._node("Div", values, size)
        return self._node("QuantizeLinear", scaled, *self._byte_scale()), size

    def _dense(self, values: str, *names: str) -> str:
        """The outputs of the dense layers with these names, side by side."""
        values, size = self._quantise(values)
        matrix = np.concatenate([self._weights(f"{name}.weight") for name in names]).T
        steps = np.abs(matrix).max(axis=0) / _LARGEST_WEIGHT
        step, zero = self._byte_scale()
        product = self._node(
            "MatMulIntegerToFloat",
            values,
            self._constant(np.rint(matrix / steps).astype(np.int8)),
            step,
            self._constant(steps),
            zero,
            domain="com.microsoft",
        )
        bias = self._constant(np.concatenate([self._weights(f"{name}.bias") for name in names]))
        return self._node("Add", self._node("Mul", product, size), bias)

    def _byte_scale(self) -> tuple[str, str]:
        """The step and the zero point that map the range from -1 to 1 onto a byte."""
        return self._constant(np.float32(1 / 127)), self._constant(np.uint8(128))

    def _constant(self, values: Any) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(values), name))
        return name

    def _node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name
