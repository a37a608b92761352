"""Measurements of Tegula. README.md says which to run for what."""
