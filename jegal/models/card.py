"""The model card that the registry shows."""

from collections.abc import Mapping

from jegal.models.folder import Description


def model_card(description: Description, best_epoch: Mapping[str, float] | None = None) -> str:
    """Markdown. It holds no text from recordings or manifests."""
    settings, origin = description.settings, description.origin
    sync, loss = settings.sync, settings.loss
    if description.kind == "gestsync":
        title = f"GestSync on {sync.input}: tells whether gestures and sound go together."
        recipe = f"The {sync.network} network, with windows of {sync.window_frames} frames"
    else:
        title = (
            f"JEGAL on {description.inputs.visual}: gestures, speech and text in one space of "
            f"{settings.model.width} dimensions."
        )
        recipe = (
            f"β {loss.beta:g}, temperature {loss.temperature:g}, padding {loss.padding_frames} "
            f"frames, {loss.pooling} pooling"
        )
    lines = [title, ""]
    if "released" in origin:
        lines.append(f"- Imported from {origin['released']}; their terms apply.")
    else:
        kind = "**synthetic** corpus" if origin["synthetic"] else "corpus"
        lines += [
            f"- Trained on the {kind} `{origin['corpus']}`, split by {origin['split_by']}.",
            f"- {recipe}. The run's `model.json` has every setting.",
        ]
    inputs, model = description.inputs, settings.model
    for name, revision in (
        (model.text_encoder, inputs.text_revision),
        (model.visual_encoder, inputs.visual_revision),
        (model.audio_encoder, inputs.audio_revision),
    ):
        if revision:
            lines.append(f"- Needs the frozen encoder `{name}` at revision `{revision}`.")
    if best_epoch:
        scores = (f"{n} {v:.1f}" for n, v in best_epoch.items() if n.startswith("validation_"))
        lines.append(f"- Epoch {best_epoch['epoch']:g}: {', '.join(scores)}.")
    if description.skill:
        lines.append(f"- {description.skill}")
    lines.append(
        "- Gestures can reveal what is said from a distance. Do not use it to watch people who "
        "have not agreed to it."
    )
    return "\n".join(lines)
