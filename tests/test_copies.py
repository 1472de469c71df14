import pytest
import torch

from diffusion_lib.data import mnist
from diffusion_lib.models.copies import nearest


@pytest.mark.parametrize(("size", "repeats"), [(12, 1), (12, 100), (5000, 1)])
def test_copies_are_told_from_new_digits(size, repeats):
    data, unseen = mnist()[0][:size], mnist("test")[0][:300]
    smudged = data[:12] + 0.05 * torch.randn(12, 1, 28, 28)
    found = nearest(torch.cat([smudged, unseen]), data.repeat(repeats, 1, 1, 1))
    assert found.is_copy[:12].all() and torch.equal(found.images[:12], data[:12])
    assert found.is_copy[12:].float().mean() < 0.04  # one plain 1 is much like another
