import random
from dataclasses import replace

import numpy as np
import pytest

from jegal import JegalError
from jegal.recordings.sources import Source, list_sources, one_source
from jegal.storage import Location
from tests.folder_buckets import folders_as_buckets
from tests.keypoints.bodies import at_rate, bvh, table, write_openpose

MANIFEST = (
    "video,speaker,language,start,end,split,text,Topic\n"
    'a.mp4,José,en,0.5,12.25,train,"Well, it is $43,000",food\n'
    "clips/b 2.mp4,Ann,fr,61.125,1250.5,validation,déjà vu,\n"
    "c.mp4,Ann,,,,test,,\n"
)


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def listed(folder, text, encoding="utf-8", name="manifest.csv"):
    (folder / name).write_bytes(text.encode(encoding))
    return list_sources(str(folder / name))


def test_a_folder_gives_each_video_once_and_no_litter(tmp_path):
    videos = ['-it\'s "é".MP4', "a/p01.mov", "b/p01.mov", "p01.a.mp4", "p01.b.mp4"]
    touch(tmp_path, *videos, "._p01.a.mp4", ".trash/x.mp4", "__MACOSX/x.mp4", "x.npy", "notes.md")
    sources = list_sources(str(tmp_path))
    assert sources == [Source(name=name, video=Location.of(tmp_path / name)) for name in videos]


def test_files_beside_a_video_are_found_by_every_route(tmp_path):
    touch(tmp_path, "p.a.mp4", "p.a.txt", "p.a.srt", "p.a.TextGrid", "p.a.WAV", "p.json")
    folder = Location.of(tmp_path)
    expected = Source(
        name="p.a.mp4",
        video=folder / "p.a.mp4",
        audio=folder / "p.a.WAV",
        transcript=folder / "p.a.TextGrid",
    )
    assert list_sources(str(tmp_path)) == list_sources(str(tmp_path / "p.a.mp4")) == [expected]
    assert listed(tmp_path, "video\np.a.mp4\n") == [expected]
    assert listed(tmp_path, "video,transcript\np.a.mp4,p.json\n") == [
        replace(expected, transcript=folder / "p.json")
    ]


def test_subtitles_in_several_languages_are_used_only_for_a_known_language(tmp_path):
    touch(tmp_path, "a.mp4", "a.en.vtt", "b.mp4", "b.en.vtt", "b.pt-BR.vtt")
    one, several = list_sources(str(tmp_path))
    assert (one.transcript.name, several.transcript) == ("a.en.vtt", None)
    assert listed(tmp_path, "video,language\nb.mp4,pt\n")[0].transcript.name == "b.pt-BR.vtt"


def test_one_videos_subtitles_are_not_anothers_in_some_language(tmp_path):
    touch(tmp_path, "p01.mp4", "p01.ab.mp4", "p01.ab.srt")
    own, other = list_sources(str(tmp_path))
    assert (own.transcript.name, other.transcript) == ("p01.ab.srt", None)


def test_a_manifest_is_neither_used_unasked_nor_taken_for_a_transcript(tmp_path, caplog):
    touch(tmp_path, "a.mp4", "b.mp4")
    assert listed(tmp_path, "video\na.mp4\n", name="a.csv")[0].transcript is None
    (tmp_path / "a.csv").rename(tmp_path / "manifest.csv")
    assert len(list_sources(str(tmp_path))) == 2
    assert "manifest.csv" in caplog.text


def test_arrays_are_told_apart_by_their_headers_alone(tmp_path):
    np.save(tmp_path / "body.npy", np.zeros((5, 7, 3)))
    np.save(tmp_path / "mocap.npy", np.zeros((5, 36)))
    np.save(tmp_path / "pickled.npy", np.array([{}]))
    touch(tmp_path, "body.wav", "empty.npy")
    body, *others = list_sources(str(tmp_path))
    assert (body.keypoints.name, body.audio.name) == ("body.npy", "body.wav")
    assert [source.features.name for source in others] == ["empty.npy", "mocap.npy", "pickled.npy"]


