"""Where partitions go among the processes of one command, which Faust takes for workers on separate machines."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from ..process_urls import split_process_url


class Share(NamedTuple):
    actives: list[int]
    standbys: list[int]


def place(shares: Mapping[str, Share], urls: Mapping[str, str]) -> dict[str, Share]:
    """Amend Faust's assignment. Both arguments are by member."""
    commands: defaultdict[str, list[str]] = defaultdict(list)
    for member in sorted(shares, key=lambda member: split_process_url(urls[member])):
        commands[split_process_url(urls[member])[0]].append(member)
    placed = {member: Share(list(share.actives), list(share.standbys)) for member, share in shares.items()}
    for members in commands.values():
        if others := [share for member, share in placed.items() if member not in members]:
            _even_out([placed[member] for member in members])
            _move_standbys([placed[member] for member in members], others)
        elif len({urls[member] for member in members}) > 1:
            # The same way every time, so that after a restart each process finds its partitions in its own folder.
            partitions = sorted(partition for share in shares.values() for partition in share.actives)
            return {member: Share(partitions[index :: len(members)], []) for index, member in enumerate(members)}
    return placed


def _even_out(processes: list[Share]) -> None:
    """The first process joins before the others, and Faust may leave them with nothing."""
    actives = [share.actives for share in processes]
    while len(most := max(actives, key=len)) > len(fewest := min(actives, key=len)) + 1:
        fewest.append(most.pop())


def _move_standbys(processes: list[Share], others: list[Share]) -> None:
    """A standby beside its owner would be lost with it."""
    owned = {partition for share in processes for partition in share.actives}
    for share in processes:
        for partition in sorted(owned.intersection(share.standbys)):
            share.standbys.remove(partition)
            min(others, key=lambda other: len(other.standbys)).standbys.append(partition)
