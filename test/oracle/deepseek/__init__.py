"""DeepSeek-V4.1 in plain PyTorch, written from the model's equations.

It runs one whole sequence from position 0 and keeps no state between calls, so it has no rings,
pages or open groups that could be wrong in the same way as Tenon's.
"""
