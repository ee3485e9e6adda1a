"""One global batch gives one gradient, however it is shared out. The process groups are real."""

import multiprocessing

import pytest
import torch
import torch.distributed as dist

from jegal.corpus.dataset import ClipDataset
from jegal.corpus.reading import Corpus
from jegal.corpus.samples import SampleReader
from jegal.keypoints.layouts import MEDIAPIPE
from jegal.losses import gather
from jegal.losses.gather import gather_equal
from jegal.models.folder import load_network, read_description
from jegal.models.gestsync.networks import sync_network
from jegal.plugins import LOSSES, register_loss
from jegal.settings import with_values
from jegal.training.batches import collate, micro_batches
from jegal.training.build import build_model
from jegal.training.loop import Loop
from jegal.training.replica import Replica
from jegal.training.step import compute_gradients
from jegal.training.sync import sync_gradients
from jegal.training.trainer import Trainer
from tests.small import tiny_settings
from tests.syncing import Speakers, sync_settings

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
    own = micro_batches(batch, settings, rank, workers)
    parts = [collate(network, clips.__getitems__(indices)) for indices in own]
    shares = compute_gradients(Replica(network), parts, description.settings).losses
    losses = gather_equal(torch.stack([*shares.values()])).sum(0)
    gradients = (p.grad.flatten() for p in network.parameters() if p.requires_grad)
    return torch.cat([torch.tensor([*losses, 0, 0][:5]), *gradients])


def sync_steps(network_kind, rank=0, workers=1):
    """GestSync's gradient in a first step, and its running statistics after it."""
    settings = sync_settings(
        *(f"sync.network={network_kind}", "sync.width=16", "sync.layers=0", "sync.mirror=true"),
        *("sync.stride_frames=12", "training.micro_batch_size=3"),
    )
    torch.manual_seed(0)
    network = sync_network(settings.sync, MEDIAPIPE).train(network_kind == "paper")  # no dropout
    speakers = Speakers(range(1), 125)  # five clips in two groups, so a third worker has none
    batches = speakers.batches(network, settings, rank, workers)
    loop = Loop(network, settings, torch.device("cpu"), sync_gradients)
    loop.step(next(iter(batches(0, 0))))
    assert loop.progress.clips == 5
    gradient = torch.cat([p.grad.flatten() for p in network.parameters()])
    return gradient, dict(network.named_buffers()), loop.progress.loss_totals


def resumes_exactly(root, folder, scratch, rank, workers):
    corpus, description = Corpus(root), read_description(folder)
    settings = with_values(description.settings, {"training.checkpoint_minutes": 0})
    clips = ClipDataset(corpus.tracks("train"), SampleReader(corpus.root, None), settings.training)
    weights, state = [], scratch / f"state-{rank}"
    for resumed in (False, True):
        network = load_network(folder, description)
        trainer = Trainer(network, clips, None, settings, torch.device("cpu"))
        if resumed:
            trainer.loop.restore(state)
        for progress in trainer.run(workers):
            if progress.step == 2:
                trainer.loop.save(state)
            if progress.step == 3:
                break
        weights.append(network.state_dict())
    torch.testing.assert_close(*weights, rtol=0, atol=0)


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
            results["sync"] = {k: sync_steps(k, rank, workers) for k in ("light", "paper")}
            if workers == 3:  # with two, the order of the additions cannot matter
                resumes_exactly(root, folders["default"], scratch, rank, workers)
                gather._FIRST_MESSAGE = 100  # from here on, some batches need a second one
            torch.save(results, scratch / f"{workers}-{rank}.pt")
            dist.destroy_process_group()


@pytest.fixture(scope="module")
def folders(corpus, text_encoder, tmp_path_factory):
    made = {name: tmp_path_factory.mktemp("model") for name in RECIPES}
    for name, folder in made.items():
        settings = tiny_settings(text_encoder, "model.dropout=0", *RECIPES[name])
        build_model(folder, corpus, settings, None, None, {})
    return made


def assert_same_gradient(ours, wanted):
    # Rounding depends on the threads, and a small element has as much of it as a large one.
    assert (ours - wanted).norm() < 1e-5 * wanted.norm()


def assert_same(ours, wanted):
    count = 5  # the losses
    torch.testing.assert_close(ours[:count], wanted[:count], rtol=1e-5, atol=1e-6)
    assert_same_gradient(ours[count:], wanted[count:])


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
    for kind in ("light", "paper"):
        wanted = sync_steps(kind)
        for file in results:
            ours = torch.load(file)["sync"][kind]
            assert_same_gradient(ours[0], wanted[0])
            torch.testing.assert_close(ours[1:], wanted[1:], rtol=1e-4, atol=1e-5)
    assert min(norm.abs().max() for norm in wanted[1].values()) > 0
