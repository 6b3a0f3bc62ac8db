"""The unknown fields that producers have sent, as every task has counted them."""

from ....schemas.topics import Side
from ..access import Caller
from .router import QueryRouter
from .state_queries import UnknownFields, UnknownFieldsQuery


def unknown_fields(router: QueryRouter, caller: Caller) -> UnknownFields:
    """Those of the rules and tenants that the caller may see, the most recently seen first."""
    queries = [UnknownFieldsQuery(of=side, partition=each) for side in Side for each in range(router.partitions)]
    found = [field for query in queries for field in router.ask(caller, query).fields]
    return UnknownFields(fields=sorted(found, key=lambda field: field.last_at, reverse=True))
