"""Self-attention, and the transformer layer built on it. Shapes are videos × steps × width."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vsbench_baselines.layers.dropout import Dropout

MASKED_LOGIT = -1e30  # finite, so that a fully padded row gives no NaN


def attend(
    q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None, dropout: Dropout, scale: float
) -> Tensor:
    """Compute scaled dot-product attention. Shapes are videos × heads × steps × width."""
    # On a CPU the fused kernel is slower than plain products in bf16 and has no dropout.
    p = dropout.p if dropout.training else 0.0
    if q.is_cuda or (q.dtype == torch.float32 and not p):
        return F.scaled_dot_product_attention(q, k, v, bias, p, scale=scale)
    return _compute_attention_weights(q, k, bias, dropout, scale) @ v.contiguous()


def _compute_attention_weights(
    q: Tensor, k: Tensor, bias: Tensor | None, dropout: Dropout, scale: float
) -> Tensor:
    logits = (q * scale).contiguous() @ k.contiguous().mT
    return dropout((logits if bias is None else logits + bias).softmax(-1))


class SelfAttention(nn.Module):
    """Queries, keys and values come from one product. Any width works with any number of heads."""

    def __init__(
        self,
        width: int,
        heads: int,
        dropout: float = 0.0,
        *,
        inner: int | None = None,
        scale: float | None = None,
        biases: tuple[bool, bool] = (True, True),
        transposed: bool = False,
    ) -> None:
        super().__init__()
        size = -(-(inner or width) // heads)
        self.heads, self.transposed = heads, transposed
        self.scale = size**-0.5 if scale is None else scale
        self.qkv = nn.Linear(width, 3 * heads * size, bias=biases[0])
        self.dropout = Dropout(dropout)
        self.proj = nn.Linear(heads * size, width, bias=biases[1])

    def forward(self, x: Tensor, mask: Tensor | None = None, bias: Tensor | None = None) -> Tensor:
        """Attend to the steps where `mask` is true. `bias` is added to the logits."""
        q, k, v = (
            part.transpose(1, 2)
            for part in self.qkv(x).unflatten(-1, (3, self.heads, -1)).unbind(2)
        )
        if mask is not None:
            mask_bias = torch.where(mask, 0.0, MASKED_LOGIT)[:, None, None, :]
            bias = mask_bias if bias is None else bias + mask_bias
        bias = None if bias is None else bias.to(q.dtype)
        if self.transposed:
            if mask is not None:
                v = v * mask[:, None, :, None]
            weights = _compute_attention_weights(q, k, bias, self.dropout, self.scale)
            mixed = weights.mT @ v.contiguous()
        else:
            mixed = attend(q, k, v, bias, self.dropout, self.scale)
        return self.proj(mixed.transpose(1, 2).flatten(2))


def build_torch_style_attention(width: int, heads: int, dropout: float) -> SelfAttention:
    """Return a `SelfAttention` that is initialised like `nn.MultiheadAttention`."""
    attention = SelfAttention(width, heads, dropout)
    nn.init.xavier_uniform_(attention.qkv.weight)
    nn.init.zeros_(attention.qkv.bias)
    nn.init.zeros_(attention.proj.bias)
    return attention


class TransformerLayer(nn.Module):
    """Its weights are named as in timm's blocks, so that a ViT's state dict loads unchanged."""

    def __init__(
        self, attn: SelfAttention, hidden: int, dropout: float, pre_norm: bool, eps: float = 1e-5
    ) -> None:
        super().__init__()
        width = attn.proj.out_features
        self.pre_norm = pre_norm
        self.norm1, self.norm2 = nn.LayerNorm(width, eps), nn.LayerNorm(width, eps)
        self.attn = attn
        self.mlp = nn.Sequential()
        self.mlp.add_module("fc1", nn.Linear(width, hidden))
        self.mlp.add_module("act", nn.GELU())
        self.mlp.add_module("drop", Dropout(dropout))
        self.mlp.add_module("fc2", nn.Linear(hidden, width))
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        if self.pre_norm:
            x = x + self.dropout(self.attn(self.norm1(x), mask))
            return x + self.dropout(self.mlp(self.norm2(x)))
        x = self.norm1(x + self.dropout(self.attn(x, mask)))
        return self.norm2(x + self.dropout(self.mlp(x)))
