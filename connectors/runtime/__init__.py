"""Runs connectors. It alone keeps their positions, retries them, and starts and stops them."""
