"""How the rim of a red cell is traced."""

import numpy as np

from paracount.imaging.ellipses import OutlineTracer
from paracount_kernels.radial import Rings

RAYS = Rings(tuple(np.arange(1, 17) / 10), 16)
# The pale centre has an edge too, and so has each neighbour, so the prior is narrow.
RIM_TRACER = OutlineTracer(RAYS, (1 / (1 + (np.abs(np.array(RAYS.radii) - 1) / 0.42) ** 3)).astype(np.float32))
