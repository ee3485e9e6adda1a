"""Getting models, and embedding with them."""

import logging
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jegal.cli.options import (
    Asr,
    Choices,
    Json,
    Model,
    Precision,
    Reading,
    Workspace,
    output_file,
    print_json,
    show,
)
from jegal.errors import JegalError, rejection, warn_rejected

if TYPE_CHECKING:
    from jegal.inference.embedding import Embedding
    from jegal.jobs.embed import Named

log = logging.getLogger(__name__)


def embed(
    model: Model,
    source: str | None = None,
    /,
    *,
    out: str,
    audio: str | None = None,
    words: str | None = None,
    text: str | None = None,
    use: str = "video,audio,text",
    language: str | None = None,
    reading: Reading = Reading(),
    asr: Asr = None,
    precision: Precision = "auto",
    workspace: Workspace = None,
    json: Json = False,
) -> None:
    """Embed gestures, speech and text: one vector for each frame and each word.

    Parameters
    ----------
    source
        A video, keypoints, a folder, a manifest or a corpus.
    out
        An .npz or .parquet file.
    audio
        A sound file, in place of the video's own sound.
    words
        A transcript, in place of the one beside the video.
    text
        A sentence, which needs no times.
    use
        Which of video, audio and text to use, where they exist.
    language
        The language spoken. By default it is detected.
    """
    from jegal.backups import writing_output
    from jegal.corpus.format import INDEX, SOURCES
    from jegal.inference.writing import EMBEDDING_SUFFIXES, write_npz, write_parquet
    from jegal.jobs.embed import EmbedOptions, embed_input
    from jegal.recordings.outputs import OutputGuard
    from jegal.registry.loading import fetched
    from jegal.storage import Location
    from jegal.workspace import workspace_at

    target, suffix = output_file(out, EMBEDDING_SUFFIXES)
    tables = [Location.of(source) / name for name in (INDEX, SOURCES)] if source else []
    OutputGuard("embed", [], [table for table in tables if table.exists()]).check(target)
    given = EmbedOptions(
        source=source,
        audio=audio,
        words=words,
        text=text,
        language=language,
        use=use,
        reading=reading.options(),
    )
    summary: dict[str, Any] = {"out": str(target), "embedded": 0, "rejected": []}
    with fetched(model, workspace_at(workspace)) as stored, writing_output(target) as path:
        single, results = embed_input(stored.folder, given, precision, asr)
        if suffix == ".npz":
            write_npz(path, _counted(results, summary), prefixed=not single)
        else:
            write_parquet(path, _counted(results, summary))
    if json:
        print_json(summary | {"model": stored.name})
    log.info("Embedded %d, rejected %d: %s", summary["embedded"], len(summary["rejected"]), target)


def _counted(
    results: Iterable["Named"], summary: dict[str, Any]
) -> Iterator[tuple[str, "Embedding"]]:
    from jegal.jobs.isolation import Failure

    for name, result in results:
        if isinstance(result, Failure):
            summary["rejected"].append({"video": name, "reason": result.reason})
        else:
            summary["embedded"] += 1
            yield name, result
    if not summary["embedded"]:
        raise JegalError(f"nothing could be embedded. {rejection(summary['rejected'][0])}")
    warn_rejected(*summary["rejected"])


def export(
    model: Model,
    /,
    *,
    out: str,
    license: str | None = None,
    workspace: Workspace = None,
    json: Json = False,
) -> None:
    """Write a model and its card to a folder that is ready for `hf upload`.

    Parameters
    ----------
    out
        A new or empty folder. It gets no path of this machine and nothing about your recordings.
    license
        The licence of your weights, by its name on Hugging Face, such as cc-by-4.0.
    """
    from jegal.jobs.export import export_model
    from jegal.jobs.import_released import check_target
    from jegal.registry.loading import fetched
    from jegal.storage import Location
    from jegal.workspace import workspace_at

    check_target(target := Location.of(out), workspace_at(workspace))
    with fetched(model, workspace_at(workspace)) as stored:
        export_model(stored.folder, target, license)
    if json:
        print_json({"model": stored.name, "out": str(target)})
    log.info("Wrote %s. Read its README.md, then: hf upload OWNER/NAME %s .", out, shlex.quote(out))


def import_released(
    *,
    gestsync: Path | None = None,
    jegal: Path | None = None,
    out: str | None = None,
    url: str | None = None,
    workspace: Workspace = None,
    json: Json = False,
) -> None:
    """Make a model of the authors' checkpoints, downloading them unless they are given.

    Parameters
    ----------
    gestsync
        A local gestsync.pth.
    jegal
        A local jegal.pth.
    out
        A folder for the model. By default it is registered as models:/jegal-released@champion.
    url
        A mirror that holds both files.
    """
    if bool(gestsync) != bool(jegal):
        raise JegalError("give both --gestsync and --jegal, or neither to download them")
    from jegal.jobs.import_released import check_target, import_released
    from jegal.registry.released import download_released
    from jegal.storage import Location
    from jegal.workspace import workspace_at

    target = Location.of(out) if out else None
    check_target(target, workspace_at(workspace))
    files = (gestsync, jegal) if gestsync and jegal else download_released(url)
    model = import_released(*files, target, workspace_at(workspace))
    print_json({"model": model}) if json else show(model)


def fetch_models(
    model: str | None = None,
    /,
    *,
    asr: Asr = None,
    language: tuple[str, ...] = ("en",),
    choices: Choices = Choices(),
    workspace: Workspace = None,
    json: Json = False,
) -> None:
    """Fill the model cache, for a host that will be offline.

    Parameters
    ----------
    model
        Fetch what this model needs, at the revisions that it was trained with. By default, what
        the settings name.
    language
        A language whose aligner to fetch. May be repeated.
    """
    if model and choices != Choices():
        raise JegalError("a model has its own settings, so give a model or settings, not both")
    settings = choices.resolve(asr=asr)
    from jegal.hub import fetch_model
    from jegal.settings import DEFAULT_ASR
    from jegal.speech.transcriber import fetch_speech_models

    speech, encoders = settings.preprocess, []
    if model:
        from jegal.models.folder import read_description
        from jegal.registry.loading import fetched
        from jegal.workspace import workspace_at

        with fetched(model, workspace_at(workspace)) as stored:
            description = read_description(stored.folder)
        speech = description.settings.preprocess.model_copy(
            update={"asr": speech.asr} if asr else {}
        )
        if description.kind == "jegal":
            encoders = description.inputs.pretrained_encoders(description.settings.model)
    else:
        others = (settings.model.visual_encoder, settings.model.audio_encoder)
        named = (name for name in others if name and "/" in name)  # a registered class has no slash
        encoders = [(name, None) for name in (settings.model.text_encoder, *named)]
    for name, revision in encoders:
        fetch_model(name, revision)
    asr = speech.asr or DEFAULT_ASR
    fetch_speech_models(asr, language, speech.aligner)
    names = [*(name for name, _ in encoders), asr]
    if json:
        print_json({"models": names, "languages": language})
    log.info("Cached %s, and the aligner for %s.", ", ".join(names), ", ".join(language))
