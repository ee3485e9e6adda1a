"""A small valid file of each kind that jegal's own code reads, and what reads it."""

import json
import math
from pathlib import Path

import numpy as np

from jegal.annotation.corrections import read_corrections as read_gestures
from jegal.corpus.identity import identify
from jegal.corpus.reading import Corpus
from jegal.evaluation.benchmarks.reading import read_list
from jegal.keypoints.reading import open_motion
from jegal.media.clock import to_frames
from jegal.models.folder import load_trainable, read_description
from jegal.recordings.source import Source
from jegal.recordings.sources import list_sources
from jegal.search.reading import IndexReader
from jegal.settings import resolve_settings
from jegal.spotting.corrections import read_corrections as read_verdicts
from jegal.storage import Location
from jegal.transcripts.elan import write_elan
from jegal.transcripts.labels import read_labels
from jegal.transcripts.reading import read_transcript
from tests.keypoints import bodies

FORMATS = Path(__file__).parents[1] / "formats"


def usable(texts, times):
    """What a reader lets through must not fail in the next step instead."""
    "".join(filter(None, texts)).encode()
    assert all(abs(to_frames(time)) < 2**53 for time in times if time is not None)


def timed(entries):
    usable([text for text, *_ in entries], [time for _, *times in entries for time in times])
    return entries


def transcript(path):
    read = read_transcript(path)
    usable([read.language], [])
    return timed([*(read.words or []), *(cue[:3] for cue in read.cues)])


def labels(path):
    return timed(read_labels(path))


def corrections(read):
    def given(path):
        found = read({"a": Location.of(path)}, {"a": Source(name="a")}, None).get("a", [])
        usable([], [time for each in found for time in (each.start, each.end)])
        return found

    return given


def added_to(path):
    write_elan(Location.of(path.with_stem("b")), {"G": [(0, 1, "beat")]}, own=Location.of(path))
    return True


def elan_with(**texts):
    """`ELAN`, with these tiers of person 1 in place of its own."""
    tier = ELAN[ELAN.index("<TIER") : ELAN.index("</ANNOTATION_DOCUMENT")]
    own = (tier.replace("words", f"person 1 {k}").replace("big", v) for k, v in texts.items())
    return ELAN.replace(tier, "".join(own))


def listing(path):
    sources = list_sources(str(path))
    for source in sources:
        usable([source.text, source.speaker], [source.start, source.end])
    return list(map(identify, sources))


def motion(source, **options):
    opened = open_motion(source, **options)
    points = opened.read(0, 100)
    assert np.isfinite(points).all()
    assert all(0 < cut < 100 for cut in opened.cuts(0, 0, 100))
    return points.any()


def keypoints(path):
    return motion(Location.of(path))


def openpose(path):
    return motion(Location.of(path.parent), fps=30)


def joint_names(path):
    return motion(BODY[:, 11:15], layout=path, fps=25)


def benchmark(path):
    read = read_list(Location.of(path))
    for row in read.rows:
        timed(row.words)
        assert all(map(math.isfinite, row.clip.box or ()))
    return read.fingerprint


def settings(path):
    return resolve_settings("small", path).model_dump_json()


def assignments(path):
    typed = path.read_bytes().decode(errors="surrogateescape").replace("\0", "")  # as a shell's
    return resolve_settings("small", None, typed.splitlines()).model_dump_json()


def beside(fixture, path):
    """The folder of `path`, filled up with the rest of a fixture."""
    for entry in (FORMATS / fixture).iterdir():
        if not (path.parent / entry.name).exists():
            (path.parent / entry.name).symlink_to(entry)
    return path.parent


def model(path):
    folder = beside("model-1", path)
    return load_trainable(folder, read_description(folder))


def corpus(path):
    return Corpus(beside("corpus-1", path)).identity()


def index(path):
    reader = IndexReader(Location.of(beside("index-1", path)), json.loads(INDEX)["weights"])
    return sum(len(reader.nearest(np.ones(8), kind)) for kind in ("clips", "words"))


