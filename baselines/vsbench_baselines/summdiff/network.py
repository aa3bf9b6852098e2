"""SummDiff's network. In training it denoises the targets once; otherwise it samples scores."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vsbench import Batch
from vsbench_baselines.summdiff import diffusion
from vsbench_baselines.summdiff.config import SummDiffConfig
from vsbench_baselines.summdiff.denoisers import (
    DitDenoiser,
    MlpDenoiser,
    TimeEmbedding,
    build_mlp,
    init_small_weights,
)
from vsbench_baselines.summdiff.encoder import Condition, ConditionEncoder

DENOISERS = {"mlp": MlpDenoiser, "dit": DitDenoiser}


class Network(nn.Module):
    def __init__(self, width: int, config: SummDiffConfig) -> None:
        super().__init__()
        self.config, hidden = config, config.hidden
        self.encoder = ConditionEncoder(width, config)
        self.bin_vectors = nn.Parameter(torch.randn(config.bins + 1, hidden))
        self.bin_mlp = init_small_weights(build_mlp(hidden, hidden, hidden))
        self.denoiser = DENOISERS[config.denoiser](config)
        self.norm = nn.LayerNorm(hidden)
        self.head = build_mlp(hidden, hidden, 1)
        # The authors' network holds these without calling them. They make its size equal theirs.
        self.unused = nn.ModuleList([build_mlp(hidden, hidden, hidden)])
        if config.denoiser == "mlp":
            self.unused.append(TimeEmbedding(hidden))

    def forward(self, batch: Batch) -> Tensor:
        if self.training:
            return self._denoise_targets(batch)
        # One at a time: rounding to bins would magnify the tiny differences that batching makes.
        rows = [self._sample(x[:n]) for x, n in zip(batch.features, batch.lengths, strict=True)]
        return nn.utils.rnn.pad_sequence(rows, batch_first=True)

    def _denoise_targets(self, batch: Batch) -> Tensor:
        corruption = diffusion.Corruption.draw(batch.videos, self.config.unconditioned)
        features = batch.features.masked_fill(batch.tensor(corruption.withheld)[:, None, None], 0)
        condition = self.encoder(features, batch.lengths, batch.mask)
        noisy = corruption.apply(diffusion.to_latents(batch.targets["score"]))
        embedded = self._embed(noisy, self.bin_mlp(self.bin_vectors))
        return diffusion.to_scores(
            self._estimate_clean_latents(embedded, batch.tensor(corruption.times), condition)
        )

    def _sample(self, features: Tensor) -> Tensor:
        """Sample one video's scores. Guidance pushes them away from those of a video of zeros."""
        steps, guidance = len(features), self.config.guidance
        table = self.bin_mlp(self.bin_vectors)
        conditioned = self.encoder(features[None], [steps], None)
        withheld = self.encoder(torch.zeros_like(features)[None], [steps], None)

        def denoise(noisy: Tensor, time: int, condition: Condition) -> Tensor:
            times = torch.full((1,), time, device=noisy.device)
            return self._estimate_clean_latents(self._embed(noisy[None], table), times, condition)[
                0
            ]

        def denoise_with_guidance(noisy: Tensor, time: int) -> Tensor:
            clean = denoise(noisy, time, conditioned)
            return clean + guidance * (clean - denoise(noisy, time, withheld))

        noise = features.new_tensor(diffusion.draw_sampling_noise(self.config.sampling_seed, steps))
        noisy = diffusion.sample_latents(denoise_with_guidance, noise)
        # As in the authors' code, the last estimate has no guidance.
        return diffusion.to_scores(denoise(noisy, diffusion.SAMPLING_TIMES[-1], conditioned))

    def _embed(self, latents: Tensor, table: Tensor) -> Tensor:
        bins = (diffusion.to_scores(latents) * self.config.bins).round().long()
        return F.embedding(bins.clamp(0, self.config.bins), table)  # a NaN must not index outside

    def _estimate_clean_latents(
        self, embedded: Tensor, times: Tensor, condition: Condition
    ) -> Tensor:
        return self.head(self.norm(self.denoiser(embedded, times, condition)))[..., 0].float()
