import io
import random
import tracemalloc

import pytest

from holdback.client.event_files import read_lines
from holdback.schemas.limits import MAX_EVENT_BYTES

TEXT = '{"a":"Zoë \U0001f600"}\n\n  \t\n{"b":"\u2028\x85"}\n{"c":3}'
EXPECTED = [(1, '{"a":"Zoë \U0001f600"}'.encode()), (4, '{"b":"\u2028\x85"}'.encode()), (5, b'{"c":3}')]


class Trickle(io.BytesIO):
    """A pipe, which may end a read anywhere."""

    chance = random.Random(1)

    def read1(self, size):
        return super().read1(self.chance.randint(1, 5))


def lines(content, stream=io.BytesIO):
    return [line for run in read_lines(stream(content)) for line in run]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends_read_alike_wherever_a_read_ends(encoding, line_end):
    for ending in ("", "\n", "\n\n"):
        content = (TEXT + ending).replace("\n", line_end).encode(encoding)
        assert [lines(content), *(lines(content, Trickle) for _ in range(10))] == [EXPECTED] * 11


@pytest.mark.parametrize("content", [b"", b"\xef\xbb\xbf", b"\xff\xfe", b"\n\r\n", b"\n\xef\xbb\xbf\n"])
def test_nothing_is_nothing(content):
    assert lines(content) == []


def test_damaged_utf16_spoils_only_its_line_and_is_never_guessed_at():
    content = '1\n"\ud800"\n3'.encode("utf-16", "surrogatepass") + b"\x00"
    assert lines(content) == [(1, b"1"), (2, b'"\xed\xa0\x80"'), (3, b"3\xff")]


@pytest.mark.parametrize("filler", [b"x", b" "])
def test_an_over_long_line_is_cut_short_without_being_held(filler):
    stream = io.BytesIO(b"x" * MAX_EVENT_BYTES + b"\r\n" + filler * 40_000_000 + b"{}\n{}")
    tracemalloc.start()
    try:
        found = [(number, len(line)) for run in read_lines(stream) for number, line in run]
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert found == [(1, MAX_EVENT_BYTES), (2, MAX_EVENT_BYTES + 1), (3, 2)]
    assert peak_bytes < 15_000_000
