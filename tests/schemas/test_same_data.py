import itertools

from msgspec import Raw

from holdback.schemas.jsontext import canonical, same_data

VALUES = [
    "1",
    "1.0",
    "1.00",
    "1e0",
    "true",
    "0",
    "-0",
    "false",
    "null",
    '"1"',
    '"\\u0031"',
    "[1]",
    "[true]",
    "9" * 5000,
]
SHAPES = ['{"a":%s}', '{ "a" : %s }', '{"a":%s,"b":2}', '{"b":2,"a":%s}', '{"a":7,"a":%s}', '{"a":{"b":%s}}']


def test_data_is_the_same_just_when_its_canonical_form_is():
    texts = [Raw(b"null"), *(Raw((shape % value).encode()) for shape in SHAPES for value in VALUES)]
    for left, right in itertools.product(texts, repeat=2):
        assert same_data(left, right) == (canonical(left) == canonical(right)), (bytes(left)[:50], bytes(right)[:50])
    assert same_data(Raw(b'{"a":"1","b":2}'), Raw(b'{"b":2, "a":"\\u0031"}'))
    assert not same_data(Raw(b'{"a":1}'), Raw(b'{"a":true}'))
