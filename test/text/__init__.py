"""Tests of the text layer, with the `tokenizers` library as the oracle."""
