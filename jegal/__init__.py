"""Train and use models of co-speech gesture.

    model = jegal.load("models:/jegal@champion")
    model.embed(video="talk.mp4", text="a very big idea")
    model.spot("talk.mp4").gestured

Use a model:  load, embed, spot, who_speaks, find_offset, find_offsets, add_to_index, open_index
Without one:  track, annotate, save_annotation, apply_offset
Make one:     preprocess, convert, open_corpus, pretrain, train, sweep, new_model
Score one:    evaluate, benchmark
Files:        read_words, read_labels, fit_threshold, save_spotting
Extend:       register_visual_encoder, register_audio_encoder, register_loss

A mistake that you can correct raises JegalError. Each name is imported on first use, so that
`import jegal` is instant.
"""

import importlib as _importlib

# __init__.pyi lists the same names, and a test keeps the two equal.
_NAMES_BY_MODULE = {
    "jegal.annotation.files": "save_annotation",
    "jegal.annotation.results": "Annotation Gesture",
    "jegal.api.annotation": "annotate",
    "jegal.api.corpora": "convert open_corpus preprocess",
    "jegal.api.model": "Model load",
    "jegal.api.search": "Index add_to_index open_index",
    "jegal.api.sync": "apply_offset find_offset find_offsets",
    "jegal.api.tools": "embed spot who_speaks",
    "jegal.api.tracking": "track",
    "jegal.api.training": "SweepResult benchmark evaluate new_model pretrain sweep train",
    "jegal.corpus.dataset": "ClipDataset",
    "jegal.corpus.reading": "Corpus",
    "jegal.corpus.samples": "Sample",
    "jegal.diarisation.results": "Speaking Turn",
    "jegal.errors": "JegalError",
    "jegal.evaluation.scores": "Score Scores",
    "jegal.inference.embedding": "Embedding",
    "jegal.jobs.index": "Indexed",
    "jegal.jobs.convert": "Converted",
    "jegal.jobs.preprocess": "Preprocessed",
    "jegal.jobs.track": "Tracking",
    "jegal.keypoints.layouts": "Layout",
    "jegal.losses": "Embedded Loss",
    "jegal.models.encoders.base": "AudioEncoder VisualEncoder",
    "jegal.models.packing": "Packing",
    "jegal.plugins": "register_audio_encoder register_loss register_visual_encoder",
    "jegal.search.reading": "Hit",
    "jegal.settings": "LossSettings ModelSettings Settings",
    "jegal.skeletons.spool": "TrackedPerson",
    "jegal.spotting.files": "save_spotting",
    "jegal.spotting.labels": "Fit fit_threshold",
    "jegal.spotting.results": "SpottedWord Spotting",
    "jegal.sync.results": "Offset Offsets Synced",
    "jegal.training.step": "Batch",
    "jegal.transcripts.labels": "read_labels",
    "jegal.transcripts.reading": "read_words",
    "jegal.transcripts.word": "Word",
}
_MODULES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names.split()}
__all__ = sorted([*_MODULES, "losses"])


def __getattr__(name: str) -> object:
    if name == "losses":
        return _import("jegal.losses")
    if name in _MODULES:
        return getattr(_import(_MODULES[name]), name)
    raise AttributeError(f"module 'jegal' has no attribute {name!r}")


def _import(module: str) -> object:
    """Importing torch makes many objects and no garbage, and a third of its time is collecting."""
    import gc

    collects = gc.isenabled()
    gc.disable()
    try:
        return _importlib.import_module(module)
    finally:
        if collects:
            gc.enable()


def __dir__() -> list[str]:
    return __all__
