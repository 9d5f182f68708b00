"""The recurrent cases in PyTorch, on full-length unpacked batches, which is its fastest way."""

import torch

from benchmarks.steps import Step
from benchmarks.steps.networks import NETWORKS


def pytorch(case: str) -> Step:
    net = NETWORKS[case]
    torch.manual_seed(0)
    torch.set_flush_denormal(True)  # as TensorFlow does; vanishing gradients are slow otherwise
    cell = torch.nn.LSTM if net.cell == "lstm" else torch.nn.GRU
    body = cell(net.inputs, net.units, net.layers, bidirectional=net.bidirectional)
    head = torch.nn.Linear(net.width, net.outputs)
    optimizer = torch.optim.Adam([*body.parameters(), *head.parameters()], 1e-3, fused=True)
    x = torch.rand(net.frames, net.batch, net.inputs)  # time first saves it two transposes
    target = torch.rand(x.shape if net.bidirectional else net.target_shape)

    def step() -> float:
        optimizer.zero_grad()
        y, _ = body(x)
        y = x * torch.sigmoid(head(y)) if net.bidirectional else head(y[-1])
        loss = torch.nn.functional.mse_loss(y, target)
        loss.backward()
        optimizer.step()
        return loss.item()

    return step
