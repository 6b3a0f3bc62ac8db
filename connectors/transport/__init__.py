"""Connections to other systems, shared by all connectors: HTTP, SMTP, Slack and databases."""
