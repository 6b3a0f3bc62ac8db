from contextlib import ExitStack

import pytest

from holdback.admin.web.api.readers import MOST_READERS, ReaderPool
from holdback.admin.web.problems import Problem


class Reader:
    closed = False

    def close(self):
        self.closed = True


def used(pool, key, **options):
    with pool.borrow(key, Reader, **options) as loan:
        return loan.reader


def test_a_reader_is_reused_but_never_shared():
    pool = ReaderPool()
    first = used(pool, "a")
    with pool.borrow("a", Reader) as loan:
        assert loan.reader is first
        assert used(pool, "a") is not first
        loan.key = "b"
    assert used(pool, "b") is first


def test_one_that_failed_or_lay_idle_is_closed():
    pool = ReaderPool()
    failed, idle = used(pool, "failed"), used(pool, "idle")
    with pytest.raises(ZeroDivisionError), pool.borrow("failed", Reader):
        raise ZeroDivisionError
    pool.expire()
    assert (failed.closed, idle.closed) == (True, False)
    pool.expire(0)
    assert idle.closed


def test_a_full_pool_evicts_the_oldest_that_is_no_member_and_then_refuses():
    pool = ReaderPool()
    member = used(pool, "member", evictable=False)
    readers = [used(pool, n) for n in range(MOST_READERS)]
    assert [reader.closed for reader in [member, *readers[:2]]] == [False, True, False]
    with ExitStack() as lent:
        for n in range(MOST_READERS - 1):
            lent.enter_context(pool.borrow(("busy", n), Reader))
        with pytest.raises(Problem, match="already serves"):
            used(pool, "one more")
    assert used(pool, "member") is member
