import random

import pytest

from jegal.transcripts.cues import Cue, timed_words
from jegal.transcripts.text import split_words


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Bonjour ! Est-ce\u00a0bien ?", ["Bonjour", "Est-ce", "bien"]),
        ("It's $43,000, -- really…", ["It's", "$43,000,", "really…"]),
        ("今日は、「iPhone」だ。", ["今", "日", "は、「", "iPhone」", "だ。"]),
        ("我 爱你", ["我", "爱", "你"]),
        ("안녕 하세요", ["안녕", "하세요"]),
        ("cafe\u0301", ["café"]),
        (" \n ♪ ", []),
    ],
)
def test_split_words(text, words):
    assert split_words(text) == words


@pytest.mark.parametrize("seed", range(50))
def test_untimed_words_keep_their_place_and_move_no_other(seed):
    rng = random.Random(seed)
    edges = sorted(rng.uniform(0, 10) for _ in range(24))
    timed = [Cue(f"w{i}", edges[2 * i], edges[2 * i + 1]) for i in range(12)]
    entries = [
        cue if i == 5 or rng.random() < 0.5 else Cue(cue.text) for i, cue in enumerate(timed)
    ]
    words = timed_words(entries, 0, 10)
    assert [word.text for word in words] == [cue.text for cue in timed]
    times = [time for word in words for time in word[1:]]
    assert times == sorted(times) and times[0] >= 0 and times[-1] <= 10
    assert all(e.start is None or e[:3] == word for e, word in zip(entries, words, strict=True))
