import pytest

from jegal.errors import JegalError
from jegal.transcripts.mentions import find_mentions
from jegal.transcripts.word import Word


def said(texts):
    return [Word(text, 0.3 * n, 0.3 * n + 0.2) for n, text in enumerate(texts)]


@pytest.mark.parametrize(
    ("texts", "query", "language", "found"),
    [
        ("“Big, bigot bigger BIGGEST! bag", "big", None, ["“Big,", "bigger", "BIGGEST!"]),
        ("went going goat go", "goes", "en-GB", ["went", "going", "go"]),
        ("corn corner child\u2019s children", "child", "en", ["child\u2019s", "children"]),
        ("corn corner", "corn", "en", ["corn"]),
        ("from beginning to end. to the end", "to end", "en", ["to end."]),
        ("と て も 大 き い 。 大 学", "大きい", "ja", ["大きい"]),
        ("这 个很 大， 的", "很大", "zh", ["个很大，"]),  # noqa: RUF001
        ("Cafe\u0301 cafe", "café", "xx", ["Cafe\u0301"]),
    ],
)
def test_mentions(texts, query, language, found):
    assert [word.text for word in find_mentions(said(texts.split()), [query], language)] == found


def test_a_phrase_has_the_times_of_its_words_and_no_long_pause():
    words = [*said("大学"), Word("大", 5, 5.2), Word("学", 9, 9.2)]
    assert find_mentions(words, ["大学"], "zh") == [("大学", 0, 0.5)]
    with pytest.raises(JegalError, match="not a word"):
        find_mentions(words, ["?"], "zh")
