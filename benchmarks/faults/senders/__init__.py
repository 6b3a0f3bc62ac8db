"""An application that writes to an outbox, and the webhook that gets its notifications."""