BODY = bodies.at_rate(30, seconds=0.3)
INDEX = (FORMATS / "index-1/index.json").read_text()
WORDS = [{"word": "So", "start": 0.5, "end": 0.75}, {"word": "2266"}, {"word": "big", "start": 1}]
TEXTGRID = """File type = "ooTextFile"
Object class = "TextGrid"

xmin = 0
xmax = 2
tiers? <exists>
size = 1
item []:
    item [1]:
        class = "IntervalTier"
        name = "words"
        xmin = 0
        xmax = 2
        intervals: size = 2
        intervals [1]:
            xmin = 0
            xmax = 0.5
            text = "so"
        intervals [2]:
            xmin = 0.5
            xmax = 2
            text = "big"
"""
SHORT_TEXTGRID = TEXTGRID.partition("xmin")[0] + (
    '0 2 <exists> 1 "IntervalTier" "words" 0 2 2 0 0.5 "so" 0.5 2 "big" '.replace(" ", "\n")
)
ELAN = """<?xml version="1.0" encoding="UTF-8"?>
<ANNOTATION_DOCUMENT AUTHOR="" FORMAT="3.0" VERSION="3.0"
 xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:noNamespaceSchemaLocation="a.xsd">
<HEADER><MEDIA_DESCRIPTOR MEDIA_URL="a.mp4" MIME_TYPE="video/mp4" TIME_ORIGIN="40"/></HEADER>
<TIME_ORDER><TIME_SLOT TIME_SLOT_ID="ts1" TIME_VALUE="500"/>
<TIME_SLOT TIME_SLOT_ID="ts2" TIME_VALUE="900"/></TIME_ORDER>
<TIER LINGUISTIC_TYPE_REF="t" TIER_ID="words"><ANNOTATION>
<ALIGNABLE_ANNOTATION ANNOTATION_ID="a1" TIME_SLOT_REF1="ts1" TIME_SLOT_REF2="ts2">
<ANNOTATION_VALUE>big</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION></TIER>
</ANNOTATION_DOCUMENT>
"""
CLIP = "abcdefghijk_1.000000-4.000000/00000"
SPOKEN = "\"[['so', 0, 9], ['big', 14, 23]]\""
GRW = "target_word,word_form,source_file,source_video_start,source_video_end,pad,source_width,"
GRW += "source_height,bbox,speech_start,speech_end"
GRW_ROW = 'big,big,abcdefghijk,1.0,4.0,100,640,360,"[100, 0, 740, 560]",28,37'

