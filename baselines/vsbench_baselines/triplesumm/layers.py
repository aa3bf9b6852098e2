"""TripleSumm's two kinds of layer. Both are pre-norm and have no biases outside their norms."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vsbench_baselines.layers.dropout import Dropout
from vsbench_baselines.layers.multihead import MultiHeadAttention

BLOCK = 32  # queries that share one range of keys in windowed attention


class FeedForward(nn.Module):
    """A residual SwiGLU."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        hidden = 4 * width // 3
        self.norm = nn.LayerNorm(width)
        self.gate = nn.Linear(width, hidden, bias=False)
        self.up = nn.Linear(width, hidden, bias=False)
        self.down = nn.Linear(hidden, width, bias=False)
        self.dropout = Dropout(1 - (1 - dropout) ** 2)  # the authors apply theirs twice

    def forward(self, x: Tensor) -> Tensor:
        normed = self.norm(x)
        return x + self.dropout(self.down(F.silu(self.gate(normed)) * self.up(normed)))


class TemporalLayer(nn.Module):
    """Each step attends to a centred window of its own stream or, with no window, to all of it."""

    def __init__(self, width: int, heads: int, dropout: float, window: int | None) -> None:
        super().__init__()
        self.window = window
        self.norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.attend = MultiHeadAttention(heads, dropout)
        self.proj = nn.Linear(width, width, bias=False)
        self.dropout = Dropout(dropout)
        self.feed_forward = FeedForward(width, dropout)

    def forward(self, x: Tensor, mask: Tensor | None) -> Tensor:
        """Transform `x`, sequences × steps × width. `mask` is false for padding."""
        queries, keys, values = self.qkv(self.norm(x)).chunk(3, dim=-1)
        if self.window is None:
            mixed = self.attend(queries, keys, values, mask)
        else:
            mixed = self._attend_within_window(queries, keys, values, mask, radius=self.window // 2)
        return self.feed_forward(x + self.dropout(self.proj(mixed)))

    def _attend_within_window(
        self, queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, radius: int
    ) -> Tensor:
        """Attend block by block, so that the cost is matrix products and linear in the length."""
        sequences, steps, width = queries.shape
        if mask is None:
            mask = torch.ones(sequences, steps, dtype=torch.bool, device=queries.device)
        offsets = torch.arange(-radius, BLOCK + radius, device=queries.device)
        is_in_window = (
            offsets - torch.arange(BLOCK, device=queries.device)[:, None]
        ).abs() <= radius
        key_mask = is_in_window & _split_into_blocks(mask[..., None], radius).mT
        mixed = self.attend(
            _split_into_blocks(queries, 0),
            _split_into_blocks(keys, radius),
            _split_into_blocks(values, radius),
            key_mask,
        )
        return mixed.reshape(sequences, -1, width)[:, :steps]


def _split_into_blocks(x: Tensor, radius: int) -> Tensor:
    """Split the sequences into zero-padded blocks, with `radius` extra steps on both sides."""
    padded = F.pad(x, (0, 0, radius, radius + -x.shape[1] % BLOCK))
    starts = torch.arange(0, x.shape[1], BLOCK, device=x.device)
    rows = starts[:, None] + torch.arange(BLOCK + 2 * radius, device=x.device)
    return padded.index_select(1, rows.flatten()).view(-1, BLOCK + 2 * radius, x.shape[2])


class FusionLayer(nn.Module):
    """Each step of the fusion stream attends to the same step of every other stream."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.query_norm, self.context_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.query = nn.Linear(width, width, bias=False)
        self.key = nn.Linear(width, width, bias=False)
        self.value = nn.Linear(width, width, bias=False)
        self.proj = nn.Linear(width, width, bias=False)
        self.dropout = Dropout(dropout)
        self.feed_forward = FeedForward(width, dropout)

    def forward(self, fusion: Tensor, streams: Tensor) -> Tensor:
        """Update `fusion`, videos × steps × width, from a stack of `streams` of that shape."""
        by_head, context = (self.heads, -1), self.context_norm(streams)
        queries = self.query(self.query_norm(fusion)).unflatten(-1, by_head)
        keys = self.key(context).unflatten(-1, by_head)
        values = self.value(context).unflatten(-1, by_head)
        # With one query and few keys, sums are faster than matrix products.
        logits = (queries * keys).sum(-1, keepdim=True) * queries.shape[-1] ** -0.5
        mixed = (self.dropout(logits.softmax(0)) * values).sum(0).flatten(-2)
        return self.feed_forward(fusion + self.dropout(self.proj(mixed)))
