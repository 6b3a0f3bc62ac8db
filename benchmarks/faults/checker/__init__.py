"""Checks a run by its topics alone. It shares no code with Holdback: its models follow the manual."""