# The name is FAMILY/FILE.
VALID = {
    "whisperx/a.json": (
        transcript,
        json.dumps({"language": "en", "segments": [{"start": 0, "end": 2, "words": WORDS}]}),
    ),
    "whisper/a.json": (transcript, '{"segments": [{"start": 0.5, "end": 2, "text": "So big"}]}'),
    "subrip/a.srt": (
        transcript,
        "1\n00:00:00,500 --> 00:00:02,000\n<i>So</i> [Music]\n\n"
        "2\n00:00:02,000 --> 00:00:03,000\n<u>big</u> &amp; round\n",
    ),
    "webvtt/a.vtt": (
        transcript,
        "WEBVTT\nLanguage: en\n\nNOTE by hand\n\nfirst\n00:00.500 --> 00:02.000 align:start\n"
        "so<0:00:01.000><c> big</c>\n\n00:02.000 --> 00:03.000\nso big\nand<00:02.500> round\n",
    ),
    "table/a.csv": (transcript, 'word,start,end\nso,0.5,0:00.75\n$43,000,1,2 s\n"big",2,2.5\n'),
    "audacity/a.tsv": (transcript, "0,5\t0,75\tso\n1,0\t2,0\tbig\n"),
    "lrs/a.txt": (transcript, "Text: SO BIG\nConf: 4\n\nWORD START END ASDSCORE\nSO 0.5 0.7 1.2\n"),
    "authors/a.txt": (transcript, "Text: so\nLang: en\n\nWORD, START, END, SCORE\nso, 0.5, 1, 1\n"),
    "plain/a.txt": (transcript, "So big, and 2266 more.\n大きい\n"),
    "praat/a.TextGrid": (transcript, TEXTGRID),
    "praat-short/a.TextGrid": (transcript, SHORT_TEXTGRID),
    "elan/a.eaf": (transcript, ELAN),
    "manifest/list.csv": (
        listing,
        "video,transcript,text,speaker,language,split,start,end,face_x,face_y,mood\n"
        'a.mp4,a.srt,"So, big",Ann,en,train,0.5,1:02,0.5,0.25,calm\n~/b.mp4,,,Bo,,dev,,,,,\n',
    ),
    "keypoints/a.csv": (keypoints, bodies.table(np.arange(len(BODY)) / 30, BODY)),
    "motion-capture/a.bvh": (keypoints, bodies.bvh(frames=3)),
    "openpose/a_000000000000_keypoints.json": (
        openpose,
        json.dumps(
            {"people": [{"pose_keypoints_2d": BODY[0, bodies.BODY_25].ravel().tolist()}] * 2}
        ),
    ),
    "joints/a.txt": (joint_names, "LShoulder\nRShoulder\n# arms\nLE,left_elbow\nright_elbow\n"),
    "pats/list.csv": (
        listing,
        "dataset,start_time,end_time,interval_id,speaker,video_fn,video_link\n"
        "dev,0 days 00:01:01.0,0 days 00:01:09.5,102|mirror,ann,a.mkv,watch?v=abcdefghijk\n",
    ),
    "avspeech/list.csv": (listing, "abcdefghijk,1.5,4.5,0.5,0.25\nbcdefghijkl,10,14,0.5,0.5\n"),
    "avs-spot/list.csv": (
        benchmark,
        "filename,word_boundaries,target_word_boundary,stress_label\n"
        f"{CLIP},{SPOKEN},\"['big', 14, 23]\",1\n",
    ),
    "avs-asd/list.csv": (
        benchmark,
        f"filename,word_boundaries,neg_files\n{CLIP},{SPOKEN},\"['{CLIP}']\"\n",
    ),
    "grw-frames/list.csv": (benchmark, f"{GRW},gesture_start,gesture_end\n{GRW_ROW},20,45\n"),
    "grw-labels/list.csv": (benchmark, f"{GRW},target_start,gesture_label\n{GRW_ROW},10,1\n"),
    "labels/a.csv": (labels, "Word;Start (s);End (s);Verdict\nbig;1,5;2,25;Gestured\n"),
    "labels/a.eaf": (labels, ELAN),
    "labels/a.TextGrid": (labels, TEXTGRID),
    "annotated/a.csv": (
        corrections(read_gestures),
        "person,hand,start,end,stroke_start,stroke_end,apex\nperson 1,left,1,2,1.2,1.6,1.5\n",
    ),
    "annotated/a.eaf": (corrections(read_gestures), elan_with(gestures="left", apexes="apex")),
    "spotted/a.csv": (
        corrections(read_verdicts),
        "text,start,end,verdict,score,gesture_start,gesture_end\nbig,1,2,gestured,2.5,0.5,2\n",
    ),
    "spotted/a.eaf": (
        corrections(read_verdicts),
        elan_with(words="big", verdicts="gestured", scores="2.5", gestures="big"),
    ),
    "add-to/a.eaf": (added_to, ELAN),
    "settings/a.yaml": (
        settings,
        "loss: {beta: 0.3}\nmodel:\n  text_encoder: a/b\n  width: &w 64\ntraining.epochs: *w\n",
    ),
    "model/model.json": (model, (FORMATS / "model-1/model.json").read_text()),
    "corpus/corpus.json": (corpus, (FORMATS / "corpus-1/corpus.json").read_text()),
    "index/index.json": (index, INDEX),
    "assignments/typed": (assignments, "loss.beta=0.3\npreprocess.asr=a/b\ntraining.seed=1\n"),
}
