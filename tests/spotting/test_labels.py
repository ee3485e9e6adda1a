from dataclasses import replace

import numpy as np
import pytest

from jegal.errors import JegalError
from jegal.recordings.source import Source
from jegal.spotting.files import save_spotting
from jegal.spotting.labels import fit_threshold
from jegal.spotting.results import Match, SpottedWord, Spotting
from jegal.storage import Location
from jegal.transcripts.elan import write_elan
from jegal.transcripts.labels import read_labels
from jegal.transcripts.textgrid import write_textgrid
from jegal.transcripts.word import Word


def spotting(scores):
    """A word every two seconds, whose best match lies around it."""
    words = [
        SpottedWord(
            text=f"w{n}",
            start=2 * n + 0.5,
            end=2 * n + 0.6,
            score=score,
            match=Match(2 * n, 2 * n + 1, 2 * n + 0.5, np.zeros(200), None),
        )
        for n, score in enumerate(scores)
    ]
    return Spotting(Source(name="a"), words, 2.0)


def test_the_threshold_separates_the_labelled_part_and_ignores_the_rest():
    found = spotting([1.2, 0.4] * 10 + [9.0] * 5)
    movements = [Word("stroke", n + 0.2, n + 1.2) for n in range(0, 40, 4)]
    words = [Word(word.text.upper(), word.start, word.end) for word in found.words[:20:2]]
    verdicts = [word._replace(text="Gestured") for word in words]  # as in ELAN, from --out
    for labels in (movements, words, verdicts):
        assert fit_threshold([(found, labels)])[:4] == (0.8, 10, (100, 100, 100), (100, 100, 100))


def test_held_out_figures_are_not_the_fitted_ones():
    # Only the last fifth has a weak gesture, so the rest choose a threshold that misses it.
    found = spotting([3.0, 0.1] * 9 + [0.5])
    fit = fit_threshold([(found, [Word("", n, n + 1) for n in range(0, 40, 4)])])
    assert (fit.threshold, fit.fitted, fit.held_out) == (0.3, (100, 100, 100), (100, 90, 94.7))


def returned(found, path, verdicts):
    """The labels in a file of `found` whose verdicts a person has set."""
    words = [replace(w, verdict=verdict) for w, verdict in zip(found.words, verdicts, strict=True)]
    save_spotting(replace(found, words=words), path)
    return read_labels(path, "unknown verdicts")


@pytest.mark.parametrize("name", ["a.csv", "a.eaf"])
def test_rejected_words_count_wherever_they_lie(tmp_path, name):
    found = spotting([6.0] * 3 + [5.0] * 9 + [6.0] * 3)
    verdicts = ["not gestured"] * 3 + ["gestured"] * 9 + ["not gestured"] * 3
    fit = fit_threshold([(found, returned(found, tmp_path / name, verdicts))])
    assert fit.fitted == (60, 100, 75)


def test_a_neighbour_with_the_same_gesture_cannot_stand_in_for_a_marked_word(tmp_path):
    found = spotting([1.0] * 10)
    early = [replace(w, text="x", start=w.start - 0.3, end=w.start, score=9.0) for w in found.words]
    both = replace(found, words=[*early, *found.words])
    labels = [Word("gestured", word.start, word.end) for word in found.words]
    assert fit_threshold([(both, labels)]).fitted.precision == 50


@pytest.mark.parametrize("name", ["a.csv", "a.eaf"])
def test_words_that_nobody_could_tell_are_no_labels(tmp_path, name):
    found = spotting([3.0, 9.0, 1.0] * 10)
    labels = returned(found, tmp_path / name, ["gestured", "cannot tell", "not gestured"] * 10)
    assert fit_threshold([(found, labels)])[:3] == (2, 10, (100, 100, 100))


def doubted(found):
    return replace(found, words=[replace(w, doubt="no skill") for w in found.words]).with_verdicts(
        2
    )


def test_a_perfect_fit_that_chance_equals_is_not_believed():
    found = doubted(spotting(np.random.default_rng(0).random(20).round(2).tolist()))
    fit = fit_threshold([(found, [Word("", n, n + 1) for n in range(0, 40, 2)])])
    assert fit.fitted == fit.fitted_chance == (100, 100, 100)
    assert {word.verdict for word in fit.applied_to(found).words} == {"cannot tell"}


