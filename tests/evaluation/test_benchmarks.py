"""The released lists, scored with embeddings whose right scores are known."""

import csv
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.stats import rankdata
from sklearn.metrics import top_k_accuracy_score

from jegal.evaluation.benchmarks.grw import score_boundaries
from jegal.evaluation.benchmarks.reading import read_list
from jegal.spotting.movement import Movement
from jegal.storage import Location
from tests.benchmark_lists import (
    constant,
    evidence_of,
    noise,
    perfect,
    result_of,
    unit,
    write_lists,
)

RET, SPOT, ASD = "avs_ret", "avs_spot", "avs_asd"
BOUNDARIES, GESTURED = "grw_recognition_localization_test", "grw_semantic_classification_test"
read = cache(read_list)


@pytest.fixture
def released(shared):
    return lambda name: read(Location.of(shared / f"data/benchmarks/{name}.csv"))


@pytest.fixture
def spot_frames(shared):
    with (shared / f"data/benchmarks/{SPOT}.csv").open() as file:
        return {row["filename"]: int(row["num_frames"]) for row in csv.DictReader(file)}


def scored(benchmark, make, **options):
    return result_of(evidence_of(benchmark, make, **options)).to_dict()


@pytest.mark.parametrize("name", [RET, SPOT, ASD])
def test_perfect_embeddings_score_100_and_constant_ones_no_more_than_chance(released, name):
    best, flat = (scored(released(name), make) for make in (perfect, constant))
    assert best["coverage"] == {"found": 500, "listed": 500}
    assert len(best["intervals"]) >= 3
    for task in best["intervals"].keys() & best["metrics"].keys():
        assert (best["metrics"][task], best["intervals"][task]) == (100, (100, 100))
        assert flat["metrics"][task] <= flat["metrics"][f"{task}_chance"] + 1e-9
    (listed,) = best["benchmarks"].values()
    assert listed["released"]
    assert listed["published"]


def test_the_blind_controls_of_the_released_lists(released, spot_frames):
    metrics = scored(released(SPOT), perfect, frames=spot_frames)["metrics"]
    assert metrics["spotting_chance"] == pytest.approx(39.8, abs=0.05)
    assert metrics["spotting_blind"] == pytest.approx(90.6)
    assert metrics["spotting_swapped"] < metrics["spotting_chance"]


def test_a_good_model_on_swapped_video_is_at_chance_and_not_below(released):
    metrics = scored(released(ASD), perfect)["metrics"]
    for task in ("speaker_2", "speaker_6", "speaker_2_matched"):
        assert metrics[f"{task}_swapped"] == pytest.approx(metrics[f"{task}_chance"], abs=4)


def duration(row, frames, rng):
    """Two clips' cosine falls as their lengths part."""
    vector = np.array([np.cos(frames / 100), np.sin(frames / 100)])
    return np.tile(vector, (frames, 1)), np.tile(vector, (len(row.words), 1))


def test_a_model_of_duration_alone_picks_the_speaker_only_among_unequal_clips(released):
    metrics = scored(released(ASD), duration)["metrics"]
    for choices, blind in ((2, 78.9), (4, 56.4), (6, 46.9)):
        assert metrics[f"speaker_{choices}"] == metrics[f"speaker_{choices}_blind"]
        assert metrics[f"speaker_{choices}"] == pytest.approx(blind, abs=0.05)
    assert metrics["speaker_2_matched"] == 50


def test_a_model_of_duration_alone_is_given_away_by_its_controls(released):
    metrics = scored(released(RET), duration)["metrics"]
    assert metrics["retrieval_r10"] == metrics["retrieval_r10_blind"] == pytest.approx(34.0)
    assert metrics["retrieval_r10_chance"] == pytest.approx(2.0)
    assert metrics["retrieval_r10_swapped"] > 32
    assert metrics["retrieval_r10_matched"] == metrics["retrieval_r10_matched_chance"]


def test_a_model_of_place_alone_spots_as_well_on_swapped_video(released):
    def place(row, frames, rng):
        def at(count):
            angles = np.pi * (np.arange(count) + 0.5) / count
            return unit(
                np.stack([f(k * angles) for k in range(1, 13) for f in (np.sin, np.cos)], 1)
            )

        return at(frames), at(len(row.words))

    metrics = scored(released(SPOT), place)["metrics"]
    assert metrics["spotting"] > 80
    assert metrics["spotting_swapped"] == pytest.approx(metrics["spotting"], abs=2)


def test_retrieval_agrees_with_scikit_learn_and_scipy(released):
    def partly_right(row, frames, rng):
        video, words = noise(row, frames, rng)
        return unit(video + 0.2 * words.mean(0)), words

    evidence = evidence_of(released(RET), partly_right)
    ours, answers = result_of(evidence).to_dict(), np.arange(500)
    contents = unit(np.stack([evidence.words(row)["both"].mean(0) for row in evidence.rows]))
    gestures = unit(np.stack([evidence.embedded[row.clip].frames.mean(0) for row in evidence.rows]))
    for task, cosines in [
        ("retrieval", contents @ gestures.T),
        ("gesture_retrieval", gestures @ contents.T),
    ]:
        for k in (1, 5, 10, 25, 50):
            theirs = 100 * top_k_accuracy_score(answers, cosines, k=k)
            low, high = ours["intervals"][f"{task}_r{k}"]
            assert ours["metrics"][f"{task}_r{k}"] == pytest.approx(theirs)
            assert 5 < low < theirs < high < 100
        ranks = rankdata(-cosines, axis=1).diagonal()
        assert ours["median_ranks"][f"{task}_median_rank"] == np.median(ranks) > 1


