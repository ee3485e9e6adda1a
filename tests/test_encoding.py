import pytest

from jegal.encoding import decode


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", ["€5", "♪ la ♪", "déjà vu\n"])
def test_unicode_is_never_taken_for_windows_1252(text, encoding):
    assert decode(text.encode(encoding)) == text