def test_only_scores_that_know_the_labels_beat_chance():
    rng = np.random.default_rng(0)
    truth = rng.random(60) < 0.4
    labels = [Word("", 2 * n, 2 * n + 1) for n in np.flatnonzero(truth).tolist()]
    for _ in range(3):
        assert not fit_threshold([(spotting(rng.random(60).tolist()), labels)]).beats_chance
    found = doubted(spotting((rng.random(60) + truth).tolist()))
    verdicts = [word.verdict for word in fit_threshold([(found, labels)]).applied_to(found).words]
    assert verdicts == np.where(truth, "gestured", "not gestured").tolist()


def test_labels_that_match_nothing_are_refused():
    with pytest.raises(JegalError, match="at least 5 labels"):
        fit_threshold([(spotting([1.0] * 9), [Word("", 900, 901)])])


def test_each_format_gives_the_same_labels(tmp_path):
    tiers = {"words": [(0, 1, "so")], "G": [(1.5, 2.25, "big"), (3, 4, "not gestured")]}
    write_elan(Location.of(tmp_path / "a.eaf"), tiers)
    write_textgrid(Location.of(tmp_path / "a.TextGrid"), tiers)
    table = "Word;Start (s);End (s);Verdict\r\nbig;1,5;2,25;Gestured\r\nno;3;4;not gestured\r\n"
    (tmp_path / "a.csv").write_text(table, "utf-16")
    for name in ("a.eaf", "a.TextGrid", "a.csv"):
        assert read_labels(tmp_path / name, "G") == [("big", 1.5, 2.25)]
    with pytest.raises(JegalError, match="--label-tier: 'words', 'G'"):
        read_labels(tmp_path / "a.eaf")


def test_a_table_of_several_tiers_gives_only_the_one_named(tmp_path):
    (table := tmp_path / "a.csv").write_text("tier,start,end,text\nwords,0,1,so\nG,2,3,big\n")
    assert read_labels(table, "G") == [("big", 2, 3)]
    with pytest.raises(JegalError, match="--label-tier: 'words', 'G'"):
        read_labels(table)


def test_a_verdict_that_was_rubbed_out_is_no_gesture(tmp_path):
    (table := tmp_path / "a.csv").write_text("start,end,verdict\n0,1,gestured\n2,3,\n")
    with pytest.raises(JegalError, match="row 3: the verdict ''"):
        read_labels(table)


def marks(path, texts):
    tier = [(at, at + 1, text) for at, text in enumerate(texts)]
    if path.suffix == ".csv":
        path.write_text("start,end,phase\n" + "".join(f"{a},{b},{t}\n" for a, b, t in tier))
    else:
        (write_elan if path.suffix == ".eaf" else write_textgrid)(Location.of(path), {"G": tier})
    return path


@pytest.mark.parametrize("name", ["a.eaf", "a.TextGrid", "a.csv"])
def test_rests_are_no_gestures_and_the_values_that_count_can_be_chosen(tmp_path, name):
    rests = ["rest", "NoGesture", "nomovement", "no_gesture", "Rest position", "none", "0"]
    path = marks(tmp_path / name, ["Stroke", "hold", *rests])
    assert read_labels(path) == [("Stroke", 0, 1), ("hold", 1, 2)]
    assert read_labels(path, values="stroke") == [("Stroke", 0, 1)]
    assert read_labels(path, values=["hold", "rest"]) == [("hold", 1, 2), ("rest", 2, 3)]
    with pytest.raises(JegalError, match="no gesture: its labels are 'Stroke', 'hold'"):
        read_labels(path, values=["beat"])


def test_a_gestured_word_is_not_taken_for_a_rest(tmp_path):
    words = ["big", "no", "round", "home", "away"]
    assert [label.text for label in read_labels(marks(tmp_path / "a.eaf", words))] == words
    (table := tmp_path / "a.csv").write_text("text,start,end,verdict\nrest,0,1,gestured\n")
    assert read_labels(table) == [("rest", 0, 1)]
