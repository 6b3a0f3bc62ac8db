"""The programs that put the rest together. Each of `config`, `web`, `worker` and `cli` imports only those before it."""
