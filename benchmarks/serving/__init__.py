"""What a service cares about besides the speed of its kernels."""
