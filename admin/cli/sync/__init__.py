"""One pass from a source to a target, on an embedded log: what `holdback sync` does."""
