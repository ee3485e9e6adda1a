"""Train, validation and test splits that share no speaker, or at least no recording."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

ENOUGH_SPEAKERS = 10  # with fewer, a held-out split would be one person's habits
HELD_OUT_SHARE = 0.1


class Member(NamedTuple):
    speaker: str | None
    recording: str
    split: str | None  # where the manifest put it
    file: tuple[str, ...] = ()  # what identifies its file: the path and the fingerprint


class _Group(NamedTuple):
    """Members that must share a split."""

    is_recording: bool  # and not a speaker
    name: str


def assign_splits(members: Sequence[Member]) -> tuple[list[str], str]:
    """Each member's split, and what they were split by. The order of `members` does not matter.

    A manifest's own splits stand. One that it leaves empty is filled from the rows without a
    split; a missing validation split, failing that, from its training rows.
    """
    groups, unit = _groups(members, ENOUGH_SPEAKERS)
    given: dict[_Group, set[str]] = defaultdict(set)
    for group, member in zip(groups, members, strict=True):
        given[group].update([member.split] if member.split else [])
    named = set().union(*given.values())
    # A row without a split follows the rest of its group.
    chosen = {group: min(splits) for group, splits in given.items() if splits}
    free = set(given) - set(chosen)
    chosen |= _hold_out(free, [split for split in ("test", "validation") if split not in named])
    splits = [m.split or chosen.get(g, "train") for g, m in zip(groups, members, strict=True)]
    if named and "validation" not in splits:
        training = [index for index, split in enumerate(splits) if split == "train"]
        # Keep splitting by speaker, even if the test split has left fewer than ten.
        enough = 3 if unit == "speaker" else ENOUGH_SPEAKERS
        groups, _ = _groups([members[index] for index in training], enough)
        held = _hold_out(set(groups), ["validation"])
        for index, group in zip(training, groups, strict=True):
            splits[index] = held.get(group, "train")
    return splits, "manifest" if named and not free else unit


def straddling_speakers(index: pa.Table) -> int:
    """How many of the speakers of a corpus's index are in more than one split."""
    named = index.select(["speaker", "split"]).filter(pc.field("speaker").is_valid())
    splits = named.group_by("speaker").aggregate([("split", "count_distinct")])
    return len(splits.filter(pc.field("split_count_distinct") > 1))


def explain_splits(split_by: str, straddling: int | None) -> str:
    """The rule that was used, and what it means for scores, in a sentence or two."""
    if not straddling:
        return f"Split by {split_by}."
    cause = (
        f"as it takes {ENOUGH_SPEAKERS} to split by speaker (a `split` column can hold some out)"
        if split_by == "recording"
        else "as the manifest's `split` column has it"
    )
    return f"Split by {split_by}. {straddling} speaker(s) are in more than one split, {cause}."


def _hold_out(groups: set[_Group], splits: list[str]) -> dict[_Group, str]:
    """A tenth of the groups for each of `splits`, and at least one if any is left to train on."""
    if len(groups) <= len(splits):
        return {}
    # Speakers and unnamed recordings are drawn separately, so adding one kind moves no other.
    pools = [[group for group in groups if group.is_recording == kind] for kind in (False, True)]
    counts = [round(HELD_OUT_SHARE * len(pool)) for pool in pools]
    if not any(counts):
        pools, counts = [list(groups)], [1]
    held = {}
    for pool, count in zip(pools, counts, strict=True):
        pool.sort(key=lambda group: (hashlib.sha256(group.name.encode()).digest(), group))
        for index, split in enumerate(splits):
            held.update(dict.fromkeys(pool[index * count : (index + 1) * count], split))
    return held


def _groups(members: Sequence[Member], enough: int) -> tuple[list[_Group], str]:
    """Each member's group, and the kind of group: speakers, if that gives `enough` groups.

    A recording in which nobody is named counts as one more speaker.
    """
    recordings = [_Group(True, member.recording) for member in members]
    pairs = list(zip(members, recordings, strict=True))
    named_in = defaultdict(set)
    for member, recording in pairs:
        for file in member.file if member.speaker else ():
            named_in[file].add(recording)
    # A row without a speaker may show whoever is named in another stretch of its file.
    links = {
        (recording, other)
        for member, recording in set(pairs)
        for file in (() if member.speaker else member.file)
        for other in named_in.get(file, ())
    }
    # People who share a recording are heard in each other's clips, so they stay together.
    speakers = {(_Group(False, m.speaker), recording) for m, recording in pairs if m.speaker}
    if speakers and len(set(groups := _merged(recordings, links | speakers))) >= enough:
        return groups, "speaker"
    return _merged(recordings, links), "recording"


def _merged(groups: list[_Group], links: Iterable[tuple[_Group, _Group]]) -> list[_Group]:
    """Each group, replaced by the first in sorted order of all that it is linked with."""
    from scipy.cluster.hierarchy import DisjointSet  # slow to import

    linked = DisjointSet(groups)
    for one, other in links:
        linked.add(one)
        linked.merge(one, other)
    first = {linked[next(iter(subset))]: min(subset) for subset in linked.subsets()}
    return [first[linked[group]] for group in groups]
