from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from jegal.errors import JegalError
from jegal.recordings.source import Source
from jegal.spotting.corrections import read_corrections, with_corrections
from jegal.spotting.files import save_spotting
from jegal.spotting.results import Match, SpottedWord, Spotting
from jegal.storage import Location
from tests.reviewing import edit_elan


@pytest.fixture(autouse=True)
def _in_scratch(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def spotting(scores, texts=("1/2", "none", "=x", "big")):
    """A word every two seconds, whose best match lies around it. None is not visible."""
    words = [
        SpottedWord(
            text=texts[n % len(texts)],
            start=2 * n + 0.5,
            end=2 * n + 0.75,
            person="person 1",
            score=score,
            reason=None if score else "the hands are out of view",
            match=score and Match(2 * n, 2 * n + 1, 2 * n + 0.5, np.zeros(200), None),
        )
        for n, score in enumerate(scores)
    ]
    return Spotting(Source(name="a"), words, 2).at(2)


def given_back(found, file, threshold=2):
    (given,) = read_corrections({"a": Location.of(file)}, {"a": found.source}, None).values()
    return with_corrections(found, given, found.at(threshold))


def outline(found):
    return [(w.verdict, w.gesture_start, w.gesture_end, w.corrected) for w in found.words]


@pytest.mark.parametrize("file", ["a.csv", "a.eaf", "a.TextGrid"])
@pytest.mark.parametrize("seed", range(3))
def test_an_untouched_file_stands_at_any_threshold(file, seed):
    rng = np.random.default_rng(seed)
    found = spotting(rng.choice([None, 1.0, 3.0], 30), texts=rng.choice(["a", "the"], 30).tolist())
    save_spotting(found, file)
    assert given_back(found, file).words == found.words
    for threshold in (0, 9):
        after = outline(given_back(found, file, threshold))
        assert [word[:3] for word in after] == [word[:3] for word in outline(found)]


def test_edits_in_a_spreadsheet_stand_and_survive_a_second_round():
    found = spotting([3.0, 1.0, None, 3.0, 3.0])
    Path("a.csv").write_text(
        "text;start;end;verdict;gesture_start;gesture_end;corrected\n"
        "01-Feb;0,5;0,75;Not Gestured;0;1;\n"
        "none;2,5;2,75;gestured;;;\n"
        "'=x;4,5;4,75;gestured;;;\n"
        "big;6,5;6,75;gestured;6,2;7,5;FALSCH\n"
        "01-Feb;8,5;8,75;gestured;8;9;WAHR\n"
    )
    corrected = given_back(found, "a.csv")
    assert outline(corrected.at(99)) == [
        ("not gestured", None, None, True),
        ("gestured", 2, 3, True),
        ("gestured", 4.5, 4.75, True),
        ("gestured", 6.2, 7.5, True),
        ("gestured", 8, 9, True),
    ]
    for file in ("b.csv", "b.eaf"):
        save_spotting(corrected, file)
        assert outline(given_back(found, file)) == outline(corrected)
    save_spotting(corrected, "b.png")


def test_edits_to_either_tier_in_elan_stand():
    found = spotting([3.0, 1.0, 1.0, 3.0, 3.0, 3.0])
    save_spotting(found, "a.eaf")
    with edit_elan("a.eaf") as put:
        put("person 1 verdicts", 500, 750, "not gestured")
        put("person 1 verdicts", 2500, 2750, "gestured")
        put("person 1 gestures", 4400, 4900, "")
        put("person 1 gestures", 6200, 7500, "big")
        put("person 1 gestures", 8000, 9000, None)
    assert outline(given_back(found, "a.eaf")) == [
        ("not gestured", None, None, True),
        ("gestured", 2, 3, True),
        ("gestured", 4.4, 4.9, True),
        ("gestured", 6.2, 7.5, True),
        ("not gestured", None, None, True),
        ("gestured", 10, 11, False),
    ]


@pytest.mark.parametrize("file", ["a.csv", "a.eaf"])
def test_cannot_tell_stands_if_a_person_typed_it_and_not_if_another_model_did(file):
    found, another = spotting([3.0, 1.0]), spotting([0.5, 7.0])
    for earlier, verdicts in (
        (another, ["gestured", "not gestured"]),
        (found, ["cannot tell"] * 2),
    ):
        unsure = [replace(word, verdict="cannot tell") for word in earlier.words]
        save_spotting(replace(earlier, words=unsure), file)
        assert [word.verdict for word in given_back(found, file).words] == verdicts


def test_a_models_own_doubt_does_not_outlast_a_threshold_that_the_user_gives():
    found = spotting([3.0, 1.0])
    doubted = [replace(word, doubt="no skill", user_threshold=False) for word in found.words]
    save_spotting(unsure := replace(found, words=doubted).with_verdicts(2), "a.csv")
    assert {word.verdict for word in unsure.words} == {"cannot tell"}
    assert given_back(unsure.at(2), "a.csv").words == unsure.at(2).words


def test_an_unknown_verdict_is_named():
    Path("a.csv").write_text("text,start,end,verdict\nbig,1,2,gesturd\n")
    with pytest.raises(JegalError, match="row 2: the verdict 'gesturd' is none of 'gestured'"):
        given_back(spotting([1.0]), "a.csv")
