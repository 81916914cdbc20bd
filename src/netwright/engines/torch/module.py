"""A graph as an nn.Module."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from netwright.engines.torch import kernels
from netwright.engines.torch.context import Pass, Site
from netwright.engines.torch.dense import RepeatedLinear
from netwright.engines.torch.peephole_lstm import peephole_lstm
from netwright.engines.torch.primitives import PRIMITIVES
from netwright.graph.model import Array, Graph, Node, PeepholeCell, Scan, Weights
from netwright.graph.ops import Conv, Elementwise, Linear, MaxPool

STATISTICS_MOMENTUM = 0.1


class GraphModule(nn.Module):
    """Call it with the graph's inputs, and with each sample's length for every ragged size, by that size's name."""

    def __init__(self, graph: Graph, weights: Mapping[str, Array]) -> None:
        super().__init__()
        self.graph = graph
        for name, parameter in graph.parameters.items():
            values = torch.tensor(weights[name]).contiguous()  # the kernels go by rows, and some come transposed
            if parameter.rate:
                self.register_parameter(name, nn.Parameter(values))
            else:
                self.register_buffer(name, values)

    def forward(self, *inputs: Tensor, **lengths: Tensor | Sequence[int]) -> Tensor | tuple[Tensor, ...]:
        if unknown := sorted(set(lengths) - set(self.graph.ragged)):
            raise TypeError(f"lengths can be given for {list(self.graph.ragged)}, not for {unknown}")
        run = Pass({name: torch.as_tensor(value, device="cpu") for name, value in lengths.items()}, self.training)
        outputs = self.compute(run, *inputs)
        self.track(run.statistics)
        return outputs[0] if len(outputs) == 1 else outputs

    def compute(self, run: Pass, *inputs: Tensor) -> tuple[Tensor, ...]:
        """As `forward`, but the module is only read, so that threads can share it."""
        return evaluate(self.graph, run, self.tensors(), inputs)

    def tensors(self) -> dict[str, Tensor]:
        """The parameters and buffers themselves, by name."""
        return {name: getattr(self, name) for name in self.graph.parameters}

    def track(self, statistics: Mapping[str, Tensor], momentum: float = STATISTICS_MOMENTUM) -> None:
        if statistics:
            torch._foreach_lerp_([getattr(self, name) for name in statistics], list(statistics.values()), momentum)

    def weights(self) -> Weights:
        return {name: value.cpu().numpy().copy() for name, value in self.state_dict().items()}

    def set_weights(self, weights: Mapping[str, Array]) -> None:
        self.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})


def evaluate(graph: Graph, run: Pass, parameters: dict[str, Tensor], inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
    values = parameters | dict(zip(graph.inputs, inputs, strict=True))
    device = next((tensor.device for tensor in (*inputs, *parameters.values())), None)
    unread, fused_until = graph.uses.copy(), 0
    for index, node in enumerate(graph.nodes):
        if index < fused_until:
            continue
        arguments = [values[name] for name in node.inputs]
        outputs = node.outputs
        if isinstance(node.op, Scan):
            # As in the fused LSTM, a state that is carried along keeps full precision.
            with torch.autocast(arguments[0].device.type, enabled=False):
                widened = [x.to(torch.promote_types(x.dtype, torch.float32)) for x in arguments]
                results = _scan(node.op, run, parameters, widened)
        elif (pool := _fusable_pool(graph, index)) and isinstance(pool.op, MaxPool) and kernels.accept(*arguments):
            tanh = _only_reader(graph, index + 1)
            tanh = tanh if tanh and tanh.op == Elementwise("tanh") else None
            results = [kernels.PooledConv.apply(*arguments, pool.op.window, tanh is not None)]
            outputs, fused_until = (tanh or pool).outputs, index + (3 if tanh else 2)
        elif (fused := _fusable_cell(graph, index)) and kernels.accept(*arguments):
            scan, cell = fused
            lengths, states = Site(graph, node, run).lengths().get(1), [values[name] for name in scan.inputs[:-1]]
            results, outputs = peephole_lstm(cell, parameters, lengths, states, *arguments), scan.outputs
            fused_until = index + 2
        else:
            result = PRIMITIVES[type(node.op)](node.op, Site(graph, node, run, device), *arguments)
            results = list(result) if isinstance(result, tuple) else [result]
        values.update(zip(outputs, results, strict=True))
        if run.watch:
            run.watch(node, results[0])
        for name in node.inputs:
            unread[name] -= 1
            if not unread[name]:
                del values[name]
    return tuple(values[name] for name in graph.outputs)


def _fusable_pool(graph: Graph, index: int) -> Node | None:
    node = graph.nodes[index]
    planar = isinstance(node.op, Conv) and len(graph.shapes[node.outputs[0]]) == 4
    return _only_reader(graph, index) if planar else None


def _only_reader(graph: Graph, index: int) -> Node | None:
    """The next node, if nothing else reads this one."""
    node, *following = graph.nodes[index : index + 2]
    return following[0] if following and graph.feeds_only(node, following[0]) else None


def _fusable_cell(graph: Graph, index: int) -> tuple[Node, PeepholeCell] | None:
    """The scan after a dense layer with a bias, if that feeds only it, and a kernel knows its cell."""
    node, scan = graph.nodes[index], graph.nodes[min(index + 1, len(graph.nodes) - 1)]
    if not (isinstance(scan.op, Scan) and scan.op.known_as and isinstance(node.op, Linear) and len(node.inputs) == 3):
        return None
    return (scan, scan.op.known_as) if node.outputs == scan.inputs[-1:] and graph.uses[scan.inputs[-1]] == 1 else None


def _scan(op: Scan, run: Pass, parameters: dict[str, Tensor], inputs: Sequence[Tensor]) -> list[Tensor]:
    first, carried = inputs[-1].select(op.axis, 0), op.states * op.carried
    zeros = (first.new_zeros(*first.shape[:-1], features) for features in op.state_features)  # type: ignore[arg-type]
    states, whole = tuple(inputs[:carried] or zeros), inputs[carried : carried + op.whole]
    dense = {node.inputs[1] for node in op.body.nodes if isinstance(node.op, Linear)} & parameters.keys()
    learning = [name for name in sorted(dense) if parameters[name].requires_grad and torch.is_grad_enabled()]
    repeated = {name: RepeatedLinear(parameters[name], run.product_type) for name in learning}
    run, steps = replace(run, repeated=repeated), []
    for slices in zip(*(values.unbind(op.axis) for values in inputs[carried + op.whole :]), strict=True):
        outputs = evaluate(op.body, run, parameters, (*states, *whole, *slices))
        states = outputs[: op.states]
        steps.append(outputs[op.states :])
    return [*(torch.stack(results, op.axis) for results in zip(*steps, strict=True)), *states[:carried]]
