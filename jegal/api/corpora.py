"""Making a corpus, and opening one."""

from typing import Unpack

from jegal.calls import CorpusOrFolder, File, public
from jegal.corpus.reading import Corpus
from jegal.jobs import convert as conversion
from jegal.jobs import preprocess as job
from jegal.recordings.options import ReadingOptions
from jegal.settings import Changes, resolve_settings, with_values
from jegal.storage import Location
from jegal.workspace import workspace_at


@public
def preprocess(
    source: File,
    out: File,
    *,
    asr: str | None = None,
    preset: str | None = None,
    config: File | None = None,
    settings: Changes = (),
    workspace: File | None = None,
    **options: Unpack[ReadingOptions],
) -> job.Preprocessed:
    """Turn a video, a folder or a manifest into the corpus `out`. A rerun does only what is new.

    `asr` is the Whisper model that transcribes speech, or "none". A recording that cannot be used
    is listed in the result's `rejected`; if none can, that is an error.
    """
    chosen = resolve_settings(preset, config, settings)
    if asr:
        chosen = with_values(chosen, [f"preprocess.asr={asr}"])
    root = Location.of(out)
    if chosen.model.backbone and chosen.preprocess.crops:
        from jegal.jobs.features import preprocess_with_features  # and so torch

        result = preprocess_with_features(
            str(source), root, chosen, workspace_at(workspace), **options
        )
    else:
        result = job.preprocess(str(source), root, chosen.preprocess, **options)
    job.report(result)
    return result


@public
def convert(corpus: CorpusOrFolder, out: File) -> conversion.Converted:
    """Copy a corpus into the folder `out`, in the current format. The original is left as it is.

    The copy has the same identity, splits and features, and none of the unlisted sources.
    """
    return conversion.convert(open_corpus(corpus), Location.of(out))


@public
def open_corpus(folder: CorpusOrFolder) -> Corpus:
    """Open what `preprocess` wrote, local or on S3. Only its index is read."""
    return folder if isinstance(folder, Corpus) else Corpus(folder)
