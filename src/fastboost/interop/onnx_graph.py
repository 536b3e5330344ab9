"""Writing an ONNX graph as expressions."""

from typing import Any

import numpy as np

from fastboost._core.extras import need

OPSETS = {"": 21, "ai.onnx.ml": 5}
_ML_OPERATORS = ("LabelEncoder", "TreeEnsemble")


class Graph:
    """`graph.add("Sub", x, 1.0)` adds a node and returns its output's name. Arrays and numbers become constants."""

    def __init__(self, reserved: list[str]) -> None:
        self.onnx = need("onnx", "onnx")
        self.nodes: list[Any] = []
        self.inputs: list[Any] = []
        self.outputs: list[Any] = []
        self.reserved = set(reserved)

    def input(self, name: str, dtype: Any, width: int) -> str:
        """Declare an input of (rows, width)."""
        self.inputs.append(self._declare(name, dtype, ["rows", width]))
        return name

    def output(self, name: str, value: str, dtype: Any, *width: int) -> None:
        """Declare an output of (rows,) or (rows, width)."""
        name = self._unreserved(name)
        self.nodes.append(self.onnx.helper.make_node("Identity", [value], [name]))
        self.outputs.append(self._declare(name, dtype, ["rows", *width]))

    def add(self, operator: str, *operands: Any, n_outputs: int = 1, **attributes: Any) -> str:
        """Return the name of the operator's first output."""
        names = [each if isinstance(each, str) else self.add("Constant", value=np.asarray(each)) for each in operands]
        outputs = [self._unreserved(f"{operator}_{len(self.nodes)}_{index}") for index in range(n_outputs)]
        for key, value in attributes.items():
            attributes[key] = self.onnx.numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
        domain = "ai.onnx.ml" if operator in _ML_OPERATORS else ""
        self.nodes.append(self.onnx.helper.make_node(operator, names, outputs, domain=domain, **attributes))
        return outputs[0]

    def cast(self, value: str, dtype: Any) -> str:
        """Return the value as another type."""
        return self.add("Cast", value, to=self._type(dtype))

    def model(self) -> Any:
        """Return the finished `ModelProto`."""
        helper = self.onnx.helper
        opsets = [helper.make_opsetid(*pair) for pair in OPSETS.items()]
        graph = helper.make_graph(self.nodes, "fastboost", self.inputs, self.outputs)
        return helper.make_model(graph, opset_imports=opsets, ir_version=10, producer_name="fastboost")

    def _type(self, dtype: Any) -> int:
        return int(self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def _declare(self, name: str, dtype: Any, shape: list[Any]) -> Any:
        return self.onnx.helper.make_tensor_value_info(name, self._type(dtype), shape)

    def _unreserved(self, name: str) -> str:
        return self._unreserved(f"{name}_") if name in self.reserved else name
