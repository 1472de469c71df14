"""Muon (Jordan et al. 2024): momentum, with each matrix's update made orthogonal.

`torch.optim.Muon` takes no convolution kernels, and computes in bfloat16, which most laptops
emulate slowly.
"""

from collections import defaultdict
from collections.abc import Mapping

import torch
from torch import Tensor, nn


def orthogonalise(matrices: Tensor, iterations: int = 4) -> Tensor:
    """Push every singular value of each matrix towards 1, by Newton–Schulz iteration."""
    if matrices.shape[-2] > matrices.shape[-1]:
        return orthogonalise(matrices.mT, iterations).mT
    x = matrices / (matrices.norm(dim=(-2, -1), keepdim=True) + 1e-12)
    for _ in range(iterations):
        gram = x @ x.mT
        x = torch.baddbmm(x, gram.baddbmm(gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


def as_matrix(weight: Tensor) -> Tensor:
    """One row for each output. Channels go last, as they lie in memory."""
    return weight.movedim(1, -1).flatten(1)


def hidden_matrices(network: nn.Module) -> list[nn.Parameter]:
    """The weights of linear layers and convolutions, but for those marked `left_to_adam`."""
    weights = (
        weight
        for layer in network.modules()
        if isinstance(layer, nn.Linear | nn.Conv1d | nn.Conv2d | nn.Conv3d)
        and not hasattr(layer, "left_to_adam")
        for weight in layer.parameters(recurse=False)
        if weight.ndim > 1
    )
    return list(dict.fromkeys(weights))  # two layers may share one


class Muon(torch.optim.Adam):
    """Muon for the hidden matrices, at `boost` times the learning rate, and Adam for the rest.

    Each network comes with a pace, by which its learning rate is multiplied.
    """

    def __init__(
        self,
        paces: Mapping[nn.Module, float],
        weight_decay: float,
        momentum: float = 0.9,
        boost: float = 2.5,
    ) -> None:
        groups = [{"params": net.parameters(), "pace": pace} for net, pace in paces.items()]
        super().__init__(groups, betas=(momentum, 0.99), fused=True)
        self.boost, self.weight_decay, self.momentum = boost, weight_decay, momentum
        self.by_shape = defaultdict(list)  # matrices of one shape are orthogonalised together
        for network, pace in paces.items():
            for weight in hidden_matrices(network):
                self.by_shape[pace, *as_matrix(weight).shape].append(weight)

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        base = self.param_groups[0]["lr"]
        for (pace, rows, columns), matrices in self.by_shape.items():
            if not (weights := [weight for weight in matrices if weight.grad is not None]):
                continue  # frozen, or unused
            lr = base * pace * self.boost
            updates = orthogonalise(torch.stack([self.take_gradient(w) for w in weights]))
            for weight, update in zip(weights, updates, strict=True):
                laid_out = weight.movedim(1, -1).mul_(1 - lr * self.weight_decay)
                laid_out.sub_(update.reshape_as(laid_out), alpha=lr * max(1, rows / columns) ** 0.5)
        for group in self.param_groups:
            group["lr"] = base * group["pace"]
        super().step()
        self.param_groups[0]["lr"] = base

    def take_gradient(self, weight: Tensor) -> Tensor:
        """The gradient with Nesterov momentum. Adam skips a weight whose gradient is gone."""
        assert weight.grad is not None
        gradient, weight.grad = as_matrix(weight.grad), None
        state = self.state[weight]
        if not state:
            state.update(step=torch.zeros(()), momentum=torch.zeros_like(gradient))
        return gradient.lerp(state["momentum"].lerp_(gradient, 1 - self.momentum), self.momentum)
