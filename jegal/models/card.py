"""Model cards: the one that the registry shows, and the one for the Hugging Face Hub."""

from collections.abc import Mapping

from jegal.models.folder import Description
from jegal.models.provenance import RELEASED_TERMS, from_released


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
        kind = "**synthetic** corpus" if origin.get("synthetic") else "corpus"
        corpus = f"the {kind} `{origin['corpus']}`" if "corpus" in origin else f"a {kind}"
        lines += [
            f"- Trained on {corpus}, split by {origin.get('split_by', 'an unknown rule')}.",
            f"- {recipe}. Its `model.json` has every setting.",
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


def hub_card(description: Description, licence: str | None) -> str:
    """The README.md of an exported model, with the metadata that the Hub reads."""
    if from_released(description.origin):
        licence = "other"
        terms = f"This model holds or builds on released weights. {RELEASED_TERMS}"
    elif licence:
        terms = f"The weights are offered under the licence `{licence}`."
    else:
        licence = "unknown"
        terms = "Whoever trained these weights has named no licence, so ask them before any use."
    if description.backbone and description.backbone.input == "rgb" and licence != "other":
        terms += " If its RGB backbone came from the JEGAL authors' checkpoints, their terms apply."
    command = "spot" if description.kind == "jegal" else "sync"
    no_skill = description.kind == "jegal" and not description.skill
    unmeasured = "\n- Its skill at spotting words has not been measured by jegal." * no_skill
    return f"""---
library_name: jegal
license: {licence}
tags:
- co-speech-gesture
- {description.kind}
---

# A model of co-speech gesture

{model_card(description)}{unmeasured}

## Use

With this repository's name in place of `OWNER/NAME`:

```sh
jegal {command} hf://OWNER/NAME talk.mp4
```

Add `@COMMIT` to the name to keep to one revision.

## Terms

{terms}
The licence of jegal covers its code only. Each frozen encoder keeps its own terms.

## Data

This folder holds no recordings, transcripts, names or fingerprints of the training data, so
`jegal evaluate` cannot leave out recordings that the model was trained on.
"""
