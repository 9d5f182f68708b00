"""The recurrent cases in PyTorch, on full-length unpacked batches, which is its fastest way."""

from collections.abc import Callable

import torch

from benchmarks.steps import Step
from benchmarks.steps.networks import DUAL_PATHS, NETWORKS

torch.manual_seed(0)
torch.set_flush_denormal(True)  # as TensorFlow does; vanishing gradients are slow otherwise


def pytorch(case: str) -> Step:
    net = NETWORKS[case]
    cell = torch.nn.LSTM if net.cell == "lstm" else torch.nn.GRU
    body = cell(net.inputs, net.units, net.layers, bidirectional=net.bidirectional)
    head = torch.nn.Linear(net.width, net.outputs)
    x = torch.rand(net.frames, net.batch, net.inputs)  # time first saves it two transposes
    target = torch.rand(x.shape if net.bidirectional else net.target_shape)

    def predict() -> torch.Tensor:
        y, _ = body(x)
        return x * torch.sigmoid(head(y)) if net.bidirectional else head(y[-1])

    return adam_step([body, head], lambda: torch.nn.functional.mse_loss(predict(), target))


def dual_path(case: str) -> Step:
    units, batch, frames, bands = DUAL_PATHS[case]
    layers = [torch.nn.GRU(units, units, bidirectional=True) for _ in range(4)]
    x, target = torch.rand(bands, batch * frames, units), torch.rand(frames, batch * bands, units)

    def predict() -> torch.Tensor:
        y = x
        for index, layer in enumerate(layers):
            if index == 2:
                y = y.view(bands, batch, frames, units).transpose(0, 2).reshape(target.shape)
            y = torch.add(*layer(y)[0].chunk(2, -1))
        return y

    return adam_step(layers, lambda: torch.nn.functional.mse_loss(predict(), target))


def adam_step(layers: list[torch.nn.Module], compute_loss: Callable[[], torch.Tensor]) -> Step:
    optimizer = torch.optim.Adam(torch.nn.ModuleList(layers).parameters(), 1e-3, fused=True)

    def step() -> float:
        optimizer.zero_grad()
        loss = compute_loss()
        loss.backward()
        optimizer.step()
        return loss.item()

    return step
