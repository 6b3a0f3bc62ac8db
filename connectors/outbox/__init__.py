"""The relay that publishes the events in a producer's outbox table."""
