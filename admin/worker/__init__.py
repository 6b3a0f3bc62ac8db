"""A worker process: the stream runtime, the connectors and the HTTP server, with their metrics and log."""