def test_every_kind_of_keypoints_is_a_source_by_every_route(tmp_path, caplog):
    points = at_rate(25, seconds=0.2)
    np.save(tmp_path / "flat.npy", points[..., :2])
    np.save(tmp_path / "pair.npy", points[:, None])
    (tmp_path / "rig.bvh").write_text(bvh())
    (tmp_path / "rows.csv").write_text(table(np.arange(5), points).replace("time", "video"))
    for folder in ("take.1", "take.2"):
        write_openpose(tmp_path / folder, points[:, None])
    touch(tmp_path, "flat.wav", "pair.wav", "rig.wav", "rows.wav", "take.1.wav", "take.2.wav")
    names = ["flat.npy", "pair.npy", "rig.bvh", "rows.csv", "take.1", "take.2"]
    sounds = ["flat", "pair", "rig", "rows", "take.1", "take.2"]
    expected = [
        Source(name=name, keypoints=Location.of(tmp_path / name), audio=Location.of(sound))
        for name, sound in zip(names, (tmp_path / f"{s}.wav" for s in sounds), strict=True)
    ]
    assert list_sources(str(tmp_path)) == expected
    assert not caplog.text
    assert [one_source(tmp_path / name) for name in names] == expected
    assert [source for name in names for source in list_sources(str(tmp_path / name))] == expected
    assert listed(tmp_path, "\n".join(["keypoints", *names])) == expected


def test_a_manifest_says_how_to_read_keypoints(tmp_path):
    header = "keypoints;FPS;layout;Frame size;coordinates;up;channel\n"
    rows = "a.npy;29,97;COCO;1920x1080;xy;minus-y;2\nb.npy;;rigs\\b.txt;;;;\n"
    a, b = listed(tmp_path, header + rows)
    assert (a.fps, a.layout, a.frame_size) == (29.97, "coco", (1920, 1080))
    assert (a.coordinates, a.up, a.channel, a.labels) == ("xy", "-y", 2, {})
    assert (b.fps, b.layout) == (None, Location.of(tmp_path / "rigs/b.txt"))
    with pytest.raises(JegalError, match=r"row 2: channel is 'TED'.*rename"):
        listed(tmp_path, "video,channel\na.mp4,TED\n")


def test_a_name_is_a_name(tmp_path):
    names = ["Nan", "None", "Na", "Null", "NA", "#N/A", ""]
    rows = "".join(f"{number}.mp4,{name},{name}\n" for number, name in enumerate(names))
    sources = listed(tmp_path, f"video,speaker,recording\n{rows}")
    assert [source.speaker for source in sources] == [*names[:4], None, None, None]
    assert [source.recording for source in sources] == [*names[:4], None, None, None]


def test_a_manifest_row_in_full(tmp_path):
    assert listed(tmp_path, MANIFEST)[0] == Source(
        name="a.mp4",
        video=Location.of(tmp_path / "a.mp4"),  # missing, and still listed
        text="Well, it is $43,000",
        speaker="José",
        language="en",
        split="train",
        start=0.5,
        end=12.25,
        labels={"Topic": "food"},
    )
    (source,) = listed(tmp_path, "features,face_x,face_y,tier,text\n/data/a.npy,0.25,1,A,None\n")
    assert (source.features.address, source.face) == ("/data/a.npy", (0.25, 1))
    assert (source.tier, source.text) == ("A", "None")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "saved",
    [
        MANIFEST.replace("\n", "\r\n"),
        MANIFEST.replace("\n", ",,\r"),
        "Video,,\n,,\n" + MANIFEST + ",,,\n\nTotal,,,61.625,1262.75\n",
        MANIFEST + MANIFEST,
        f"```csv\n{MANIFEST}```\n",
        "sep=;\n Video ;SPEAKER;Lang;Start (s);End Time;Split;Text;Topic\n"
        "a.mp4;José;English;0,5;12,25 s;Training;Well, it is $43,000;food\n"
        'clips\\b 2.mp4;Ann;fr-FR;61,125;1.250,5;dev;"déjà\nvu";\n'
        "c.mp4;Ann;NA;NA;#N/A;TEST;NA\n",
        "\tvideo\tspeaker\tlanguage\tstart\tend\tsplit\ttext\tTopic\n"
        "0\ta.mp4\tJosé\ten\t0:00.5\t0:00:12.25\ttrain\tWell, it is $43,000\tfood\n"
        "1\tclips/b 2.mp4\tAnn\tfr\t1:01.125\t1,250.5\tval\tdéjà vu\t\n"
        "2\tc.mp4\tAnn\t\t\t\ttest\t\t\n",
    ],
)
def test_a_manifest_as_a_spreadsheet_saves_it(tmp_path, saved, encoding):
    assert listed(tmp_path, saved, encoding) == listed(tmp_path, MANIFEST)


