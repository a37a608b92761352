"""The yardstick's kernels on other shapes, and differently written relatives of them."""
