"""`holdback init`: a first configuration, from an export."""
