"""`Graph`, a small builder of ONNX graphs."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from fastboost._core.extras import need

OPSETS = {5: 21, 3: 15}  # Each supported opset of `ai.onnx.ml` goes with this opset of the main domain.
MAX_BYTES = 2**31 - 1  # A protobuf message can be no larger.
_ML_OPERATORS = ("LabelEncoder", "TreeEnsemble", "TreeEnsembleRegressor")
_SINCE = {"RegexFullMatch": 20}  # These operators need a later opset than OPSETS may give.


def check_size(n_bytes: int) -> None:
    """Raise `ValueError` if a graph of `n_bytes` is too large for protobuf."""
    if n_bytes > MAX_BYTES:
        raise ValueError(
            f"this model's ONNX graph would take over {n_bytes / 2**30:.1f} GB, and protobuf's limit is 2 GB: use "
            'to_c or save, or fit a smaller model, as with effort="fast"'
        )


class Graph:
    """Builds an ONNX graph, in which tensors are passed by name.

    `graph.add("Sub", x, 1.0)` adds a node and returns its output's name. No node or output is given a name in
    `reserved`, which has the names that the inputs may take.
    """

    def __init__(self, reserved: list[str], ml_opset: int) -> None:
        self.onnx, self.ml_opset, self.opset = need("onnx", "onnx"), ml_opset, OPSETS[ml_opset]
        self.nodes: list[Any] = []
        self.inputs: list[Any] = []
        self.outputs: list[Any] = []
        self.reserved, self._numbers = set(reserved), itertools.count()

    def input(self, name: str, dtype: Any, width: int) -> str:
        """Declare a graph input of shape (rows, width), and return its name."""
        self.inputs.append(self._declare(name, dtype, ["rows", width]))
        return name

    def output(self, name: str, value: str, width: int, dtype: Any = np.float64) -> None:
        """Declare the tensor `value`, (rows, width), as the graph output `name`, which is (rows,) for a width of 1."""
        name, value = self._unreserved(name), self.add("Squeeze", value, [1]) if width == 1 else value
        self.nodes.append(self.onnx.helper.make_node("Identity", [value], [name]))
        self.outputs.append(self._declare(name, dtype, ["rows"] if width == 1 else ["rows", width]))

    def add(self, operator: str, *operands: Any, n_outputs: int = 1, **attributes: Any) -> str:
        """Add a node, and return its first output's name. An operand is a tensor's name, or else becomes a constant."""
        names = [each if isinstance(each, str) else self.add("Constant", value=np.asarray(each)) for each in operands]
        outputs = [self._unreserved(f"{operator}_{next(self._numbers)}") for _ in range(n_outputs)]
        for key, value in attributes.items():
            attributes[key] = self.onnx.numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
        self.opset = max(self.opset, _SINCE.get(operator, 0))
        domain = "ai.onnx.ml" if operator in _ML_OPERATORS else ""
        self.nodes.append(self.onnx.helper.make_node(operator, names, outputs, domain=domain, **attributes))
        return outputs[0]

    def amended(self, codes: str, is_wrong: str, find: Callable[[str], str]) -> str:
        """Return the int64 `codes`, (rows, 1), with `find(rows)` at the indices of the rows where `is_wrong`.

        The nodes that `find` adds run only if there are such rows.
        """
        rows = self.add("Gather", self.add("NonZero", is_wrong), 0)
        fix = self._branch("fix", lambda: self.add("ScatterND", codes, self.add("Unsqueeze", rows, [1]), find(rows)))
        keep = self._branch("keep", lambda: self.add("Identity", codes))
        return self.add("If", self.cast(self.add("Size", rows), bool), then_branch=fix, else_branch=keep)

    def cast(self, value: str, dtype: Any) -> str:
        """Add a node that converts the tensor `value` to `dtype`, and return the name of its output."""
        return self.add("Cast", value, to=self._type(dtype))

    def places(self, value: str, keys: np.ndarray, other: int) -> str:
        """Map each number in `value` to its index in `keys`, or else to `other`. Opset 3 compares floats as float32."""
        places, default = np.arange(len(keys)), np.array([other])
        if self.ml_opset == 5:
            return self.add("LabelEncoder", value, keys_tensor=keys, values_tensor=places, default_tensor=default)
        listed = {"keys_int64s" if keys.dtype.kind == "i" else "keys_floats": keys.tolist()}
        return self.add("LabelEncoder", value, values_int64s=places.tolist(), default_int64=other, **listed)

    def model(self) -> Any:
        """Return the finished `ModelProto`."""
        helper = self.onnx.helper
        check_size(sum(part.ByteSize() + 8 for part in [*self.nodes, *self.inputs, *self.outputs]) + 100)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("ai.onnx.ml", self.ml_opset)]
        graph = helper.make_graph(self.nodes, "fastboost", self.inputs, self.outputs)
        version = helper.find_min_ir_version_for(opsets)
        return helper.make_model(graph, opset_imports=opsets, ir_version=version, producer_name="fastboost")

    def _branch(self, name: str, add_codes: Callable[[], str]) -> Any:
        """Return a subgraph of the nodes that `add_codes` adds."""
        outer, self.nodes = self.nodes, []
        codes = self._declare(add_codes(), np.int64, [None, 1])
        inner, self.nodes = self.nodes, outer
        return self.onnx.helper.make_graph(inner, name, [], [codes])

    def _type(self, dtype: Any) -> int:
        return int(self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def _declare(self, name: str, dtype: Any, shape: list[Any]) -> Any:
        return self.onnx.helper.make_tensor_value_info(name, self._type(dtype), shape)

    def _unreserved(self, name: str) -> str:
        """Return `name`, with underscores appended until it is not a reserved name."""
        return self._unreserved(f"{name}_") if name in self.reserved else name
