"""A model's scores on a corpus. Many clips, or a cluster at hand, go through Ray Data."""

import logging
from collections.abc import Callable
from functools import partial

from jegal.corpus.reading import Corpus, Track
from jegal.corpus.samples import SampleReader
from jegal.errors import JegalError
from jegal.evaluation.embedding import Chunk, ChunkResult, embed_chunk
from jegal.evaluation.protocol import count_clips, plan_chunks, summarise
from jegal.media.clock import FRAME_RATE
from jegal.models.folder import Description, read_description
from jegal.pipelines.features import ensure_features
from jegal.pipelines.first_weights import check_fits
from jegal.pipelines.mapping import map_items, successes
from jegal.pipelines.shipping import Shipped
from jegal.platform.cluster import is_configured, ray_session
from jegal.platform.loading import StoredModel, load
from jegal.platform.tracking import Tracking
from jegal.platform.workspace import check_shared
from jegal.reports.scores import Scores
from jegal.settings import EvaluationSettings
from jegal.storage import Location
from jegal.tasks.encoder import Encoder

log = logging.getLogger(__name__)

_CLIPS_WORTH_STARTING_RAY = 4000
_TAGGED = ("retrieval_r10", "retrieval_r10_matched", "spotting", "speaker_2")


def evaluate(
    model: StoredModel,
    corpus: Corpus,
    split: str,
    settings: EvaluationSettings,
    workspace: Location,
) -> Scores:
    description = read_description(model.folder)
    check_fits(description.inputs, corpus)
    chunks = plan_chunks(_unseen_tracks(corpus, split, description), settings.max_clips)
    if not chunks:
        hint = (
            ""
            if split == "all"
            else ": the corpus is too small to split. --split all uses it whole"
        )
        raise JegalError(f"the {split} split has fewer than two clips to score{hint}")
    rgb = description.inputs.visual == "rgb"
    backbone = ensure_features(corpus, model.folder, split) if rgb else None
    clips = count_clips(chunks)
    if is_configured() or sum(clips.values()) > _CLIPS_WORTH_STARTING_RAY:
        with ray_session():
            check_shared(corpus.root, writable=False)
            worker = partial(_remote_embedder, Shipped.of(model.folder), corpus.root, backbone)
            numbered = map_items(worker, list(enumerate(chunks)), "Scoring", gpu=True)
            # The swapped-video control pairs neighbours, so the order must be fixed.
            in_order = sorted(numbered, key=lambda pair: pair[0][0])
            results = list(successes(in_order, lambda _: "scoring"))
    else:
        embed = _embedder(load(model.folder).encoder, corpus.root, backbone)
        results = [embed(chunk) for chunk in chunks]
    sources = corpus.sources()
    matched = next((chunk for chunk in chunks if chunk.matched), None)
    scores = Scores(
        model=model.name,
        split=split,
        split_by=corpus.split_by,
        synthetic=corpus.synthetic,
        metrics=summarise(results),
        clips=clips,
        matched_seconds=matched.clips[0].frames / FRAME_RATE if matched else None,
        spotting_targets="marked words" if chunks[0].marked else "all words",
        coverage={"found": sum(not row["reason"] for row in sources), "listed": len(sources)},
    )
    if settings.max_clips == description.settings.evaluation.max_clips:
        try:
            _record(scores, model, corpus, description, workspace)
        except JegalError as error:  # a read-only login, say
            log.warning("The scores were not recorded. %s", error)
    return scores


def _unseen_tracks(corpus: Corpus, split: str, description: Description) -> list[Track]:
    tracks = corpus.tracks(split)
    seen = set(description.training_fingerprints)
    unseen = [track for track in tracks if track.fingerprint not in seen]
    held_out = split in ("validation", "test")
    if len(unseen) < len(tracks):
        fate = "are left out" if held_out else "are included"
        log.warning(
            "%d track(s) that the model was trained on %s.", len(tracks) - len(unseen), fate
        )
    return unseen if held_out else tracks


def _embedder(
    encoder: Encoder, root: Location, backbone: str | None
) -> Callable[[Chunk], ChunkResult]:
    return partial(embed_chunk, encoder, SampleReader(root, backbone))


def _remote_embedder(
    parcel: Shipped, root: Location, backbone: str | None
) -> Callable[[tuple[int, Chunk]], ChunkResult]:
    embed = _embedder(parcel.open().encoder, root, backbone)
    return lambda numbered: embed(numbered[1])


def _record(
    scores: Scores,
    model: StoredModel,
    corpus: Corpus,
    description: Description,
    workspace: Location,
) -> None:
    if model.version is None or model.version.run_id is None:
        return
    # Scores on another corpus must not overwrite those on the model's own.
    own = description.origin.get("corpus") == corpus.identity()
    prefix = scores.split if own else f"{corpus.identity()}.{scores.split}"
    tracking = Tracking(workspace)
    metrics = scores.metrics
    tracking.log_metrics(model.version.run_id, {f"{prefix}/{k}": v for k, v in metrics.items()})
    tracking.tag(
        model.version, {f"{prefix}_{k}": f"{metrics[k]:.1f}" for k in _TAGGED if k in metrics}
    )