def test_spotting_is_split_by_stress_lighting_and_pose(released):
    def only_stressed(row, frames, rng):
        return (perfect if row.labels["stress_label"] == "stressed" else constant)(row, frames, rng)

    result = scored(released(SPOT), only_stressed)
    tasks = ["spotting", "spotting_stressed", "spotting_unstressed"]
    assert [result["metrics"][task] for task in tasks] == [20, 100, 0]
    tasks += ["spotting_lighting_dim", "spotting_pose_non_frontal"]
    assert [result["rows"][task]["found"] for task in tasks] == [500, 100, 400, 31, 73]


def test_missing_clips_shrink_the_stated_gallery_and_withhold_the_published_figures(released):
    result = result_of(evidence_of(released(RET), constant, absent=released(RET).clips[:100]))
    document = result.to_dict()
    assert (
        document["coverage"] == document["rows"]["retrieval_r10"] == {"found": 400, "listed": 500}
    )
    assert document["metrics"]["retrieval_r10_chance"] == pytest.approx(2.5)
    assert document["benchmarks"]["AVS-Ret"]["published"] == {}
    assert "holds 400 clips" in result.sections[0].tables[0].note


def test_a_list_with_its_hard_rows_deleted_is_not_the_released_one(released):
    edited = replace(released(ASD), rows=released(ASD).rows[1:])
    listed = scored(edited, perfect)["benchmarks"]["AVS-Asd"]
    assert (listed["released"], listed["published"]) == (False, {})


@pytest.mark.slow
def test_grw_scores_and_controls(released):
    best, flat = (scored(released(GESTURED), make)["metrics"] for make in (perfect, constant))
    assert (best["gestured_auc"], best["gestured_accuracy"]) == pytest.approx((100, 100))
    assert flat["gestured_auc"] == pytest.approx(50, abs=2)
    assert flat["gestured_accuracy"] == flat["gestured_accuracy_chance"] == 50
    assert best["gestured_auc_blind"] == pytest.approx(66.2, abs=0.05)

    # The rule takes the clip's median for rest, and so cannot find a gesture that fills half of it.
    cases = score_boundaries(evidence_of(released(BOUNDARIES), perfect)).cases
    short = [case.merit for case in cases if np.ptp(case.row.gesture) < 50]
    assert np.mean(short) > 0.99
    assert np.mean([case.merit for case in cases]) > 0.84
    flat = scored(released(BOUNDARIES), constant)["metrics"]
    assert flat["boundary_iou"] == 0
    assert flat["boundary_iou_blind"] == pytest.approx(66.8, abs=0.05)
    assert flat["boundary_iou_chance"] == pytest.approx(42.4, abs=0.05)


@pytest.fixture
def made(tmp_path):
    lists = write_lists(tmp_path, [(f"video{n // 2}", 10 * n) for n in range(8)])
    return {name: read_list(Location.of(path)) for name, path in lists.items()}


def test_a_row_that_lacks_a_negative_is_left_out_and_counted(made):
    result = scored(made["asd"], constant, absent=made["asd"].clips[:1])
    assert [result["rows"][f"speaker_{n}"]["found"] for n in (2, 4, 6)] == [6, 4, 2]
    assert result["metrics"]["speaker_6"] == pytest.approx(100 / 6)


def test_a_model_of_the_speaker_alone_is_at_chance_within_one_speaker(made):
    def speaker(row, frames, rng):
        return perfect(row, frames, np.random.default_rng(int(row.clip.video_id[-1])))

    metrics = scored(made["ret"], speaker)["metrics"]
    assert (metrics["retrieval_r5"], metrics["retrieval_same_speaker"]) == (100, 50)


@pytest.mark.parametrize(
    ("name", "task"),
    [
        ("ret", "retrieval_r1"),
        ("spot", "spotting"),
        ("asd", "speaker_6"),
        ("boundaries", "boundary_iou"),
        ("gestured", "gestured_accuracy"),
    ],
)
def test_each_modality_is_scored_from_its_own_vectors(made, name, task):
    evidence = evidence_of(made[name], perfect)
    for row in evidence.rows:
        words = evidence.words(row)["both"]
        evidence.words(row).update(both=-words, text=words, audio=-words)
    metrics = result_of(evidence).to_dict()["metrics"]
    assert metrics[f"{task}_text"] == pytest.approx(100)
    assert metrics[task] == metrics[f"{task}_audio"] <= metrics[f"{task}_chance"]


def test_one_clip_has_coverage_and_no_scores(made):
    for benchmark in made.values():
        result = scored(benchmark, perfect, absent=benchmark.clips[1:])
        assert (result["metrics"], result["coverage"]) == ({}, {"found": 1, "listed": 8})


@pytest.mark.parametrize("name", ["ret", "asd"])
def test_vectors_of_zeros_score_chance(made, name):
    result = scored(made[name], lambda *asked: [0 * each for each in constant(*asked)])
    for task in result["intervals"].keys() & result["metrics"].keys():
        assert result["metrics"][task] == result["metrics"][f"{task}_chance"]


def test_grw_takes_the_models_threshold_and_the_gestures_of_the_hands(made):
    def accuracy(evidence):
        return result_of(evidence).to_dict()["metrics"]["gestured_accuracy"]

    evidence = evidence_of(made["gestured"], perfect)
    assert (accuracy(evidence), accuracy(replace(evidence, threshold=1e6))) == (100, 50)

    evidence = evidence_of(made["boundaries"], perfect)
    movement = Movement.unknown(75)
    movement.gesture[:] = np.array([20, 70, 30]) - np.arange(75)[:, None]
    embedded = {clip: each._replace(movement=movement) for clip, each in evidence.embedded.items()}
    for case in score_boundaries(replace(evidence, embedded=embedded)).cases:
        assert "frames 20 to 69" in case.remark
