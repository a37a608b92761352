"""Found ahead of Triton by the children of `tegula run`. It puts Tegula in its own place."""

import tegula

tegula.install_as_triton()
