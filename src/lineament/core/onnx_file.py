"""From a recorded `Scope` to the bytes of an ONNX file. Only this module needs `onnx`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lineament.core.errors import missing_extra
from lineament.core.graph import OPSET, Operation, Scope, Tensor

with missing_extra("export", "Exporting"):
    from onnx import GraphProto, NodeProto, ValueInfoProto, helper, load_model, numpy_helper

_IR_VERSION = 8  # The one that came with OPSET. Runtimes refuse any that is later than they are.


class Port(NamedTuple):
    """What a file says of an input or an output. A side that varies is a name."""

    sides: Sequence[int | str]
    meaning: str = ""
    optional: bool = False


def serialised(
    scope: Scope,
    ports: Mapping[str, Port],
    metadata: Mapping[str, str] | None = None,
    **fields: str,
) -> bytes:
    """`ports` describe the scope's inputs and outputs by name, and `fields` are a ModelProto's."""
    graph, _ = _graph(scope, ports)
    opsets = [helper.make_opsetid("", OPSET)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION, **fields)
    helper.set_model_props(model, dict(metadata or {}))
    data: bytes = model.SerializeToString()
    return data


def metadata_of(path: Path) -> dict[str, str]:
    return {entry.key: entry.value for entry in load_model(path, "protobuf").metadata_props}


def _graph(scope: Scope, ports: Mapping[str, Port]) -> tuple[GraphProto, set[str]]:
    """With only what its outputs depend on; and the names that it reads."""
    needed = {output.name for output in scope.outputs}
    nodes = [
        _node(operation, needed)
        for operation in reversed(scope.operations)
        if not needed.isdisjoint(operation.outputs)
    ]
    graph = helper.make_graph(
        nodes[::-1],
        "lineament",
        [_port(tensor, ports.get(tensor.name)) for tensor in scope.inputs],
        [_port(tensor, ports.get(tensor.name)) for tensor in scope.outputs],
        [numpy_helper.from_array(v, name) for name, v in scope.constants.items() if name in needed],
    )
    return graph, needed


def _node(operation: Operation, needed: set[str]) -> NodeProto:
    """Adds what it reads to `needed`."""
    needed.update(operation.inputs)
    # Older runtimes confuse nodes that have no name.
    attributes: dict[str, Any] = {"name": f"to_{operation.outputs[0]}"}
    for name, value in operation.attributes.items():
        if isinstance(value, Scope):
            # A loop's turn and condition must be declared as single numbers.
            value, read = _graph(value, {tensor.name: Port(()) for tensor in value.inputs[:2]})
            needed.update(read)
        elif isinstance(value, np.dtype):
            value = helper.np_dtype_to_tensor_dtype(value)
        elif isinstance(value, np.ndarray):
            value = numpy_helper.from_array(value)
        attributes[name] = value
    return helper.make_node(operation.kind, operation.inputs, operation.outputs, **attributes)


def _port(tensor: Tensor, port: Port | None) -> ValueInfoProto:
    element = helper.np_dtype_to_tensor_dtype(tensor.dtype)
    kind = helper.make_tensor_type_proto(element, port.sides if port else None)
    if port and port.optional:
        kind = helper.make_optional_type_proto(kind)
    return helper.make_value_info(tensor.name, kind, port.meaning if port else "")
