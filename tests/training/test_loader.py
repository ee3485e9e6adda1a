import multiprocessing
import os
import tempfile
from functools import partial
from itertools import islice

import pytest
import torch
from torch.utils.data._utils.pin_memory import pin_memory

import jegal
from jegal.keypoints.layouts import MEDIAPIPE
from jegal.models.gestsync.networks import sync_network
from jegal.training.batches import Batches
from jegal.training.history import SCORE
from jegal.training.loader import Loader, _Flat, default_processes
from jegal.training.trainer import Trainer
from jegal.workspace import copy_folder
from tests.syncing import Speakers, sync_settings

same = partial(torch.testing.assert_close, rtol=0, atol=0)


def filled(number):
    if number < 0:
        raise jegal.JegalError("the file is damaged")
    return torch.full((number % 7, 3), number), torch.tensor(True), os.getpid()


@pytest.mark.parametrize("processes", [0, 1, 2])
def test_results_keep_their_order_and_their_values_when_buffers_are_used_again(processes):
    loader, steps = (
        Loader(filled, 2, processes, False),
        [[n, n + 99][: 1 + n % 2] for n in range(40)],
    )
    abandoned = next(loader([[5]] * 20))
    epochs = [list(loader(steps)), list(loader([])), list(loader(steps[30:]))]
    for tasks, results in zip(
        [[5], *steps, *steps[30:]], [abandoned, *epochs[0], *epochs[2]], strict=True
    ):
        same([result[:2] for result in results], [filled(task)[:2] for task in tasks])
    used = {result[2] for epoch in epochs for step in epoch for result in step}
    assert len(used - {os.getpid()}) == processes
    loader.close()
    assert not used & {child.pid for child in multiprocessing.active_children()}


def test_a_batch_is_pinned_in_one_piece_that_outlasts_the_shared_buffer(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "pin_memory", torch.Tensor.clone)
    batch = (torch.arange(6).view(2, 3).T, torch.zeros(0, 640).short(), torch.tensor([True]), 0.5)
    flat = _Flat.of(batch, lambda size: torch.empty(size, dtype=torch.uint8))
    pinned = pin_memory(flat).unpack()  # as the DataLoader's thread does
    flat.buffer.zero_()
    same(pinned, batch)
    assert len({tensor.untyped_storage().data_ptr() for tensor in pinned[:3]}) == 1


def test_an_error_in_a_process_keeps_its_one_line():
    steps = Loader(filled, 1, 1, False)([[1], [-1]])
    assert len(next(steps)) == 1
    with pytest.raises(jegal.JegalError, match=r"^the file is damaged$"):
        next(steps)


@pytest.mark.slow
def test_neither_processes_nor_a_resume_change_the_batches(corpus, model_folder):
    model = jegal.load(model_folder, "float32")
    clips = model.clips(corpus, augment=True)
    settings = clips.settings.model_copy(update={"batch_size": 4, "micro_batch_size": 2})
    clips = jegal.ClipDataset(clips.tracks, clips.read, settings, augment=True)
    here, there = (Batches(clips, model.network, processes=count) for count in (0, 2))
    for epoch, step in [(0, 1), (1, 0)]:
        wanted = list(islice(here(epoch, 0), step, step + 4))
        assert len(wanted) == 4
        for ours, theirs in zip(wanted, islice(there(epoch, step), 4), strict=True):
            same([part[:3] for part in ours], [part[:3] for part in theirs])
            assert [part.marks for part in ours] == [part.marks for part in theirs]


@pytest.mark.slow
def test_nor_do_they_change_gestsyncs():
    speakers, settings = Speakers(range(2), 250), sync_settings("sync.mirror=true", "sync.shift=.3")
    network = sync_network(settings.sync, MEDIAPIPE)
    here, there = (speakers.batches(network, settings, processes=count) for count in (0, 2))
    same(list(islice(here(3, 0), 1, None)), list(there(3, 1)))


def test_by_default_a_workers_processes_fit_its_cpus():
    cpu, gpu = torch.device("cpu"), torch.device("cuda")
    assert [default_processes(cpu, 2, remote) for remote in (False, True)] == [0, 1]
    assert [default_processes(gpu, cpus, False) for cpus in (1, 4, 8, 64)] == [1, 2, 6, 8]


def train(corpus, model_folder, **changes):
    """Yields the loss of each of three epochs."""
    model = jegal.load(model_folder, "float32")
    training = model.settings.training.model_copy(update={"epochs": 3, "batch_size": 8} | changes)
    settings = model.settings.model_copy(update={"training": training})
    clips = corpus.clips("train")
    trainer = Trainer(model.network, clips, lambda _: {SCORE: 0.0}, settings, torch.device("cpu"))
    return (progress.history[-1]["loss"] for progress in trainer.run())


@pytest.mark.slow
def test_later_epochs_make_no_requests_and_the_cache_keeps_its_bound_and_is_removed(
    corpus, model_folder, s3, proxy, tmp_path, monkeypatch
):
    def cached_bytes():
        return sum(file.stat().st_size for file in tmp_path.glob("jegal-tracks-*/entries/*"))

    copy_folder(corpus.root, s3)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    wanted, before = list(train(corpus, model_folder)), set(multiprocessing.active_children())
    losses = train(jegal.open_corpus(str(s3)), model_folder)
    assert next(losses) == wanted[0]
    assert len(set(multiprocessing.active_children()) - before) == 1
    whole = cached_bytes()
    proxy.reset()
    assert list(losses) == wanted[1:]
    assert (proxy.counts().requests, cached_bytes()) == (0, 0)
    assert set(multiprocessing.active_children()) <= before

    limit = whole * 3 // 4
    small = train(jegal.open_corpus(str(s3)), model_folder, cache_gib=limit / 2**30)
    for loss, expected in zip(small, wanted, strict=True):
        assert loss == expected
        assert 0 < cached_bytes() <= limit + 8  # and its count of them
