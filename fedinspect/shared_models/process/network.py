"""The shared model: logistic regression, with a hidden layer beside it if the model is neural."""

from torch import Tensor, nn

from fedinspect.shared_models.flat_network import PacedModule

HIDDEN = 64


class ProcessNetwork(PacedModule):
    def __init__(self, inputs: int, *, neural: bool) -> None:
        super().__init__()
        self.direct = nn.Linear(inputs, 1)
        nn.init.zeros_(self.direct.weight)
        nn.init.zeros_(self.direct.bias)
        self.hidden = nn.Linear(inputs, HIDDEN) if neural else None
        self.out = nn.Linear(HIDDEN, 1, bias=False) if neural else None

    def forward(self, inputs: Tensor) -> Tensor:
        logits: Tensor = self.direct(inputs)
        if self.hidden and self.out:
            logits = logits + self.out(self.hidden(inputs).relu())
        return logits[:, 0]

    def penalty(self) -> Tensor:
        """Return the weights' negative log prior. Taken by input, it switches off idle signals."""
        squares, rest = self.direct.weight[0] ** 2, self.direct.weight.new_zeros(())
        if self.hidden and self.out:
            squares, rest = squares + (self.hidden.weight**2).sum(0), (self.out.weight**2).sum() / 2
        return (squares + 1e-4).sqrt().sum() + rest
