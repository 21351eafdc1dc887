"""Loads the files of examples/libtorch_transformer into the same model in PyTorch, and prints its validation loss.

    load_transformer.py LOGDIR TEXT
"""

import sys
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional


def block():
    sizes = {"to_qkv": (64, 192), "from_heads": (64, 64), "up": (64, 256), "down": (256, 64)}
    linear = {name: nn.Linear(*size) for name, size in sizes.items()}
    return nn.ModuleDict({"norm1": nn.LayerNorm(64), "norm2": nn.LayerNorm(64), **linear})


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens = nn.Parameter(torch.zeros(256, 64))
        self.positions = nn.Parameter(torch.zeros(64, 64))
        self.blocks = nn.ModuleList([block(), block()])
        self.norm = nn.LayerNorm(64)

    def loss(self, rows):
        x = self.tokens[rows[:, :-1]] + self.positions
        for part in self.blocks:
            qkv = part.to_qkv(part.norm1(x)).unflatten(2, (3, 4, 16)).permute(2, 0, 3, 1, 4)
            attended = functional.scaled_dot_product_attention(*qkv, is_causal=True)
            x = x + part.from_heads(attended.transpose(1, 2).flatten(2))
            x = x + part.down(functional.gelu(part.up(part.norm2(x))))
        logits = functional.linear(self.norm(x), self.tokens).float()
        return functional.cross_entropy(logits.flatten(0, 1), rows[:, 1:].flatten())


torch.set_num_threads(1)
logdir = Path(sys.argv[1])
model = Transformer().bfloat16()

checkpoint = load_file(logdir / "checkpoints/step-30.safetensors")
assert not model.load_state_dict(checkpoint, strict=False).missing_keys
assert checkpoint["tokens"].dtype == checkpoint["optimizer/state/0/exp_avg"].dtype == torch.bfloat16
average = checkpoint["tenter/hooks/WeightAverage::average/tokens"]
assert average.dtype == torch.float32

for name in ["min-validation-loss", "final"]:
    weights = load_file(logdir / f"{name}.safetensors")
    assert {tensor.dtype for tensor in weights.values()} == {torch.bfloat16}
    model.load_state_dict(weights, strict=True)
assert model.tokens.equal(average.bfloat16()) and not model.tokens.equal(checkpoint["tokens"])

text = torch.tensor(list(Path(sys.argv[2]).read_bytes()))
print(model.loss(text[len(text) * 9 // 10:].unfold(0, 65, 64)).item())
