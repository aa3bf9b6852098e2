"""A2Summ's recipe: anchor-free DSNet's losses on steps and sentences, and two contrastive ones."""

import numpy as np
import torch
from torch import Tensor, nn

from vsbench import Batch, Example, InputError, InputShape, TimedInput, TorchMethod, keyshots
from vsbench_baselines.a2summ import losses
from vsbench_baselines.a2summ.config import A2SummConfig
from vsbench_baselines.a2summ.network import TEXT, Network, Output
from vsbench_baselines.dsnet.anchor_free import StepProposals, decode_proposals
from vsbench_baselines.dsnet.base import convert_boxes_to_scores
from vsbench_baselines.layers.cpu_kernels import select_kernels


class A2Summ(TorchMethod):
    paper = "He et al., CVPR 2023"
    fidelity = "Outputs and losses checked against the authors' code."
    demo = {"hidden": 16, "heads": 2, "depth": 1, "dropout": 0.1, "epochs": 10, "lr": 1e-2}
    inputs = (TEXT,)
    usual_shapes = {TEXT: InputShape(768, per_step=True)}
    masks_padding = True
    whole_batches = True

    Config = A2SummConfig

    network: Network

    def build(self, width: int) -> nn.Module:
        text_shape = self.input_shapes[TEXT]
        if text_shape.strings:
            raise InputError(
                f"a2summ needs sentence embeddings as its input {TEXT}, which has {text_shape}."
            )
        return select_kernels(Network(width, text_shape.width, self.config), self.runtime.engine)

    def targets(self, example: Example) -> dict[str, np.ndarray] | None:
        """A sentence is positive if one of its steps is in the summary of `gtscore`."""
        video = example.video
        # The authors round the budget to the nearest frame, and `keyshots` rounds it down.
        budget = (round(video.n_frames * self.config.target_budget) + 0.5) / video.n_frames
        frames = keyshots(video, example.scaled_importance, min(budget, 1), convention="dsnet")
        steps, text = frames[video.picks], video.inputs[TEXT]
        if not steps.any():
            return None
        if isinstance(text, TimedInput):
            sentences = text.alignment[steps].any(axis=0)
        else:
            sentences = steps if text.ndim == 2 else np.ones(1, bool)
        return {
            f"{branch}/{name}": values
            for branch, positive in zip(Output._fields, (steps, sentences), strict=True)
            for name, values in losses.build_branch_targets(positive).items()
        }

    def loss(self, output: Output, batch: Batch) -> dict[str, Tensor]:
        video_targets, text_targets = (_select_targets(batch, branch) for branch in Output._fields)
        inter_loss = losses.compute_inter_loss(*output, self.network.logit_scales[0])
        intra_loss = self._compute_intra_loss(output, video_targets, text_targets)
        return {
            "video": losses.compute_detection_loss(output.video, video_targets),
            "text": losses.compute_detection_loss(output.text, text_targets),
            "inter": self.config.inter_weight * inter_loss,
            "intra": self.config.intra_weight * intra_loss,
        }

    def _compute_intra_loss(
        self, output: Output, video_targets: dict[str, Tensor], text_targets: dict[str, Tensor]
    ) -> Tensor:
        """Contrast each branch's mean positive with the other's, and with its hard negatives."""
        targets = (video_targets, text_targets)
        means = list(map(losses.compute_positive_mean, output, targets))
        video_losses, text_losses = (
            losses.compute_intra_losses(
                means[index],
                means[1 - index],
                branch.embeddings,
                losses.select_hard_negatives(branch, targets[index], self.config.negative_ratio),
                self.network.logit_scales[1 + index],
            )
            for index, branch in enumerate(output)
        )
        has_positive_sentence = text_targets["positive"].any(dim=1)
        return ((video_losses + text_losses) / 2 * has_positive_sentence).mean()

    def scores(self, output: Output, batch: Batch) -> Tensor:
        proposals = [values.cpu() for values in output.video.proposals]
        rows = []
        for index, length in enumerate(batch.lengths):
            boxes = decode_proposals(StepProposals(*(part[index, :length] for part in proposals)))
            rows.append(convert_boxes_to_scores(boxes, length, self.config.nms))
        return torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)


def _select_targets(batch: Batch, branch: str) -> dict[str, Tensor]:
    prefix = f"{branch}/"
    return {
        name.removeprefix(prefix): values
        for name, values in batch.targets.items()
        if name.startswith(prefix)
    }
