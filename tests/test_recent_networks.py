"""What `ca-sum`, `triplesumm` and `summdiff` do beyond the outputs that `test_authors.py` pins."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import vsbench
from method_loading import load_method
from seeded import draw_uniform, make_seeded_example, make_seeded_transcript, seed_weights
from vsbench.core.method import Runtime, TrainingContext, get_input_shapes
from vsbench.training.batches import collate
from vsbench_baselines.summdiff.diffusion import Corruption
from vsbench_baselines.summdiff.method import split_by_annotator

WIDTH = 12
CPU = torch.device("cpu")
DIT = {"denoiser": "dit", "depth": 2, "bins": 100}


def create_small_method(name, video=None, precision="fp32", seed=0, **overrides):
    """Return the method at demo size, with seeded weights, for the inputs of `video`."""
    method = load_method(name, overrides, demo=True).create(Runtime(seed, precision=precision))
    method.input_shapes = get_input_shapes(video) if video else {}
    method.set_up(WIDTH)
    seed_weights(method.network)
    return method


def make_video(steps, **inputs):
    return replace(make_seeded_example(steps, WIDTH).video, inputs=inputs)


@pytest.mark.parametrize(
    ("name", "config", "width", "inputs", "size"),
    [
        ("ca-sum", {}, 1024, (), 5_251_073),
        ("triplesumm", {}, 768, ("audio", "text"), 1_373_569),
        ("a2summ", {}, 768, ("text",), 2_482_699),  # with the three scales of its losses
        ("summdiff", {}, 1024, (), 4_333_571),
        ("summdiff", {"depth": 2}, 1024, (), 3_872_515),
        ("summdiff", DIT | {"ema": 0.999}, 1024, (), 5_028_611),
    ],
)
def test_the_size_is_the_authors(name, config, width, inputs, size):
    method = load_method(name, config).create(Runtime())
    method.input_shapes = dict.fromkeys(inputs, vsbench.InputShape(width, per_step=True))
    assert sum(parameter.numel() for parameter in method.build(width).parameters()) == size


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("steps", [1, 2, 60, 61])
@pytest.mark.parametrize("is_static", [False, True])
def test_ca_sum_has_finite_gradients_where_nothing_outside_a_block_differs(
    steps, is_static, precision
):
    method, video = create_small_method("ca-sum", precision=precision, block=60), make_video(steps)
    if is_static:
        video = replace(video, read_features=lambda: np.ones((steps, WIDTH), np.float32))
    batch = collate([video], [{}], CPU)
    method.loss(method.forward(batch), batch).backward()
    assert all(parameter.grad.isfinite().all() for parameter in method.network.parameters())


@pytest.mark.parametrize("sigma", [0.3, 0.8])
def test_ca_sum_reaches_its_mean_score_without_labels(sigma):
    videos = [make_video(steps) for steps in (15, 30, 45)]
    method = load_method("ca-sum", {"sigma": sigma, "epochs": 60}, demo=True).create()
    method.fit([vsbench.Example(video) for video in videos])
    means = [scores.mean() for scores in method.predict_many(videos)]
    assert np.mean(means) == pytest.approx(sigma, abs=0.05)


def test_a2summ_reads_a_videos_vector_as_one_sentence_that_spans_the_video():
    transcript = make_seeded_transcript(40, 5, sentence_steps=40)
    timed, untimed = make_video(40, text=transcript), make_video(40, text=transcript.items[0])
    method = create_small_method("a2summ", timed)
    assert method.predict(untimed) == pytest.approx(method.predict(timed), abs=1e-6)
    assert method.predict(make_video(40, text=-transcript.items[0])) != pytest.approx(
        method.predict(timed), abs=0.01
    )


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("sentence_counts", [[0], [0, 1, 20]])
def test_a2summ_has_finite_gradients_without_a_positive_sentence(sentence_counts, precision):
    transcript, examples = make_seeded_transcript(40, 5, sentence_steps=2), []
    for count in sentence_counts:
        parts = (transcript.items, transcript.spans, transcript.step_ranges)
        video = make_video(40, text=vsbench.TimedInput(*(part[:count] for part in parts), 40))
        examples.append(replace(make_seeded_example(40, WIDTH), video=video))
    method = create_small_method("a2summ", examples[0].video, precision)
    batch = collate([item.video for item in examples], list(map(method.targets, examples)), CPU)
    sum(method.loss(method.forward(batch), batch).values()).backward()
    assert all(parameter.grad.isfinite().all() for parameter in method.network.parameters())


def test_a2summ_refuses_strings():
    with pytest.raises(vsbench.InputError, match="needs sentence embeddings"):
        create_small_method("a2summ", make_video(2, text=("a", "b")))


def test_triplesumm_reads_a_videos_vector_as_that_vector_at_every_step():
    title = draw_uniform("title", 5)
    once, repeated = make_video(40, title=title), make_video(40, title=np.tile(title, (40, 1)))
    method = create_small_method("triplesumm", once)
    assert method.predict(once) == pytest.approx(method.predict(repeated), abs=1e-6)
    assert np.abs(method.predict(once) - method.predict(make_video(40, title=-title))).max() > 0.01


def test_triplesumm_learns_from_an_input_what_the_features_do_not_show():
    def make_audio_example(steps):
        example = make_seeded_example(steps, WIDTH)
        audio = np.column_stack([example.gtscore, 1 - example.gtscore])
        return replace(example, video=make_video(steps, audio=audio))

    method, unseen = (
        load_method("triplesumm", {"epochs": 15}, demo=True).create(),
        make_audio_example(50),
    )
    method.fit([make_audio_example(steps) for steps in range(20, 28)])
    assert np.corrcoef(method.predict(unseen.video), unseen.gtscore)[0, 1] > 0.8


def test_triplesumms_rate_is_torchs_cosine():
    method = load_method("triplesumm", {}).create()
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=1)
    cosine = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=100)
    for epoch in range(100):
        assert method.lr_factor([{}] * epoch) == pytest.approx(cosine.get_last_lr()[0])
        optimizer.step()
        cosine.step()


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("config", [{}, DIT])
def test_summdiffs_sample_depends_on_its_sampling_seed_alone(config, precision):
    video = make_video(30)
    expected = create_small_method("summdiff", precision=precision, **config).predict(video)
    torch.manual_seed(123)
    other_trial = create_small_method("summdiff", precision=precision, seed=1, **config)
    assert np.array_equal(
        other_trial.predict_many([make_video(9), video, make_video(41)])[1], expected
    )
    reseeded = create_small_method("summdiff", precision=precision, sampling_seed=1, **config)
    assert np.abs(reseeded.predict(video) - expected).max() > 0.01


@pytest.mark.parametrize("config", [{}, DIT])
def test_padding_changes_nothing_in_summdiffs_training(config):
    """Use seeded weights, since its own initialisation leaves every residual branch at zero."""
    method = create_small_method("summdiff", dropout=0, **config)
    examples = [make_seeded_example(steps, WIDTH) for steps in (1, 8, 20)]

    def denoise(batch_examples):
        targets = [method.targets(example) for example in batch_examples]
        return method.forward(collate([example.video for example in batch_examples], targets, CPU))

    torch.manual_seed(0)
    for row, example in zip(denoise(examples), examples, strict=True):
        assert torch.allclose(row[: example.video.n_steps], denoise([example])[0], atol=1e-5)


def test_summdiff_withholds_a_fifth_of_the_videos_and_draws_anew_each_epoch(monkeypatch):
    draws, original = [], Corruption.draw

    def record_draw(videos, unconditioned):
        draws.append(original(videos, unconditioned))
        return draws[-1]

    monkeypatch.setattr(Corruption, "draw", record_draw)
    example = make_seeded_example(3, WIDTH)
    examples = [replace(example, video=replace(example.video, key=f"v{n}")) for n in range(200)]
    load_method("summdiff", {"epochs": 3, "batch_size": 200}, demo=True).create().fit(examples)
    noise = np.concatenate([corruption.noise for corruption in draws])
    times = np.concatenate([corruption.times for corruption in draws])
    assert len(np.unique(noise, axis=0)) == 600
    assert noise.std() == pytest.approx(1, abs=0.06)
    assert np.percentile(times, [10, 50, 90]) == pytest.approx([100, 500, 900], abs=60)
    assert np.mean([corruption.withheld for corruption in draws]) == pytest.approx(0.2, abs=0.05)


def test_summdiff_predicts_with_the_moving_average_of_its_weights():
    example, start = make_seeded_example(20, WIDTH), {}
    method = load_method("summdiff", {"ema": 0.75, "epochs": 1}, demo=True).create()
    method.initialise = lambda network: start.update(
        {name: parameter.detach().clone() for name, parameter in network.network.named_parameters()}
    )
    method.fit([example])  # one update
    end = dict(method.network.network.named_parameters())
    plain = create_small_method("summdiff")
    plain.network.load_state_dict({name: 0.75 * start[name] + 0.25 * end[name] for name in end})
    averaged = method.predict(example.video)
    assert averaged == pytest.approx(plain.predict(example.video), abs=1e-5)
    plain.network.load_state_dict(end)
    assert np.abs(averaged - plain.predict(example.video)).max() > 1e-3


def test_summdiff_can_train_on_each_annotators_summary():
    video = make_video(4)
    summaries = np.repeat([[True, False, False, True], [False, True, False, False]], 15, axis=1)
    example = vsbench.Example(video, user_summary=summaries)
    assert [copy.gtscore.tolist() for copy in split_by_annotator(example)] == [
        [1, 0, 0, 1],
        [0, 1, 0, 0],
    ]
    method = load_method("summdiff", {"target": "annotators", "epochs": 2}, demo=True).create()
    history = method.train([example], TrainingContext())  # `example` has no gtscore
    assert len(history.epochs) == 2
    with pytest.raises(vsbench.InputError, match="no reference summaries"):
        method.fit([make_seeded_example(4, WIDTH)])


@pytest.mark.parametrize(
    ("name", "config", "message"),
    [
        ("triplesumm", {"heads": 3}, "multiple of heads"),
        ("summdiff", {"heads": 3}, "multiple of heads"),
        ("summdiff", {"unconditioned": 0}, "guidance=0"),
    ],
)
def test_settings_that_cannot_work_together_are_refused(name, config, message):
    with pytest.raises(vsbench.InputError, match=message):
        load_method(name, config)