@pytest.mark.parametrize("seed", range(5))
def test_the_order_of_rows_does_not_matter(tmp_path, seed):
    rows = [f"{v}.mp4,{start},{who}\n" for v in "ab" for start in ("", 2, 10) for who in ("", "X")]
    expected = listed(tmp_path, "video,start,speaker\n" + "".join(rows))
    random.Random(seed).shuffle(rows)
    assert listed(tmp_path, "video,start,speaker\n" + "".join(rows)) == expected
    assert len(expected) == 12


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "lists no recordings"),
        ("video,text\n", "lists no recordings"),
        ("file\na.mp4\n", "no header with a column called video"),
        ("video,Text,text\na.mp4,a,b\n", "row 1: two columns are called 'text'"),
        ("video,text\na.mp4,hi\n\n,ho\n", "row 4: it gives no file"),
        ("video,keypoints\na.mp4,a.npy\n", "row 2: it gives both video and keypoints"),
        ("video,text\na.mp4,well, yes\n", "row 2 has 3 cells"),
        ('video,text\na.mp4,"well\nb.mp4,yes\n', "row 2 opens a quote"),
        ('video,text\na.mp4,"well, it is cut o', "row 2 opens a quote"),
        ("aaaaaaaaaaa,1.5\nbbbbbbbbbbb,2,6,0.1,0.2\n", "row 1: it needs a YouTube id"),
        ("aaaaaaaaaaa,1.5,4,0.25,0.5\nbbbbbbbbbbb,2,6", "row 2: it needs a YouTube id"),
        ("video,start\na.mp4,soon\n", "row 2: start is 'soon'"),
        ('video,start\na.mp4,"1,250"\n', "row 2: start is '1,250'.*1.250 or 1250"),
        ("video;start;end\na.mp4;0,5;1.250\n", "row 2: end is '1.250'.*1,250 or 1250"),
        ("video,start\na.mp4,-1\n", "row 2: start is negative"),
        ("video,start,end\na.mp4,5,5\n", r"row 2: end \(5\) is not after start"),
        ("video,split\na.mp4,holdout\n", "row 2: split is 'holdout'"),
        ("video,face_x,face_y\na.mp4,320,240\n", "row 2: face_x and face_y"),
        ("video\n#NAME?\n", "row 2: .*formula"),
        ("video\nhttps://example.invalid/a.mp4\n", "row 2: .*download it"),
        ("video,transcript\na.mp4,Hello there\n", "row 2: .*column called text"),
        ("video,split\na.mp4,train\n./a.mp4,test\n", "row 3: .* also on row 2"),
        ("video,speaker\na.mp4,Ann\nb.mp4,ann\n", "row 3: the speaker 'ann' is 'Ann'"),
    ],
)
def test_a_malformed_manifest_gets_one_line(tmp_path, text, reason):
    with pytest.raises(JegalError, match=rf"^[^\n]*manifest\.csv: [^\n]*{reason}[^\n]*$"):
        listed(tmp_path, text)


def test_a_misspelt_column_is_pointed_out(tmp_path, caplog):
    assert listed(tmp_path, "video,speakr\na.mp4,Ann\n")[0].labels == {"speakr": "Ann"}
    assert "'speaker'" in caplog.text


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("nothing.mp4", "does not exist"),
        ("folder", r"holds no videos.*folder/list\.csv is a manifest"),
        ("list.xlsx", "save it as CSV"),
        ("cmu0000033570.h5", "pickle"),
    ],
)
def test_what_is_no_source_gets_a_reason(tmp_path, name, reason):
    touch(tmp_path, "folder/list.csv", "list.xlsx", "cmu0000033570.h5")
    with pytest.raises(JegalError, match=reason):
        list_sources(str(tmp_path / name))


