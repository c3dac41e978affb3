"""Trains a small network to tell three spirals apart, with Adam, as one captured step."""

import math

import tarry
from tarry import Tensor, nn

CLASSES = 3
Tensors = list[Tensor]


def spirals(count: int) -> tuple[Tensor, Tensor]:
    labels = tarry.arange(count) % CLASSES
    radius = tarry.random.uniform(0.1, 1, count)
    angle = labels * (2 * math.pi / CLASSES) + radius * 5 + tarry.random.normal(0, 0.2, count)
    return tarry.stack([radius * tarry.cos(angle), radius * tarry.sin(angle)], axis=1), labels


def layer(inputs: int, outputs: int) -> Tensors:
    return [tarry.random.normal(0, math.sqrt(2 / inputs), (outputs, inputs)), tarry.zeros(outputs)]


def predict(weights: Tensors, x: Tensor) -> Tensor:
    x = nn.gelu(nn.linear(x, weights[0], weights[1]))
    x = nn.gelu(nn.linear(x, weights[2], weights[3]))
    return nn.linear(x, weights[4], weights[5])


@tarry.capture
def step(weights: Tensors, means: Tensors, squares: Tensors, time: Tensor) -> Tensor:
    """Draws a new batch, and writes to all four arguments."""
    x, labels = spirals(256)
    loss, gradients = tarry.value_and_grad(lambda each: nn.cross_entropy(predict(each, x), labels))(weights)
    time += 1
    rate = 0.01 * tarry.sqrt(1 - 0.999**time) / (1 - 0.9**time)
    for weight, mean, square, gradient in zip(weights, means, squares, gradients, strict=True):
        mean += 0.1 * (gradient - mean)
        square += 0.001 * (gradient**2 - square)
        weight -= rate * mean / (tarry.sqrt(square) + 1e-8)
    return loss


def main() -> None:
    tarry.random.seed(0)
    weights = [*layer(2, 64), *layer(64, 64), *layer(64, CLASSES)]
    means = [tarry.zeros_like(weight) for weight in weights]
    squares = [tarry.zeros_like(weight) for weight in weights]
    time = tarry.zeros(())
    for count in range(1, 501):
        loss = step(weights, means, squares, time)
        if count % 100 == 0:
            print(f"step {count}: loss {loss:.4f}")
    x, labels = spirals(3000)
    print(f"accuracy on new points: {tarry.mean(tarry.argmax(predict(weights, x), 1) == labels):.3f}")


if __name__ == "__main__":
    main()
