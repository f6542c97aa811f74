"""scikit-learn's handwritten digits (UCI, by E. Alpaydin and C. Kaynak), split."""

from typing import Any

from numpy.typing import NDArray
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

Array = NDArray[Any]


def splits() -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    """1,077 training and 360 validation images with labels. 360 are held out."""
    x, y = load_digits(return_X_y=True)
    x, _, y, _ = train_test_split(
        (x / 16).astype("float32"), y, test_size=0.2, stratify=y, random_state=0
    )
    x, x_valid, y, y_valid = train_test_split(
        x, y, test_size=0.25, stratify=y, random_state=0
    )
    return (x, y), (x_valid, y_valid)
