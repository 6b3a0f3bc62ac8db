import threading

import pytest

from holdback.connectors.runtime.connector import Quota
from holdback.connectors.runtime.pool import ThreadPool
from tests.support.local import eventually


@pytest.mark.parametrize(
    ("quota", "slow", "most", "others_quota"),
    [(Quota("dead", 4), False, 4, None), (None, True, 6, None), (Quota("db", 4), True, 2, Quota("db", 4))],
)
def test_calls_that_hang_leave_room_for_others(quota, slow, most, others_quota):
    pool, over, hung, done = ThreadPool("test", 8), threading.Event(), [], []
    for _ in range(30):
        pool.submit(lambda: (hung.append(1), over.wait(60)), quota, slow=slow)
    eventually(lambda: len(hung) >= most)
    for number in range(100):
        pool.submit(lambda number=number: done.append(number), others_quota)
    eventually(lambda: len(done) == 100)
    assert len(hung) == most
    assert pool._threads <= 8
    over.set()
    eventually(lambda: len(hung) == 30)
