"""A loaded model: the tools as its methods, and what a user's own training loop needs."""

import tempfile
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from copy import copy
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from jegal.api import tools
from jegal.api.corpora import open_corpus
from jegal.api.sync import find_offset
from jegal.calls import Array, CorpusOrFolder, File, Precision, checked, public
from jegal.corpus.dataset import ClipDataset
from jegal.corpus.samples import Sample, SampleReader
from jegal.errors import JegalError
from jegal.hub import BUNDLED
from jegal.inference.model import JegalModel, SyncModel, open_model, with_words
from jegal.losses import Embedded, global_batch, named_losses
from jegal.models.folder import (
    BACKBONE,
    DESCRIPTION,
    WEIGHTS,
    Description,
    holds_weights,
    read_description,
    save_model,
    save_weights,
)
from jegal.models.jegal import Jegal
from jegal.models.skill import Skill
from jegal.registry.loading import StoredModel, fetched
from jegal.settings import Settings
from jegal.storage import Location
from jegal.training.batches import collate
from jegal.training.compatibility import check_fits
from jegal.training.step import Batch, embed_batch, warmed
from jegal.workspace import copy_folder, workspace_at


@public
def load(
    model: File,
    precision: Precision = "auto",
    *,
    device: str | torch.device | None = None,
    asr: str | None = None,
    workspace: File | None = None,
) -> "Model":
    """Open `released`, `hf://OWNER/NAME`, a model folder, local or on S3, or an MLflow URI.

    `precision="float32"` turns off reduced precision. `asr` is the Whisper model that transcribes
    speech, or "none". URIs are looked up at `MLFLOW_TRACKING_URI`, or else in the `workspace`.
    """
    with ExitStack() as files:
        stored = files.enter_context(fetched(model, workspace_at(workspace)))
        return Model(stored, files, precision, device, asr)


