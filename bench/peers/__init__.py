"""Other engines, timed on the same card."""
