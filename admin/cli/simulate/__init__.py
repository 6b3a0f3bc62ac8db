"""Past exports or events replayed on the real agents, beside simpler guards: what `holdback simulate` does."""
