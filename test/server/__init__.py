"""`tenon serve` and the interactive chat."""
