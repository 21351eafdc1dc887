"""Writes pytorch.json: inputs, results and gradients of ops as PyTorch computes them in float64.

The gradients are those of sum(result * weights), where the weights are 1, 2, 3, ... divided by their number.
"""

import json
from pathlib import Path

import torch
from torch.nn import functional

torch.manual_seed(0)
torch.set_default_dtype(torch.float64)


def normal(*shape):
    return torch.randn(shape).mul(2).round(decimals=2)


def attention(q, k, v, causal):
    heads = [x.unflatten(-1, (2, -1)).transpose(1, 2) for x in (q, k, v)]
    return functional.scaled_dot_product_attention(*heads, is_causal=causal).transpose(1, 2).flatten(2)


def masked_attention(q, k, v, mask, causal):
    seen = mask.bool()[:, None, None, :]
    if causal:
        seen = seen & torch.ones(q.shape[1], k.shape[1]).tril().bool()
    heads = [x.unflatten(-1, (2, -1)).transpose(1, 2) for x in (q, k, v)]
    return functional.scaled_dot_product_attention(*heads, attn_mask=seen).transpose(1, 2).flatten(2)


def upsample(images, factors, mode):
    return functional.interpolate(images.permute(0, 3, 1, 2), scale_factor=factors, mode=mode).permute(0, 2, 3, 1)


def padded_loss(logits, labels, reduction):
    return functional.cross_entropy(logits.transpose(1, 2), labels, ignore_index=-100, reduction=reduction)


def tied(table, tokens):
    return functional.cross_entropy(table[tokens] @ table.T, tokens.flip(0), reduction="none")


edges = torch.tensor([-30, -1, -0.5, 0, 0.25, 1, 3, 30])
padded_labels = torch.tensor([[2, 0, -100], [1, -100, -100]])
CASES = {
    "sin": (torch.sin, edges),
    "cos": (torch.cos, edges),
    "softplus": (functional.softplus, edges),
    "gelu": (functional.gelu, edges),
    "tanh_gelu": (lambda x: functional.gelu(x, approximate="tanh"), edges),
    "clip": (lambda x: x.clamp(-0.5, 1), edges),
    "cube": (lambda x: x**3, edges / 10),
    "pow": (torch.pow, torch.tensor([0, 0, 0, 0.5, 2, 3]), torch.tensor([0, 1, 2, -1.5, 0, 0.5])),
    "huber": (lambda x, y: functional.huber_loss(x, y, reduction="none", delta=0.5), edges, torch.zeros(8)),
    "one_hot": (lambda x, i: x * functional.one_hot(i, 3), normal(2, 2, 3), torch.tensor([[2, 0], [1, 1]])),
    "take_along": (lambda x, i: x.gather(0, i), normal(3, 2), torch.tensor([[2, 0], [2, 1]])),
    "take_one": (lambda x, i: x.gather(1, i[:, None])[:, 0], normal(2, 3), torch.tensor([2, 0])),
    "pad": (lambda x: functional.pad(x, (0, 2, 1, 0), value=7), normal(2, 2)),
    "matmul": (torch.matmul, normal(2, 2, 3), normal(2, 3, 2)),
    "layer_norm": (lambda x, g, b: functional.layer_norm(x, (5,), g, b), normal(2, 2, 5), normal(5), normal(5)),
    "attention": (lambda *x: attention(*x, False), normal(2, 2, 4), normal(2, 3, 4), normal(2, 3, 4)),
    "causal": (lambda x: attention(*x.chunk(3, -1), True), normal(1, 4, 12)),
    "tied": (tied, normal(4, 3) / 2, torch.tensor([3, 0, 3])),
    "masked": (lambda *x: masked_attention(*x, False), normal(3, 2, 4), normal(3, 3, 4), normal(3, 3, 4),
               torch.tensor([[1, 0, 1], [0, 0, 0], [1, 1, 1]])),
    "masked_causal": (lambda x, mask: masked_attention(*x.chunk(3, -1), mask, True), normal(2, 4, 12),
                      torch.tensor([[0, 0, 1, 1], [1, 1, 1, 0]])),
    "ignore": (lambda *x: padded_loss(*x, "none"), normal(2, 3, 3), padded_labels),
    "ignore_mean": (lambda *x: padded_loss(*x, "mean"), normal(2, 3, 3), padded_labels),
    "weighted_mean": (lambda x, w: (x * w).sum(1) / w.sum(1), normal(2, 3, 2),
                      torch.tensor([[[1], [0], [0.5]], [[2], [3], [0]]])),
    "where": (lambda c, a, b: torch.where(c > 0, a, b), torch.tensor([[[1], [0]], [[0], [0]]]), normal(2, 1, 3),
              normal(3)),
    "unit_axes": (lambda x: x.squeeze(1).unsqueeze(-1), normal(2, 1, 3)),
    "slice": (lambda x: x[-1:, :-1, -3:-1], normal(2, 3, 4)),
    "nearest": (lambda x: upsample(x, (2, 3), "nearest"), normal(2, 2, 2, 2)),
    "bilinear": (lambda x: upsample(x, (3, 2), "bilinear"), normal(1, 2, 3, 2)),
}


def record(tensor):
    values = [float(f"{value:.12g}") for value in tensor.flatten().tolist()]
    return {"shape": list(tensor.shape), "integers": not tensor.is_floating_point(), "values": values}


lines = []
for name, (function, *inputs) in CASES.items():
    inputs = [x.clone().requires_grad_(x.is_floating_point()) for x in inputs]
    result = function(*inputs)
    (result.flatten() * torch.arange(1, result.numel() + 1) / result.numel()).sum().backward()
    case = {"inputs": [record(x) for x in inputs], "result": record(result),
            "gradients": [record(x.grad) for x in inputs if x.requires_grad]}
    lines.append(f'"{name}": {json.dumps(case)}')
body = ",\n".join(lines)
Path(__file__).with_name("pytorch.json").write_text(f'{{"version": "{torch.__version__}", "cases": {{\n{body}\n}}}}\n')
