"""What a user's program imports: `Client`, `Outbox`, and the HTTP bus under them."""
