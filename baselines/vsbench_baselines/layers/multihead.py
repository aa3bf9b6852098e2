"""Attention for layers that make their own queries, keys and values."""

import torch
from torch import Tensor, nn

from vsbench_baselines.layers.attention import MASKED_LOGIT, attend
from vsbench_baselines.layers.dropout import Dropout


class MultiHeadAttention(nn.Module):
    """Scaled dot-product attention, without weights. Shapes are videos × steps × width."""

    def __init__(self, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.dropout = Dropout(dropout)

    def forward(
        self, queries: Tensor, keys: Tensor, values: Tensor, key_mask: Tensor | None
    ) -> Tensor:
        """Attend where `key_mask` is true. It is videos × keys, or videos × queries × keys."""
        q, k, v = (
            tensor.unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for tensor in (queries, keys, values)
        )
        bias = None
        if key_mask is not None:
            bias = torch.where(key_mask, 0.0, MASKED_LOGIT).to(q.dtype)
            bias = bias.view(len(q), 1, -1, k.shape[2])
        mixed = attend(q, k, v, bias, self.dropout, scale=int(q.shape[-1]) ** -0.5)
        return mixed.transpose(1, 2).flatten(2)
