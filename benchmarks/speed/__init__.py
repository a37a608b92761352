"""Further measurements of speed on a GPU, and of the host's costs."""
