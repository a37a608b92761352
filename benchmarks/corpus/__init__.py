"""Recorded launches, which any build or Triton compiles with no GPU and no library."""
