"""Who is calling, and what they may do. FastAPI's side of it is in `guards`, which only a server need load."""

from .callers import Caller
from .credentials import Access
from .local import TOKEN_FILE, read_local_token

__all__ = ["TOKEN_FILE", "Access", "Caller", "read_local_token"]
