# %% [markdown]
r"""
Do the lesson first, and keep this file beside it, in `my-course`. In each cell that says `YOUR CODE HERE`, replace the line that raises an error by
your answer. Keep the names that you are given. You may add cells, but do not delete or copy ours.

The cell beneath each answer tries it on an easy case. It is graded on further cases, which you
cannot see, so test it yourself too: even our faulty functions pass the easy cases. No cell may run for more than a minute. Before you hand this file
in, choose **Kernel ▸ Restart Kernel and Run All Cells**.
"""

# %%
import torch


def expect(given, wanted, within=1e-3):
    """Stop unless these numbers, or lists or tensors of them, agree."""
    given, wanted = (torch.as_tensor(value).detach().double() for value in (given, wanted))
    assert given.shape == wanted.shape, f"shape {list(given.shape)}, and not {list(wanted.shape)}"
    assert ((given - wanted).abs() <= within).all(), f"you give {given}, and not {wanted}"
