"""Main loops for chips that are not at hand, beside Triton's."""
