from xml.etree import ElementTree

import pytest
from pympi.Elan import Eaf

from jegal.errors import JegalError
from jegal.storage import Location
from jegal.transcripts.elan import write_elan
from jegal.transcripts.reading import read_words

TIERS = {"words": [(1.0, 1.5, "<script>&"), (1.25, 2.0, "=1+1\x07"), (3.001, 3.001, "大")]}


def test_a_new_file_links_the_media_and_spills_overlaps(tmp_path):
    out = tmp_path / "out" / "a.eaf"
    write_elan(Location.of(out), TIERS, [Location.of(tmp_path / "<b> é.mp4")])
    read = Eaf(str(out))
    assert read.get_annotation_data_for_tier("words") == [
        (1000, 1500, "<script>&"),
        (3001, 3002, "大"),
    ]
    assert read.get_annotation_data_for_tier("words (2)") == [(1250, 2000, "=1+1 ")]
    (media,) = read.media_descriptors
    assert (media["RELATIVE_MEDIA_URL"], media["MIME_TYPE"]) == ("../<b> é.mp4", "video/mp4")


def test_a_copy_keeps_its_tiers_its_time_origin_and_its_media(tmp_path):
    own, out = Eaf(), tmp_path / "deeper" / "copy.eaf"
    own.add_linked_file("file:///a.mp4", "./a.mp4", "video/mp4", time_origin=1600)
    own.add_tier("words")
    own.add_annotation("words", 5, 9, "mine")
    own.to_file(str(tmp_path / "own.eaf"))
    write_elan(Location.of(out), TIERS, own=Location.of(tmp_path / "own.eaf"))
    read = Eaf(str(out))
    assert read.get_annotation_data_for_tier("words") == [(5, 9, "mine")]
    assert read.media_descriptors[0]["RELATIVE_MEDIA_URL"] == "../a.mp4"
    assert read_words(out, "words (2)")[-1] == ("大", 3.001, 3.002)


@pytest.mark.parametrize("name", ["gesture_tiers.eaf", "two_speakers.eaf", "words.eaf"])
def test_nothing_of_a_real_file_is_lost(shared, tmp_path, name):
    def parts(path):
        found = ElementTree.parse(path).getroot().iterfind("*")
        found = [
            p for e in found if e.tag != "HEADER" for p in (e if e.tag == "TIME_ORDER" else [e])
        ]
        return {ElementTree.canonicalize(ElementTree.tostring(e), strip_text=True) for e in found}

    own, out = shared / "data/transcripts" / name, tmp_path / "copy.eaf"
    write_elan(Location.of(out), TIERS, own=Location.of(own))
    assert parts(own) < parts(out)
    assert len(Eaf(str(out)).annotations) == len(Eaf(str(own)).annotations) + 3


def test_the_users_file_is_never_overwritten_and_must_be_elan(tmp_path):
    own = Location.of(tmp_path / "own.eaf")
    own.write_bytes(b"<html/>")
    with pytest.raises(JegalError, match="another name"):
        write_elan(own, TIERS, own=own)
    with pytest.raises(JegalError, match="not an ELAN file"):
        write_elan(Location.of(tmp_path / "b.eaf"), TIERS, own=own)
