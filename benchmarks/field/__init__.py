"""Kernels from vLLM, flash-linear-attention and torch.compile, at production sizes."""
