"""The part of a launch that is not native: reading odd arguments, choosing a variant, running it."""
