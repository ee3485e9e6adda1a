from collections import Counter, defaultdict, namedtuple
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest

from jegal.corpus.clips import equal_clips
from jegal.corpus.splits import MEMBER_SCHEMA
from jegal.corpus.splits import assign_splits as assign
from tests.small import drawn_clips

Member = namedtuple("Member", MEMBER_SCHEMA.names, defaults=[None, None])


def assign_splits(members):
    splits, unit = assign(pa.Table.from_pylist([m._asdict() for m in members], MEMBER_SCHEMA))
    return splits.to_pylist(), unit


def splits_of(members, field):
    found = defaultdict(set)
    for member, split in zip(members, assign_splits(members)[0], strict=True):
        found[getattr(member, field)].add(split)
    return found


@pytest.mark.parametrize("seed", range(10))
def test_no_speaker_or_recording_is_in_two_splits_whatever_the_order(seed):
    rng = np.random.default_rng(seed)
    members = [Member(f"s{n % 30}", f"r{n}", None) for n in range(90)]
    members += [
        Member(f"s{rng.integers(30)}", f"r{rng.integers(90)}", None) for _ in range(8)
    ]  # guests
    splits, unit = assign_splits(members)
    assert (unit, set(splits)) == ("speaker", {"train", "validation", "test"})
    for field in ("speaker", "recording"):
        assert all(len(found) == 1 for found in splits_of(members, field).values())
    order = rng.permutation(len(members))
    assert assign_splits([members[i] for i in order])[0] == [splits[i] for i in order]


@pytest.mark.parametrize("speakers", [["a", "b", "c", "d"], [None]])
def test_few_speakers_are_split_by_recording(speakers):
    members = [Member(speakers[n % len(speakers)], f"r{n // 2}", None) for n in range(40)]
    splits, unit = assign_splits(members)
    assert (unit, Counter(splits)) == ("recording", {"train": 32, "validation": 4, "test": 4})
    assert all(len(found) == 1 for found in splits_of(members, "recording").values())


def named(speakers, each=3):
    return [Member(f"s{n % speakers}", f"r{n}", None, f"f{n}") for n in range(speakers * each)]


def unnamed(count):
    return [Member(None, f"u{n}", None, f"g{n}") for n in range(count)]


@pytest.mark.parametrize("speakers", [10, 12, 14, 15, 40])
@pytest.mark.parametrize("added", [1, 7, 200])
def test_unnamed_sources_move_no_speaker(speakers, added):
    before, _ = assign_splits(named(speakers))
    after, unit = assign_splits(named(speakers) + unnamed(added))
    assert (after[: len(before)], unit) == (before, "speaker")
    assert after[len(before) :].count("test") == round(added / 10)


@pytest.mark.parametrize(("speakers", "others"), [(9, 1), (5, 5), (3, 50)])
def test_a_few_speakers_among_unnamed_recordings_stay_whole(speakers, others):
    members = named(speakers, each=10) + unnamed(others)
    found = splits_of(members, "speaker")
    assert set().union(*found.values()) == {"train", "validation", "test"}
    assert all(len(splits) == 1 for speaker, splits in found.items() if speaker)


@pytest.mark.parametrize("speakers", [4, 12])
def test_an_unnamed_source_stays_with_its_recording_or_its_file(speakers):
    members = named(speakers)
    same_recording = [Member(None, m.recording, None) for m in members]
    same_file = [Member(None, f"other {m.recording}", None, m.path) for m in members]
    splits, _ = assign_splits(members + same_recording + same_file)
    assert splits == 3 * splits[: len(members)]
    assert len(set(splits)) == 3


def test_validation_takes_whole_speakers_from_what_a_manifests_test_split_leaves():
    members = [
        m._replace(split="test" if m.speaker in ("s0", "s1", "s2") else "train") for m in named(11)
    ]
    found = splits_of(members, "speaker").values()
    assert Counter(map(tuple, found)) == {("train",): 7, ("validation",): 1, ("test",): 3}


def test_a_manifests_splits_stand_and_validation_comes_out_of_training():
    members = [Member(None, f"r{n}", "test" if n < 3 else "train") for n in range(13)]
    splits, unit = assign_splits(members)
    assert (unit, splits[:3]) == ("manifest", ["test"] * 3)
    assert Counter(splits[3:]) == {"train": 9, "validation": 1}


@pytest.mark.parametrize("seed", range(5))
def test_clips_last_two_to_ten_seconds_and_are_cut_at_word_boundaries(corpus, seed):
    for track in corpus.tracks():
        clips = drawn_clips([track], np.random.default_rng(seed))
        assert sum(clip.frames for clip in clips) > 0.8 * track.frames
        assert all(a.words.stop <= b.words.start for a, b in pairwise(clips))
        for clip in clips:
            spans = track.spans[clip.words]
            assert 50 <= clip.frames <= 250
            assert (clip.first, clip.stop) == (spans.min(), spans.max())


def test_matched_clips_have_one_length_and_only_whole_words(corpus):
    clips = [clip for track in corpus.tracks() for clip in equal_clips(track, 75)]
    assert {clip.frames for clip in clips} == {75}
    assert all(
        c.first <= c.track.spans[c.words].min() < c.track.spans[c.words].max() <= c.stop
        for c in clips
    )
