"""The networks without recurrence in PyTorch, with channels last and its own Transformer layer."""

import torch
from torch import nn

from benchmarks.steps import Step
from benchmarks.steps import feedforward_cases as cases
from benchmarks.steps.recurrent_pytorch import adam_step


def pytorch(case: str) -> Step:
    x, labels = map(torch.from_numpy, cases.random_batch(case))
    if case in cases.CONVOLUTIONS:
        x = x.permute(0, 3, 1, 2)  # only a view: the channels stay last in memory
        layers = cases.CONVOLUTIONS[case]
        body = _convolutions(x.shape[1], layers).to(memory_format=torch.channels_last)
        width, pooled_axes = layers[-1].channels, [2, 3]
    else:
        sizes = cases.WIDTH, cases.HEADS, cases.INNER_WIDTH
        body = nn.Sequential(
            *(nn.TransformerEncoderLayer(*sizes, 0, batch_first=True) for _ in range(cases.BLOCKS))
        )
        width, pooled_axes = cases.WIDTH, [1]
    head = nn.Linear(width, cases.CLASSES)
    return adam_step(
        [body, head], lambda: nn.functional.cross_entropy(head(body(x).mean(pooled_axes)), labels)
    )


def _convolutions(inputs: int, layers: list[cases.Convolution]) -> nn.Sequential:
    body = nn.Sequential()
    for channels, stride, size, depthwise in layers:
        groups = channels if depthwise else 1
        body.append(nn.Conv2d(inputs, channels, size, stride, size // 2, groups=groups, bias=False))
        body.extend([nn.BatchNorm2d(channels), nn.ReLU(inplace=True)])
        inputs = channels
    return body
