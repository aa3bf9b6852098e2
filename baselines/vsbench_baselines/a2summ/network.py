"""A2Summ's network. It has one branch for the video's steps and one for the text's sentences."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vsbench import Batch, TimedBatch
from vsbench_baselines.a2summ.config import A2SummConfig
from vsbench_baselines.dsnet.anchor_free import StepProposals
from vsbench_baselines.layers.attention import MASKED_LOGIT, SelfAttention
from vsbench_baselines.layers.cpu_kernels import CpuKernelLayer
from vsbench_baselines.layers.dropout import Dropout

TEXT = "text"
MAX_POSITIONS = 5000
INITIAL_STD = 0.02
INITIAL_SCALE = math.log(1 / 0.07)


class BranchOutput(NamedTuple):
    """The output for the steps or for the sentences. Each tensor's first axis is the videos."""

    proposals: StepProposals
    embeddings: Tensor
    class_token: Tensor
    mask: Tensor


class Output(NamedTuple):
    video: BranchOutput
    text: BranchOutput


class Branch(nn.Module):
    """The layers that each modality has for itself."""

    def __init__(self, width: int, config: A2SummConfig) -> None:
        super().__init__()
        hidden, dropout = config.hidden, config.dropout
        self.projection = nn.Sequential(nn.Linear(width, hidden), Dropout(config.input_dropout))
        self.positions = nn.Parameter(torch.empty(MAX_POSITIONS, hidden))
        self.modality = nn.Parameter(torch.empty(1, hidden))
        self.class_token = nn.Parameter(torch.empty(1, hidden))
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(hidden),
            nn.Linear(hidden, 4 * hidden),
            nn.GELU(),
            Dropout(dropout),
            nn.Linear(4 * hidden, hidden),
            Dropout(dropout),
        )
        self.neck = nn.Sequential(
            nn.LayerNorm(hidden),
            nn.Linear(hidden, hidden),
            nn.ReLU(),
            Dropout(dropout),
            nn.LayerNorm(hidden),
        )
        self.heads = nn.Linear(hidden, 4)

    def build_tokens(self, projected: Tensor) -> Tensor:
        """Prepend the class token, and add the position and modality embeddings."""
        class_tokens = self.class_token.expand(projected.shape[0], 1, -1)
        tokens = torch.cat([class_tokens, projected], dim=1)
        return tokens + _select_rows(self.positions, tokens.shape[1]) + self.modality

    def decode_tokens(self, tokens: Tensor, projected: Tensor, mask: Tensor) -> BranchOutput:
        embeddings = self.neck(projected + tokens[:, 1:]).float()
        output = self.heads(embeddings)
        proposals = StepProposals(output[..., 0], output[..., 1:3].exp(), output[..., 3])
        return BranchOutput(proposals, embeddings, tokens[:, 0].float(), mask)


class PaddedAttention(CpuKernelLayer, SelfAttention):
    """Its CPU kernel attends to one video at a time, since padding costs quadratic time."""

    def mix_tokens(self, tokens: Tensor, bias: Tensor, token_mask: Tensor) -> Tensor:
        if not (self.uses_cpu_kernel and tokens.is_cpu):
            return self(tokens, bias=bias)
        rows = [
            self(row[None, mask], bias=row_bias[None, :, mask][..., mask])[0]
            for row, row_bias, mask in zip(tokens, bias, token_mask, strict=True)
        ]
        return rows[0].new_zeros(tokens.shape).index_put((token_mask,), torch.cat(rows))


class Network(nn.Module):
    def __init__(self, video_width: int, text_width: int, config: A2SummConfig) -> None:
        super().__init__()
        self.depth = config.depth
        self.video, self.text = Branch(video_width, config), Branch(text_width, config)
        self.segments = nn.Parameter(torch.empty(MAX_POSITIONS, config.hidden))
        self.norm = nn.LayerNorm(config.hidden)
        self.attention = PaddedAttention(config.hidden, config.heads, config.dropout)
        self.dropout = Dropout(config.dropout)
        # Of the contrastive losses' logits: between videos, within the video and within the text.
        self.logit_scales = nn.Parameter(torch.full((3,), INITIAL_SCALE))
        for name, parameter in self.named_parameters():
            if parameter.ndim == 2:
                nn.init.normal_(parameter, std=INITIAL_STD)  # the authors truncate at 100 times it
            elif name.endswith("bias"):
                nn.init.zeros_(parameter)

    def forward(self, batch: Batch) -> Output:
        step_mask = batch.mask
        if step_mask is None:
            step_mask = torch.ones_like(batch.features[..., 0], dtype=torch.bool)
        sentences, sentence_mask, alignment = _build_sentences(batch.inputs[TEXT], step_mask)
        steps, sentences = self.video.projection(batch.features), self.text.projection(sentences)

        # As in the authors' code, sentence j has row j + 1 of `segments`, and its steps have row j.
        segments = _select_rows(self.segments, sentences.shape[1] + 1)
        step_segments = F.pad(alignment.to(segments.dtype) @ segments[:-1], (0, 0, 1, 0))
        video = self.video.build_tokens(steps) + step_segments
        text = self.text.build_tokens(sentences) + segments

        masks = [F.pad(mask, (1, 0), value=True) for mask in (step_mask, sentence_mask)]
        bias, token_mask = _build_attention_bias(masks, alignment), torch.cat(masks, dim=1)
        for _ in range(self.depth):
            tokens = torch.cat([video, text], dim=1)
            mixed = self.attention.mix_tokens(self.norm(tokens), bias, token_mask)
            tokens = tokens + self.dropout(mixed)
            video, text = tokens.split([video.shape[1], text.shape[1]], dim=1)
            video = video + self.video.feed_forward(video)
            text = text + self.text.feed_forward(text)
        return Output(
            self.video.decode_tokens(video, steps, step_mask),
            self.text.decode_tokens(text, sentences, sentence_mask),
        )


def _build_sentences(text: Tensor | TimedBatch, step_mask: Tensor) -> TimedBatch:
    """Return `text` as timed sentences: its own, one for each step, or one for the whole video."""
    if isinstance(text, TimedBatch):
        return text
    if text.ndim == 2:
        return TimedBatch(text[:, None], step_mask[:, :1], step_mask[..., None])
    return TimedBatch(text, step_mask, torch.diag_embed(step_mask))


def _build_attention_bias(masks: list[Tensor], alignment: Tensor) -> Tensor:
    """Let a token attend to its own modality, and to the aligned tokens of the other one."""
    aligned = F.pad(alignment, (1, 0, 1, 0))  # a class token is aligned with nothing
    video_keys, text_keys = (mask[:, None].expand(-1, mask.shape[1], -1) for mask in masks)
    rows = [torch.cat([video_keys, aligned], dim=2), torch.cat([aligned.mT, text_keys], dim=2)]
    return torch.where(torch.cat(rows, dim=1), 0.0, MASKED_LOGIT)[:, None]


def _select_rows(table: Tensor, count: int) -> Tensor:
    """Return the first `count` rows of `table`. Its last row is repeated if it has too few."""
    return F.embedding(torch.arange(count, device=table.device).clamp(max=MAX_POSITIONS - 1), table)
