"""Train, validation and test splits that share no speaker, or at least no recording."""

import hashlib
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

ENOUGH_SPEAKERS = 10  # with fewer, a held-out split would be one person's habits
HELD_OUT_SHARE = 0.1
# `split` is where the manifest put a member. `path` and `content` both identify its file.
MEMBER_SCHEMA = pa.schema(
    dict.fromkeys(["speaker", "recording", "split", "path", "content"], pa.string())
)

# Where the rows of a group disagree, its rows without a split take the first of these.
_SPLITS = ["test", "train", "validation"]
_TEST, _TRAIN, _VALIDATION, _NONE = range(4)
_NAMES_AT_ONCE = 8192


class _Groups(NamedTuple):
    """Members with one number must share a split."""

    numbers: np.ndarray  # for each member
    names: pa.Array  # for each number: the speakers in order, and then the recordings
    speakers: int  # how many of `names` are speakers
    unit: str


def assign_splits(members: pa.Table) -> tuple[pa.Array, str]:
    """Each member's split, and what they were split by. The order of `members` does not matter.

    A manifest's own splits stand. One that it leaves empty is filled from the rows without a
    split; a missing validation split, failing that, from its training rows.
    """
    groups = _groups(members, ENOUGH_SPEAKERS)
    given = pc.index_in(members["split"], pa.array(_SPLITS)).fill_null(_NONE).to_numpy()
    named = set(np.unique(given).tolist()) - {_NONE}
    # A row without a split follows the rest of its group.
    chosen = np.full(len(groups.names), _NONE)
    np.minimum.at(chosen, groups.numbers, given)
    free = np.unique(groups.numbers[chosen[groups.numbers] == _NONE])
    held = _hold_out(groups, free, [split for split in (_TEST, _VALIDATION) if split not in named])
    chosen[free] = held[free]
    splits = np.where(given == _NONE, chosen[groups.numbers], given)
    if named and _VALIDATION not in splits:
        # Keep splitting by speaker, even if the test split has left fewer than ten.
        enough = 3 if groups.unit == "speaker" else ENOUGH_SPEAKERS
        training = _groups(members.filter(splits == _TRAIN), enough)
        held = _hold_out(training, np.unique(training.numbers), [_VALIDATION])
        splits[splits == _TRAIN] = held[training.numbers]
    return pa.array(_SPLITS).take(splits), "manifest" if named and not len(free) else groups.unit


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


def _hold_out(groups: _Groups, free: np.ndarray, splits: list[int]) -> np.ndarray:
    """The split of each number.

    A tenth of the `free` ones go to each of `splits`, and at least one if any is left to train on.
    """
    held = np.full(len(groups.names), _TRAIN)
    if len(free) <= len(splits):
        return held
    # Speakers and unnamed recordings are drawn separately, so adding one kind moves no other.
    pools = [free[free < groups.speakers], free[free >= groups.speakers]]
    counts = [round(HELD_OUT_SHARE * len(pool)) for pool in pools]
    if not any(counts):
        pools, counts = [free], [1]
    for pool, count in zip(pools, counts, strict=True):
        drawn = pool[_digests(groups.names.take(pool)).argsort(kind="stable")]
        for index, split in enumerate(splits):
            held[drawn[index * count : (index + 1) * count]] = split
    return held


def _digests(names: pa.Array) -> np.ndarray:
    slices = (names[at : at + _NAMES_AT_ONCE] for at in range(0, len(names), _NAMES_AT_ONCE))
    each = (hashlib.sha256(name.encode()).digest() for some in slices for name in some.to_pylist())
    return np.fromiter(each, "S32", len(names))


def _groups(members: pa.Table, enough: int) -> _Groups:
    """The groups are speakers, if that gives `enough` of them, and otherwise recordings.

    A recording in which nobody is named counts as one more speaker.
    """
    speaker, speakers = _numbered(members["speaker"])
    recording, recordings = _numbered(members["recording"])
    recording, is_named = recording + len(speakers), speaker >= 0
    names = pa.concat_arrays([speakers, recordings])
    # A row without a speaker may show whoever is named in another stretch of its file.
    links, nodes = [], len(names)
    for column in ("path", "content") if is_named.any() and not is_named.all() else ():
        file, files = _numbered(members[column])
        shared = np.isin(file, np.intersect1d(file[is_named], file[~is_named])) & (file >= 0)
        links.append(np.stack([recording[shared], nodes + file[shared]]))
        nodes += len(files)
    if is_named.any():
        # People who share a recording are heard in each other's clips, so they stay together.
        spoken = np.stack([recording[is_named], speaker[is_named]])
        numbers = _lowest_linked(nodes, [*links, spoken])[recording]
        if len(np.unique(numbers)) >= enough:
            return _Groups(numbers, names, len(speakers), "speaker")
    return _Groups(_lowest_linked(nodes, links)[recording], names, len(speakers), "recording")


def _numbered(column: pa.ChunkedArray) -> tuple[np.ndarray, pa.Array]:
    """Each value's place among the sorted distinct values, or -1 for none, and those values."""
    values = pc.unique(column).drop_null().sort()
    return pc.index_in(column, values).fill_null(-1).to_numpy().astype(np.int64), values


def _lowest_linked(nodes: int, links: list[np.ndarray]) -> np.ndarray:
    """For each node, the lowest that `links` [2, L] connect it with."""
    if not links:
        return np.arange(nodes)
    from scipy.sparse import coo_array, csgraph  # slow to import

    one, other = np.concatenate(links, axis=1)
    graph = coo_array((np.ones(len(one), bool), (one, other)), shape=(nodes, nodes))
    _, component = csgraph.connected_components(graph, directed=False)
    return np.unique(component, return_index=True)[1][component]
