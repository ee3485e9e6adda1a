"""Each loss against its equations, written out loop by loop."""

import math

import pytest
import torch
import torch.nn.functional as F

import jegal
from jegal.losses import Embedded, candidates, coupling, global_batch
from jegal.models.packing import Packing
from jegal.settings import LossSettings


def noise(seed, clips=5, width=8, dtype=torch.float32):
    """Clips as (frames, words, spans): independent unit vectors, words in order."""
    generator = torch.Generator().manual_seed(seed)

    def unit(count):
        rows = torch.randn(count, width, generator=generator, dtype=dtype)
        return F.normalize(rows, dim=1).requires_grad_()

    made = []
    for _ in range(clips):
        words = int(torch.randint(1, 9, (), generator=generator))
        lengths = torch.randint(1, 14, (words,), generator=generator)
        stops = lengths.cumsum(0)
        made.append((unit(int(stops[-1])), unit(words), torch.stack([stops - lengths, stops], 1)))
    return made


def packed(clips, files=None):
    frames, words, spans = zip(*clips, strict=True)
    files = files or range(len(clips))
    origins = torch.tensor([[file, 0, len(f)] for file, f in zip(files, frames, strict=True)])
    return Embedded(
        torch.cat(frames),
        Packing.of([len(f) for f in frames]),
        torch.cat(words),
        Packing.of([len(w) for w in words]),
        torch.cat(spans),
        origins,
    )


def jegal_loss(own, settings, dtype=torch.float32):
    return jegal.losses.jegal_loss(own, global_batch(own), settings, dtype)


def cos(a, b):
    return a @ b / (a.norm() * b.norm())


def equation_1(frames, word, start, stop, settings):
    window = range(
        max(0, start - settings.padding_frames), min(len(frames), stop + settings.padding_frames)
    )
    weights = [torch.exp(frames[j] @ word / settings.temperature) for j in window]
    return sum(weight / sum(weights) * frames[j] for weight, j in zip(weights, window, strict=True))


def equation_3(gesture_words, content_words):
    best = [max(cos(g, c) for c in content_words) for g in gesture_words]
    return sum(best) / len(best)


def equations_2_and_4(score, count, temperature):
    total = 0
    for i in range(count):
        terms = [torch.exp(score(i, j) / temperature) for j in range(count)]
        total = total - torch.log(terms[i] / sum(terms))
    return total / count


def written_out(clips, settings):
    def phrase(i, j):
        return cos(clips[i][0].mean(0), clips[j][1].mean(0))

    def literal(i, j):
        frames, words, spans = clips[i]
        pooled = [
            equation_1(frames, w, *span, settings)
            for w, span in zip(words, spans.tolist(), strict=True)
        ]
        return equation_3(pooled, clips[j][1])

    def candidate(i, j):
        frames, (spoken, words, spans) = clips[i][0], clips[j]
        cosines = []
        for word, (start, stop) in zip(words, spans.tolist(), strict=True):
            start, stop = (
                start * len(frames) // len(spoken),
                math.ceil(stop * len(frames) / len(spoken)),
            )
            cosines.append(cos(word, equation_1(frames, word, start, stop, settings)))
        return sum(cosines) / len(cosines)

    word_level = {"literal": literal, "candidate": candidate}[settings.pooling]

    def loss(score):
        ways = [score, *([lambda i, j: score(j, i)] if settings.symmetric else [])]
        return sum(equations_2_and_4(s, len(clips), settings.temperature) for s in ways) / len(ways)

    parts = [loss(phrase), loss(word_level)]
    return settings.beta * parts[0] + (1 - settings.beta) * parts[1], *parts


