"""How near the model comes to an H100, and whether the advice of `explain` pays."""