@pytest.mark.parametrize(
    ("folder", "split", "language"),
    [
        ("pretrain", "train", None),
        ("trainval", "train", None),
        ("test", "test", None),
        ("French/dev", "validation", "fr"),
        ("test/japanese", "test", "ja"),
    ],
)
def test_lrs_trees(tmp_path, folder, split, language):
    touch(tmp_path, f"{folder}/0Fi83BHQsMA/00002.mp4", f"{folder}/0Fi83BHQsMA/00002.txt")
    for root in (tmp_path, tmp_path / folder):
        (source,) = list_sources(str(root))
        assert (source.split, source.language) == (split, language)
        assert source.speaker == source.recording == "0Fi83BHQsMA"
        assert source.transcript.name == "00002.txt"
        assert list_sources(str(root), "en")[0].language == (language or "en")


def test_avspeech_rows_find_clips_or_whole_videos(tmp_path):
    touch(tmp_path, "videos/-aaaaaaaaaa_1.500000-4.000000.mp4", "A talk [bbbbbbbbbbb].webm")
    text = "-aaaaaaaaaa,1.5,4,0.25,0.5\nbbbbbbbbbbb,2,6,0.1,0.2\nccccccccccc,3,7,0.1,0.2\n"
    sources = listed(tmp_path, text, name="avspeech_test.csv")
    assert [(s.name, s.start, s.end, s.split) for s in sources] == [
        ("A talk [bbbbbbbbbbb].webm", 2, 6, "test"),
        ("ccccccccccc_3.000000_7.000000.mp4", None, None, "test"),
        ("videos/-aaaaaaaaaa_1.500000-4.000000.mp4", None, None, "test"),
    ]
    assert (sources[2].face, sources[2].recording) == ((0.25, 0.5), "-aaaaaaaaaa")
    saved = "sep=;\nid;start;end;x;y\n" + text.replace(",", ";").replace(".", ",")
    assert listed(tmp_path, saved, name="avspeech_test.csv") == sources


def test_pats_intervals_find_clips_or_whole_videos_and_drop_mirrored_copies(tmp_path):
    touch(tmp_path, "clips/101.mp4", "aaaaaaaaaaa.mkv")
    link = "http://www.youtube.com/watch?v=aaaaaaaaaaa"
    clip, stretch = listed(
        tmp_path,
        "dataset,end_time,interval_id,speaker,start_time,video_link\n"
        f"train,0 days 00:00:09,101,oliver,0 days 00:00:01,{link}\n"
        f"dev,2019-09-26T00:01:09.5,102,oliver,2019-09-26 00:01:01,{link}\n"
        f"dev,2019-09-26 00:01:09.5,102|mirror,oliver|mirror,2019-09-26 00:01:01,{link}\n",
    )
    assert (clip.video.name, clip.start, clip.recording) == ("101.mp4", None, "aaaaaaaaaaa")
    assert (stretch.video.name, stretch.start, stretch.end) == ("aaaaaaaaaaa.mkv", 61, 69.5)
    assert (stretch.name, stretch.speaker, stretch.split) == ("102", "oliver", "validation")


def test_s3_addresses_give_the_same_sources(tmp_path, monkeypatch):
    folders_as_buckets(monkeypatch, tmp_path)
    touch(tmp_path, "bucket/talks/a.mp4", "bucket/talks/a.srt")
    (tmp_path / "bucket/list.csv").write_text("video\ntalks/a.mp4\n")
    folder = Location("s3://bucket/talks")
    expected = Source(name="talks/a.mp4", video=folder / "a.mp4", transcript=folder / "a.srt")
    assert list_sources("s3://bucket/") == list_sources("s3://bucket/list.csv") == [expected]


@pytest.mark.parametrize(
    ("name", "count", "found", "speakers"),
    [
        ("talks/manifest.csv", 77, 77, 4),
        ("avspeech/avspeech.csv", 4, 4, 0),
        ("pats/cmu_intervals_df_transforms.csv", 100, 0, 2),
        ("videos", 17, 17, 0),
    ],
)
def test_real_lists(shared, name, count, found, speakers):
    sources = list_sources(str(shared / "data" / name))
    assert len(sources) == count
    assert sum(source.video.exists() for source in sources) == found
    assert len({source.speaker for source in sources} - {None}) == speakers