class Model:
    """A JEGAL or GestSync model, from `jegal.load` or `jegal.new_model`.

    A GestSync model knows no words, so it has only `sync`, `who_speaks` and `save`.
    """

    def __init__(
        self,
        stored: StoredModel,
        files: ExitStack,
        precision: Precision = "auto",
        device: str | torch.device | None = None,
        asr: str | None = None,
    ) -> None:
        """`files` holds a temporary folder open, which then lasts as long as the model."""
        self._device = None if device is None else str(device)
        self._opened = open_model(stored.folder, precision, self._device, asr)
        self._stored, self._precision, self._asr = stored, precision, asr
        self._trained_on: set[str] = set()
        weakref.finalize(self, files.pop_all().close)

    def __repr__(self) -> str:
        return f"<jegal.Model {self.name}>"

    @property
    def name(self) -> str:
        """What it was loaded from, with an alias or a revision resolved."""
        return self._stored.name

    @property
    def description(self) -> Description:
        """Its kind, its settings, and what it reads, such as `inputs.layout`."""
        return self._opened.description

    @property
    def settings(self) -> Settings:
        return self.description.settings

    embed = tools.embed
    spot = tools.spot
    who_speaks = tools.who_speaks
    sync = find_offset

    @public
    def visual_features(self, frames: Array) -> np.ndarray:
        """Masked uint8 RGB [T, 270, 480, 3] → the frozen encoder's features [T, D]."""
        return with_words(self._opened).visual_features(np.asarray(frames))

    @property
    def network(self) -> Jegal:
        """The `torch.nn.Module`. The frozen pretrained encoders are not part of it."""
        return with_words(self._opened).encoder.network

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def parameters(self) -> Iterator[nn.Parameter]:
        return self.network.parameters()

    def train(self, mode: bool = True) -> Self:
        """Turn dropout on, for calls on batches and `encode_motion`. The tools never use it."""
        self.network.train(mode)
        return self

    def eval(self) -> Self:
        return self.train(False)

    @checked
    def encode_motion(self, points: Tensor | np.ndarray) -> Tensor:
        """Keypoints [B, T, K, 3] at 25 frames/s → unit vectors [B, T, width], with gradients.

        The K points are those of `description.inputs.layout`, each x, y and a confidence.
        """
        tensor = points if isinstance(points, Tensor) else torch.tensor(points.astype(np.float32))
        return self.network.encode_motion(tensor)

    @public
    def clips(
        self, corpus: CorpusOrFolder, split: str = "train", *, augment: bool = False
    ) -> ClipDataset:
        """`corpus.clips`, with this model's clip lengths, seed and frozen encoders' features.

        Features that the corpus lacks are computed and stored in it.
        """
        from jegal.jobs.features import ensure_audio_features, ensure_features

        opened, revision = open_corpus(corpus), self.network.inputs.audio_revision
        check_fits(self.description, opened, tuned=self.settings.model.tune_backbone)
        with self._files() as stored:
            visual = ensure_features(opened, stored.folder, split)
        audio = ensure_audio_features(opened, self.settings.model, revision, split)
        read = SampleReader(opened.root, visual, audio)
        return ClipDataset(opened.tracks(split), read, self.settings.training, augment=augment)

    @property
    def collate(self) -> Callable[[Sequence[Sample]], Batch]:
        """A DataLoader's `collate_fn`, which packs samples as this model takes them."""
        return partial(_collate, self.network)  # which a worker process can be sent

    @checked
    def __call__(self, batch: Batch) -> Embedded:
        """Embed a batch's frames and words, with gradients. It is moved to the model's device."""
        dtype = with_words(self._opened).encoder.dtype
        embedded = embed_batch(self.network, batch.to(self.device), dtype)
        trained_on, marks = self._trained_on, batch.marks
        for vectors in (embedded.frames, embedded.words):
            if vectors.requires_grad:  # held-out scores must leave out whatever gave a gradient
                vectors.register_hook(lambda _: trained_on.update(marks))
        return embedded

    @checked
    def losses(self, embedded: Embedded, warmup: float = 1) -> dict[str, Tensor]:
        """Each of the model's losses by name. `loss` is their weighted sum.

        As `warmup` goes from 0 to 1, the temperature falls from 1 to `loss.temperature`. Without
        that, a new model makes all clips alike, and its loss stays at chance for a long time.
        """
        settings = warmed(self.settings.loss, max(0, 1 - warmup))
        return named_losses(embedded, global_batch(embedded), settings)

    @public
    def measure_skill(self, corpus: CorpusOrFolder, split: str = "validation") -> Skill:
        """Give the weights as they are now their own threshold for `spot`, as `train` does.

        Tracks that the model was trained on are left out. `save` keeps the result.
        """
        from jegal.evaluation.skill import measure_skill

        read, scratch = self.clips(corpus, split).read, tempfile.TemporaryDirectory(prefix="jegal-")
        weakref.finalize(self, scratch.cleanup)
        self.save(folder := Path(scratch.name))
        description = read_description(folder)
        held_out = open_corpus(corpus).tracks(split, without=description.training_fingerprints)
        with self._inference() as opened:
            skill = measure_skill(with_words(opened).encoder, read, held_out)
        if skill is None:
            raise JegalError(f"the {split} split has fewer than two held-out clips with word times")
        self._opened.description = description.model_copy(update={"skill": skill})
        save_model(folder, self.description, self.network.state_dict())
        self._stored = StoredModel(f"{self.name}, measured since", folder)
        return skill

    @public
    def save(self, folder: File, *, overwrite: bool = False) -> None:
        """Write a model folder, local or on S3, with the weights as they are now."""
        target = Location.of(folder)
        if (target / DESCRIPTION).exists():
            if not overwrite:
                raise JegalError(f"{target} holds a model already: overwrite=True replaces it")
        elif target.exists() and (not target.is_folder() or target.files()):
            raise JegalError(f"{target} is neither a model folder nor empty: choose another")
        with self._files() as stored:
            if target != (original := Location.of(self._stored.folder)):
                copy_folder(original / BUNDLED, target / BUNDLED)  # an export's encoders
            for name in (WEIGHTS, BACKBONE, DESCRIPTION):  # the last one makes it a model
                if (stored.folder / name).exists():
                    (target / name).write_bytes((stored.folder / name).read_bytes())
                else:
                    (target / name).delete()

    @contextmanager
    def _files(self) -> Iterator[StoredModel]:
        """A local folder of the model as it is now, which may have been trained since loading."""
        opened = self._opened
        if isinstance(opened, SyncModel) or holds_weights(
            self._stored.folder, opened.description, self.network
        ):
            yield self._stored
            return
        seen = sorted({*opened.description.training_fingerprints, *self._trained_on})
        description = self._changed().model_copy(update={"training_fingerprints": seen})
        with tempfile.TemporaryDirectory(prefix="jegal-") as scratch:
            save_model(folder := Path(scratch), description, self.network.state_dict())
            if frozen := opened.backbone:
                save_weights(folder / BACKBONE, frozen.state_dict(), frozen.steady_mask)
            yield StoredModel(f"{self.name}, changed since", folder)

    def _changed(self) -> Description:
        """What was measured of the loaded weights says nothing of changed ones."""
        return self.description.model_copy(
            update={"skill": None, "origin": self.description.origin | {"changed": True}}
        )

    def _as_it_is(self, opened: JegalModel | SyncModel) -> tuple[JegalModel | SyncModel, str]:
        """`opened` and its name, described as changed if it was trained since loading."""
        if holds_weights(self._stored.folder, self.description, self.network):
            return opened, self.name
        changed = copy(opened)
        changed.description = self._changed()
        return changed, f"{self.name}, changed since"

    @contextmanager
    def _inference(self, precision: Precision = "auto") -> Iterator[JegalModel | SyncModel]:
        """The model without dropout. Another precision than its own opens a copy."""
        if precision not in ("auto", self._precision):
            with self._files() as stored:
                yield open_model(stored.folder, precision, self._device, self._asr)
            return
        modules = () if isinstance(self._opened, SyncModel) else self.network.modules()
        training = [module for module in modules if module.training]
        for module in training:
            module.training = False
        try:
            yield self._opened
        finally:
            for module in training:
                module.training = True


def _collate(network: Jegal, samples: Sequence[Sample]) -> Batch:
    if not len(samples) or not all(isinstance(sample, Sample) for sample in samples):
        raise JegalError("`collate` takes a list of jegal.Sample, as `corpus.clips` gives them")
    wanted = network.inputs.visual_shape
    for sample in samples:
        shape = np.shape(sample.visual)[1:] if sample.visual is not None else ()
        if shape != wanted and not (sample.layout and network.inputs.layout):
            raise JegalError(
                f"the model reads frames of shape {list(wanted)}, not {list(shape)}: "
                "`model.clips(corpus)` gives the clips that it reads"
            )
    return collate(network, samples)
