"""One global batch gives one gradient, however it is shared out. The process groups are real."""

import multiprocessing

import pytest
import torch
import torch.distributed as dist

from jegal.corpus.dataset import ClipDataset
from jegal.corpus.reading import Corpus
from jegal.corpus.samples import SampleReader
from jegal.models.folder import load_network, read_description
from jegal.plugins import LOSSES, register_loss
from jegal.training.batches import Batches
from jegal.training.build import build_model
from jegal.training.step import compute_gradients
from tests.small import tiny_settings

RECIPES = {
    "default": [],
    "paper": [
        "model.audio_norm=batch",
        "model.audio_bands=lowest",
        "loss.pooling=literal",
        "loss.symmetric=false",
        "model.sync_head=false",
    ],
    "with a user's loss": ["loss.extra.spread=3"],
}


class Spread:
    """Not a sum over clips, and every clip's value depends on all the others."""

    def __call__(self, batch, settings):
        vectors = torch.cat([batch.clips.mean(batch.frames), batch.sentences.mean(batch.words)])
        return torch.pdist(vectors).square().mul(-2).exp().mean().log()


@pytest.fixture(autouse=True)
def own_losses(monkeypatch):
    monkeypatch.setattr(LOSSES, "_classes", {})


def gradient(root, folder, rank=0, workers=1, micro=None, frozen_statistics=False):
    register_loss("spread")(Spread)
    corpus, description = Corpus(root), read_description(folder)
    network = load_network(folder, description).train()
    network.audio_encoder.train(not frozen_statistics)
    settings = description.settings.training.model_copy(update={"micro_batch_size": micro})
    clips = ClipDataset(
        corpus.tracks("train"), SampleReader(corpus.root, None), settings, workers=workers
    )
    batch = clips.batches[0][:11]
    # With three workers, the first has no text at all and the second no sound.
    places = torch.arange(len(batch)).numpy()
    clips.plan["text"][batch], clips.plan["audio"][batch] = places % 3 != 0, places % 3 != 1
    parts = Batches(clips, network, rank).share(batch, clips)
    losses = compute_gradients(network, parts, description.settings)
    gradients = (p.grad.flatten() for p in network.parameters() if p.requires_grad)
    return torch.cat([torch.tensor([*losses.values(), 0, 0][:5]), *gradients])


def in_group(rank, scratch, root, folders):
    torch.set_num_threads(1)
    for workers in (3, 2, 1):
        if rank < workers:
            dist.init_process_group(
                "gloo", f"file://{scratch}/{workers}", rank=rank, world_size=workers
            )
            results = {
                name: [
                    gradient(root, folder, rank, workers),
                    gradient(root, folder, rank, workers, 2, True),
                ]
                for name, folder in folders.items()
            }
            torch.save(results, scratch / f"{workers}-{rank}.pt")
            dist.destroy_process_group()


@pytest.fixture(scope="module")
def folders(corpus, text_encoder, tmp_path_factory):
    made = {name: tmp_path_factory.mktemp("model") for name in RECIPES}
    for name, folder in made.items():
        settings = tiny_settings(text_encoder, "model.dropout=0", *RECIPES[name])
        build_model(folder, corpus, settings, None, None, {})
    return made


def assert_same(ours, wanted):
    count = 5  # the losses
    torch.testing.assert_close(ours[:count], wanted[:count], rtol=1e-5, atol=1e-6)
    assert (ours[count:] - wanted[count:]).norm() < 1e-5 * wanted[count:].norm()


@pytest.mark.parametrize("name", RECIPES)
@pytest.mark.parametrize("micro", [1, 4])
def test_accumulation(corpus, folders, name, micro):
    whole = gradient(corpus.root, folders[name], frozen_statistics=True)
    assert_same(gradient(corpus.root, folders[name], micro=micro, frozen_statistics=True), whole)


@pytest.mark.slow
def test_one_two_and_three_workers(corpus, folders, tmp_path):
    spawn = multiprocessing.get_context("spawn")
    members = [
        spawn.Process(target=in_group, args=(r, tmp_path, corpus.root, folders), daemon=True)
        for r in range(3)
    ]
    for member in members:
        member.start()
    for member in members:
        member.join(200)
        assert member.exitcode == 0
    results = list(tmp_path.glob("*.pt"))
    assert len(results) == 6
    for name, folder in folders.items():
        wanted = [
            gradient(corpus.root, folder, frozen_statistics=frozen) for frozen in (False, True)
        ]
        for file in results:
            for ours, alone in zip(torch.load(file)[name], wanted, strict=True):
                assert_same(ours, alone)