@pytest.mark.parametrize("form", ["candidate", "literal"])
@pytest.mark.parametrize("seed", range(3))
def test_values_and_gradients_match_the_equations(form, seed, monkeypatch):
    if seed:  # several tiles
        monkeypatch.setitem(candidates._TILE_ENTRIES, "cpu", 200)
        monkeypatch.setattr(candidates, "_TILE_WORDS", 3)
        monkeypatch.setitem(coupling._TILE_WORDS, "cpu", 6)
    clips = noise(seed, clips=4)
    settings = LossSettings(
        pooling=form, beta=0.3, padding_frames=3 * seed, temperature=0.1, symmetric=seed == 2
    )
    ours, wanted = jegal_loss(packed(clips), settings), written_out(clips, settings)
    torch.testing.assert_close(
        torch.stack([*ours.values()]), torch.stack(wanted), atol=1e-5, rtol=1e-5
    )

    leaves = [tensor for clip in clips for tensor in clip[:2]]
    gradients = (torch.autograd.grad(loss, leaves) for loss in (ours["loss"], wanted[0]))
    for leaf, *pair in zip(leaves, *gradients, strict=True):
        # The network's outputs have unit length, so only the gradient along the sphere counts.
        a, b = (g - (g * leaf).sum(1, keepdim=True) * leaf for g in pair)
        torch.testing.assert_close(a, b, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("padding", [0, 1, 10])
def test_candidate_scores_do_not_depend_on_the_tiles(padding, monkeypatch):
    clips, settings = noise(padding, clips=24), LossSettings(padding_frames=padding)
    leaves = [tensor for clip in clips for tensor in clip[:2]]

    def scores_and_gradients():
        own = packed(clips)
        scores = candidates.candidate_scores(own.frames, own.words, global_batch(own), settings)
        return scores, torch.autograd.grad(scores.square().sum(), leaves)

    whole = scores_and_gradients()
    monkeypatch.setitem(candidates._TILE_ENTRIES, "cpu", 300)
    monkeypatch.setattr(candidates, "_TILE_WORDS", 2)
    torch.testing.assert_close(scores_and_gradients(), whole, atol=1e-4, rtol=1e-4)


def test_the_loss_in_bfloat16_is_close_to_float32():
    own = packed(noise(0, clips=24, width=64))
    exact, reduced = (
        jegal_loss(own, LossSettings(), dtype)["coupling_loss"]
        for dtype in (torch.float32, torch.bfloat16)
    )
    assert reduced.item() == pytest.approx(exact.item(), abs=0.005)
    gradients = [torch.autograd.grad(loss, own.frames)[0].flatten() for loss in (exact, reduced)]
    assert cos(*gradients) > 0.999


@pytest.mark.parametrize("seed", range(3))
def test_coupling_loss_ignores_padding_and_scale(seed):
    torch.manual_seed(seed)
    counts = [1, 6, 3, 6, 2]
    gestures, contents = (torch.randn(5, 8, 16, dtype=torch.float64) * 3 for _ in range(2))
    for clip, count in enumerate(counts):
        gestures[clip, count:] = contents[clip, count:] = torch.nan
    leaves = gestures.requires_grad_(), contents.requires_grad_()

    def score(i, j):
        return equation_3(gestures[i, : counts[i]], contents[j, : counts[j]])

    ours = jegal.losses.coupling_loss(gestures, contents, torch.tensor(counts), 0.07)
    wanted = equations_2_and_4(score, 5, 0.07)
    torch.testing.assert_close(ours, wanted)
    torch.testing.assert_close(
        torch.autograd.grad(ours, leaves), torch.autograd.grad(wanted, leaves)
    )


def test_coupling_loss_passes_nan_on():
    words = torch.ones(3, 4, 8)
    words[0, 0] = torch.nan
    loss = jegal.losses.coupling_loss(words.requires_grad_(), words, [4, 2, 3], 0.07)
    loss.backward()
    assert loss.isnan()


def test_the_default_pooling_stays_at_chance_on_noise_and_the_literal_one_does_not():
    def mean_loss(settings):
        batches = (packed(noise(seed, clips=32, width=64)) for seed in range(5))
        return sum(jegal_loss(batch, settings)["coupling_loss"].item() for batch in batches) / 5

    assert mean_loss(LossSettings()) >= math.log(32) - 0.05
    assert mean_loss(LossSettings(pooling="literal")) < math.log(32) - 1


def test_two_clips_of_one_moment_are_not_each_others_negatives():
    twice = noise(0, clips=1) * 2
    assert jegal_loss(packed(twice, files=[7, 7]), LossSettings())["loss"] == 0
    assert jegal_loss(packed(twice), LossSettings())["loss"].item() == pytest.approx(math.log(2))
