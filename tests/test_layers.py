"""The baselines' CPU kernels against stock torch, and which networks use them."""

import pytest
import torch
from torch import nn

import vsbench
from method_loading import create_with_input_shapes, load_method
from test_methods import NETWORKS
from vsbench.core.method import Runtime
from vsbench_baselines.layers.cpu_kernels import select_kernels
from vsbench_baselines.layers.dropout import Dropout
from vsbench_baselines.layers.lstm import BidirectionalLstm


@pytest.mark.parametrize("p", [0.5, 0.4, 0.1])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_dropout_kernel_drops_a_fraction_p_and_follows_torchs_seed(p, dtype):
    layer = select_kernels(Dropout(p), "tuned")
    x = torch.ones(401, 503, dtype=dtype).T.requires_grad_()
    torch.manual_seed(0)
    y = layer(x)
    y.sum().backward()
    assert y.grad_fn.name() == "_MaskFunctionBackward"
    assert (y == 0).float().mean().item() == pytest.approx(p, abs=0.005)
    assert y.unique().tolist() == pytest.approx([0, 1 / (1 - p)], rel=0.004)
    assert torch.equal(x.grad, y)
    assert not torch.equal(layer(x), y)
    torch.manual_seed(0)
    assert torch.equal(layer(x), y)
    assert layer.eval()(x) is x


@pytest.mark.parametrize("steps", [1, 23])
def test_the_lstm_kernel_has_torchs_outputs_and_gradients(steps):
    stock = nn.LSTM(5, 7, batch_first=True, bidirectional=True)
    tuned = select_kernels(BidirectionalLstm(5, 7), "tuned")
    tuned.load_state_dict(stock.state_dict())
    x, results = torch.randn(1, steps, 5, requires_grad=True), []
    for layer in (stock, tuned):
        output, (hidden, cell) = layer(x)
        loss = output.square().sum() + hidden.sum() + cell.sin().sum()
        results.append([output, hidden, cell, *torch.autograd.grad(loss, [x, *layer.parameters()])])
    assert cell.grad_fn.name() == "_RecurrenceBackward"
    torch.testing.assert_close(*results, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize(("engine", "expected"), [("plain", False), ("tuned", True)])
def test_the_engine_selects_the_kernels_of_a_built_in_network(name, engine, expected):
    loaded_method = load_method(name, {}, demo=True)
    network = create_with_input_shapes(loaded_method, Runtime(engine=engine)).build(8)
    layers = [layer for layer in network.modules() if isinstance(layer, nn.Dropout | nn.LSTM)]
    assert {layer.uses_cpu_kernel for layer in layers} == {expected}


def test_a_users_network_computes_exactly_as_in_stock_torch():
    class Recurrent(vsbench.TorchMethod):
        def build(self, width):
            torch.manual_seed(0)
            return nn.Sequential(nn.Dropout(), nn.LSTM(width, 7, batch_first=True))

    method, x = Recurrent(runtime=Runtime(engine="tuned")), torch.randn(1, 23, 5)
    expected, _ = method.build(5)(x)
    method.set_up(5)
    assert torch.equal(method.network(x)[0], expected)


@pytest.mark.parametrize("has_initial_state", [False, True])
def test_a_stock_lstm_runs_in_bf16_on_any_cpu(has_initial_state):
    class Recurrent(vsbench.TorchMethod):
        def build(self, width):
            return nn.LSTM(width, 7, batch_first=True)

    method, x = Recurrent(runtime=Runtime(precision="bf16")), torch.randn(1, 23, 5)
    state = tuple(torch.randn(2, 1, 1, 7)) if has_initial_state else None
    method.set_up(5)
    expected, _ = method.network(x, state)
    with method.autocast():
        output, _ = method.network(x, state)
    output.sum().backward()
    torch.testing.assert_close(output.float(), expected, atol=0.03, rtol=0)
