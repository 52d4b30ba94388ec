"""The two image classifiers in Huang and Zhao's experiments."""

import math
from typing import Any

from netsim import ScenarioError
from netsim_agents.objectives.pytorch import TorchObjective, import_torch


class ImageClassifier(TorchObjective):
    """A network whose rows are images."""

    def image_shape(self) -> tuple[int, ...]:
        """Channels, height and width."""
        if len(self.shape) != 3 or min(self.shape[1:]) < 4:
            raise ScenarioError(
                f"problem.data: {self.name} needs images of shape (channels, height, width), at least 4 "
                f'pixels across, and these rows have shape {self.shape}. Use data = "mnist", for example.'
            )
        return self.shape

    def inputs(self, features: Any) -> Any:
        # Convolution and pooling are much quicker with a pixel's channels side by side.
        return super().inputs(features).to(memory_format=self._torch.channels_last)


class CNN(ImageClassifier):
    """Two convolutions and a hidden layer, with cross-entropy: 1,663,370 parameters on MNIST. Needs PyTorch.

    McMahan, Moore, Ramage, Hampson and Aguera y Arcas, AISTATS 2017.
    """

    name = "cnn"

    def module(self) -> Any:
        nn = import_torch().nn
        channels, height, width = self.image_shape()
        # ReLU commutes with max pooling, and has a quarter of the work after it.
        return nn.Sequential(
            *(nn.Conv2d(channels, 32, 5, padding=2), nn.MaxPool2d(2), nn.ReLU()),
            *(nn.Conv2d(32, 64, 5, padding=2), nn.MaxPool2d(2), nn.ReLU()),
            *_head(nn, 64 * (height // 4) * (width // 4), 512, self.classes),
        )


class ResNet18(ImageClassifier):
    """ResNet-18 with a 3 x 3 stem, 4 x 4 max pooling and a hidden layer, with cross-entropy. Needs PyTorch.

    He, Zhang, Ren and Sun, CVPR 2016, in the form that Huang and Zhao describe.
    """

    name = "resnet18"

    #: Channels in the first blocks. The last blocks, and the hidden layer, have 8 times as many.
    width = 64
    #: Squares of this many pixels across are first averaged into one.
    shrink = 1

    def module(self) -> Any:
        self.require_count("width")
        self.require_count("shrink")
        nn: Any = import_torch().nn

        def convolution(before: int, after: int, size: int, stride: int) -> Any:
            layer = nn.Conv2d(before, after, size, stride, padding=size // 2, bias=False)
            return nn.Sequential(layer, nn.BatchNorm2d(after))

        class Block(nn.Module):  # type: ignore[misc]
            def __init__(self, before: int, after: int) -> None:
                super().__init__()
                stride = after // before
                self.path = nn.Sequential(
                    convolution(before, after, 3, stride), nn.ReLU(), convolution(after, after, 3, 1)
                )
                # A strided 1 x 1 convolution, in two steps. In one, with few channels and those side by side,
                # PyTorch 2.13 on the CPU gives wrong gradients and overruns a buffer.
                self.shortcut = nn.Identity()
                if stride > 1:
                    self.shortcut = nn.Sequential(nn.AvgPool2d(1, stride), convolution(before, after, 1, 1))

            def forward(self, x: Any) -> Any:
                return (self.path(x) + self.shortcut(x)).relu()

        channels, *sides = self.image_shape()
        widths = [self.width * factor for factor in (1, 1, 1, 2, 2, 4, 4, 8, 8)]
        pixels = math.prod(math.ceil(side / (32 * self.shrink)) for side in sides)
        return nn.Sequential(
            nn.AvgPool2d(self.shrink, ceil_mode=True),
            convolution(channels, self.width, 3, 1),
            nn.ReLU(),
            *map(Block, widths, widths[1:]),
            nn.MaxPool2d(4, ceil_mode=True),
            *_head(nn, widths[-1] * pixels, widths[-1], self.classes),
        )


def _head(nn: Any, inputs: int, hidden: int, classes: int) -> list[Any]:
    return [nn.Flatten(), nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, classes)]
