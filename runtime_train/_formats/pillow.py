"""Pillow's images, whose pixels a fingerprint reads."""

import numpy as np

from .._base.libraries import any_of
from .._checkpoint.fingerprint import plain_data

plain_data.register(any_of("PIL.Image", "Image"))(np.asarray)
