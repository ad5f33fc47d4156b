"""Whether a topic's own make-up changes, beyond there being more or less of it."""
