"""Reference models that share no code with Tenon. They need PyTorch."""
