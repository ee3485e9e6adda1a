"""Whether a corpus holds what a trained model reads, prepared as the model was trained on it."""

from jegal.corpus.reading import Corpus
from jegal.errors import JegalError
from jegal.keypoints import skeleton
from jegal.keypoints.layouts import Layout, is_named
from jegal.models.folder import Description


def check_fits(model: Description, corpus: Corpus, tuned: bool = False) -> None:
    """`tuned` says that the network that reads crops is about to be trained on this corpus."""
    inputs, trained, given = model.inputs, model.settings.preprocess, corpus.settings
    if inputs.visual == "rgb" and corpus.layout:
        # A corpus without crops is refused where they are asked for. Fine-tuning on a steady mask
        # is how a network unlearns the jaw.
        wanted = "steady" if trained.crops == "steady" else True
        if given.crops not in (False, wanted) and not (tuned and given.crops == "steady"):
            raise _mismatch(corpus, "crops", wanted, given.crops)
    elif inputs.layout and corpus.layout and is_named(inputs.layout) and is_named(corpus.layout):
        if trained.hands != given.hands and _has_hands(model, inputs.layout):
            raise _mismatch(corpus, "hands", trained.hands, given.hands)
    elif inputs.visual_shape != corpus.motion_shape:
        raise JegalError(
            f"the model reads frames of shape {list(inputs.visual_shape)} ({inputs.visual}), but "
            f"{corpus.root} holds frames of shape {list(corpus.motion_shape)}"
        )
    elif (
        inputs.layout and corpus.layout and not set(filter(None, inputs.layout)) <= {*corpus.layout}
    ):
        raise JegalError(f"the model's keypoints have other names than those of {corpus.root}")


def _has_hands(model: Description, layout: Layout) -> bool:
    """Whether the network has inputs for the points of the hands, and needs them."""
    return len(layout) == skeleton.POINTS and (not model.backbone or bool(model.backbone.hands))


def _mismatch(corpus: Corpus, name: str, trained: object, given: object) -> JegalError:
    wanted, found = (f"preprocess.{name}={value}".lower() for value in (trained, given))
    return JegalError(
        f"the model was trained with {wanted}, but {corpus.root} was made with {found}: "
        f"preprocess its recordings into a new corpus with --set {wanted}"
    )
