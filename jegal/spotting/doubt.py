"""Why a model cannot tell which words are gestured."""

from jegal.models.folder import Description
from jegal.models.skill import MIN_CLIPS
from jegal.recordings.source import Source
from jegal.recordings.synthetic import has_synthetic_arms
from jegal.recordings.tracks import PersonTrack

NEVER_SCORED = "the model was never scored against a control"
TOO_FEW_CLIPS = "the model was scored on too few held-out clips"
NO_SKILL = "the model is no better than its control"
SYNTHETIC_ONLY = "the model knows only synthetic speakers, and this is not one"
_FIRST_FORMAT_WITH_SKILL = 3


def doubt_about(description: Description, track: PersonTrack, source: Source) -> str | None:
    """None if the model has shown skill on speakers of this kind."""
    skill, origin = description.skill, description.origin
    if skill is not None:
        if not skill.beats_control:
            return TOO_FEW_CLIPS if skill.clips < MIN_CLIPS else NO_SKILL
        synthetic_only = skill.synthetic
    elif origin.get("changed"):  # in a user's own loop
        return NEVER_SCORED
    elif "released" in origin:  # their accuracy is published
        synthetic_only = False
    elif origin.get("synthetic") and description.format_version < _FIRST_FORMAT_WITH_SKILL:
        synthetic_only = True  # an older demo's
    else:
        return NEVER_SCORED
    return SYNTHETIC_ONLY if synthetic_only and not _is_synthetic(track, source) else None


def _is_synthetic(track: PersonTrack, source: Source) -> bool:
    is_declared = source.labels.get("synthetic") == "true"
    return is_declared or (track.video is None and has_synthetic_arms(track.motion, track.layout))
