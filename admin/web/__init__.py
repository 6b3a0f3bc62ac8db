"""The HTTP server: the API, the panel, and the queries, commands and access rules under both."""
