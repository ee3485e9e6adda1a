"""Train, validation and test splits that share no speaker, or at least no recording."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

ENOUGH_SPEAKERS = 10  # with fewer, a held-out split would be one person's habits
HELD_OUT_SHARE = 0.1


class Member(NamedTuple):
    speaker: str | None
    recording: str
    split: str | None  # where the manifest put it


def assign_splits(members: Sequence[Member]) -> tuple[list[str], str]:
    """Each member's split, and what they were split by. The order of `members` does not matter.

    A manifest's own splits stand. One that it leaves empty is filled from the rows without a
    split; a missing validation split, failing that, from its training rows.
    """
    groups, unit = _groups(members)
    given: dict[str, set[str]] = defaultdict(set)
    for group, member in zip(groups, members, strict=True):
        given[group].update([member.split] if member.split else [])
    named = set().union(*given.values())
    # A row without a split follows the rest of its group.
    chosen = {group: min(splits) for group, splits in given.items() if splits}
    free = sorted(set(given) - set(chosen), key=_scrambled)
    wanted = [split for split in ("test", "validation") if split not in named]
    if len(free) > len(wanted):
        count = max(1, round(HELD_OUT_SHARE * len(free)))
        for index, split in enumerate(wanted):
            chosen.update(dict.fromkeys(free[index * count : (index + 1) * count], split))
    splits = [m.split or chosen.get(g, "train") for g, m in zip(groups, members, strict=True)]
    if named and "validation" not in splits:
        _carve_validation(members, splits)
    return splits, "manifest" if named and not free else unit


def _carve_validation(members: Sequence[Member], splits: list[str]) -> None:
    training = [index for index, split in enumerate(splits) if split == "train"]
    groups, _ = _groups([members[index] for index in training])
    names = sorted(set(groups), key=_scrambled)
    held = set(names[: min(len(names) - 1, max(1, round(HELD_OUT_SHARE * len(names))))])
    for index, group in zip(training, groups, strict=True):
        if group in held:
            splits[index] = "validation"


def _groups(members: Sequence[Member]) -> tuple[list[str], str]:
    """The name of the group that each member must stay with, and what kind of group that is."""
    recordings = [member.recording for member in members]
    if not members or not all(member.speaker for member in members):
        return recordings, "recording"
    from scipy.sparse import coo_array, csgraph  # slow to import

    # People who share a recording are heard in each other's clips, so they stay together.
    speakers, speaker = np.unique([str(member.speaker) for member in members], return_inverse=True)
    _, recording = np.unique(recordings, return_inverse=True)
    size = len(speakers) + recording.max() + 1
    links = coo_array((np.ones(len(members)), (speaker, len(speakers) + recording)), (size, size))
    count, component = csgraph.connected_components(links, directed=False)
    if count < ENOUGH_SPEAKERS:
        return recordings, "recording"
    _, first_speaker = np.unique(component, return_index=True)
    return speakers[first_speaker[component[speaker]]].tolist(), "speaker"


def _scrambled(name: str) -> bytes:
    return hashlib.sha256(name.encode()).digest()
