"""Rules that have targets: the database and the receiver, the rules' load, and an operator."""
