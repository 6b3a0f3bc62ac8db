from holdback.streams.kafka.placement import Share, place


def test_one_commands_processes_get_the_same_partitions_every_time_and_no_standbys():
    urls = {"x": "http://a:1/processes/10", "y": "http://a:1/processes/2", "z": "http://a:1"}
    shares = {"x": Share([0, 1], [2]), "y": Share([2, 3], [0]), "z": Share([], [1, 3])}
    assert place(shares, urls) == {"z": ([0, 3], []), "y": ([1], []), "x": ([2], [])}


def test_a_standby_is_moved_away_from_its_owners_command():
    urls = {"a1": "http://a:1", "a2": "http://a:1/processes/2", "b1": "http://b:1", "b2": "http://b:1/processes/2"}
    shares = {"a1": Share([0], [1]), "a2": Share([1], [2]), "b1": Share([2], [3]), "b2": Share([3], [0])}
    assert place(shares, urls) == {"a1": ([0], [3]), "a2": ([1], [2]), "b1": ([2], [1]), "b2": ([3], [0])}


def test_separate_workers_keep_what_faust_gave_them():
    shares = {"a": Share([0, 1], [2]), "b": Share([2], [0, 1])}
    assert place(shares, {"a": "http://a:1", "b": "http://a:2"}) == shares
    assert place(shares, {"a": "http://a:1", "b": "http://a:1"}) == shares


def test_a_process_that_joined_late_takes_some_of_its_siblings_partitions():
    urls = {"a1": "http://a:1", "a2": "http://a:1/processes/2", "b": "http://b:1"}
    shares = {"a1": Share([1, 3], [0, 2]), "a2": Share([], [3]), "b": Share([0, 2], [1])}
    assert place(shares, urls) == {"a1": ([1], [0, 2]), "a2": ([3], []), "b": ([0, 2], [1, 3])}
