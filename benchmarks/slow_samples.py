"""Samples that take work to make. Workers import this, so it imports little."""

import time

import numpy as np
from PIL import Image


def decode(path):
    with Image.open(path) as image:
        return np.asarray(image.resize((224, 224)))


def spin(number):
    """A millisecond of pure Python."""
    until = time.thread_time() + 0.001
    while time.thread_time() < until:
        pass
    return number


def blank_image(number):
    return np.full((3, 224, 224), number, np.float32)


class Mapped:
    def __init__(self, f, items):
        self.f, self.items = f, items

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        return self.f(self.items[index])
