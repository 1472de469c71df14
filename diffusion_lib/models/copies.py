"""Whether samples are new, or copies of the training data."""

from typing import NamedTuple

import torch
from torch import Tensor

from diffusion_lib.data.pixels import as_images

NEIGHBOURS = 50
COPY_BELOW = 0.4  # of the usual distance to the neighbours
RADII = (0.05, 0.1, 0.2, 0.3)  # of a group of near-duplicates, where unrelated pictures lie 1 apart
GROWTH = 2.25  # how many times more pictures twice a group's radius may hold
SLAB = 4096  # rows that are searched at a time


class Nearest(NamedTuple):
    """For each sample, the training example that is most like it."""

    images: Tensor  # shaped like the samples
    distance: Tensor  # (N,) root mean square, over the values
    is_copy: Tensor  # (N,)


def nearest(samples: Tensor, data: Tensor) -> Nearest:
    """Find each sample's nearest example. A copy is far closer to it than to the next ones.

    `samples` (N, …) and `data` (M, …) are pictures or rows in the same units, except that
    bytes stand for pictures in [−1, 1]. The rule is after Carlini et al. (2023).
    """
    if not isinstance(samples, Tensor) or not isinstance(data, Tensor):
        raise ValueError("nearest compares two tensors, such as samples and read_folder(…).pixels")
    if samples.shape[1:] != data.shape[1:] or not samples.numel() or not data.numel():
        raise ValueError(f"cannot compare samples {tuple(samples.shape)} with {tuple(data.shape)}")
    check_range(samples, data)
    samples = as_images(samples).to(data.device)
    data = data if data.is_floating_point() or data.dtype == torch.uint8 else data.double()
    index, is_copy = (among_pictures if are_pictures(data) else among_rows)(samples, data)
    found = as_images(data[index])
    distance = (samples - found).reshape(len(samples), -1).square().mean(1).sqrt()
    return Nearest(found, distance, is_copy)


def are_pictures(data: Tensor) -> bool:
    return data.ndim > 2 and data[0].numel() >= 64


def check_range(one: Tensor, other: Tensor) -> None:
    """Refuse numbers that run from 0 to 1, or to 255, beside bytes."""
    pixels, numbers = (one, other) if one.dtype == torch.uint8 else (other, one)
    if pixels.dtype != torch.uint8 or numbers.dtype == torch.uint8 or numbers.min() < 0:
        return
    # Pale pictures rightly have no value below 0.
    most_have_dark_parts = pixels.reshape(len(pixels), -1).amin(1).median() < 96
    if most_have_dark_parts or numbers.max() > 2:
        raise ValueError(
            "bytes stand for pictures in [−1, 1], but the other tensor has no value below 0: "
            "give 2 * x - 1 for x in [0, 1], or give both as bytes, or both as floats"
        )


def among_pictures(samples: Tensor, data: Tensor) -> tuple[Tensor, Tensor]:
    """Near-duplicates, such as a video's frames, count as one picture and not as neighbours."""
    some = as_images(data[:: 1 + len(data) // 1000]).double()
    centre = float(some.mean())
    # What two pictures with these values in unrelated places differ by. Plain grounds have a floor.
    unrelated = max(2**0.5 * float(some.std()), 0.2 * float(some.abs().max().clamp(max=1)))

    def distances_to(pictures: Tensor) -> Tensor:
        def flat(x: Tensor) -> Tensor:
            return (as_images(x).flatten(1) - centre).float()

        queries = flat(pictures)
        parts = [torch.cdist(queries, flat(part)) for part in data.split(2000)]
        return torch.cat(parts, 1).div_(queries.shape[1] ** 0.5)

    def group_of(index: Tensor) -> Tensor:
        return near_duplicates(distances_to(data[index]) / unrelated)

    def closeness(distances: Tensor) -> tuple[Tensor, Tensor]:
        """The distance to the nearest picture over the usual one, and which picture that is."""
        closest, index = distances.min(1)
        same = (distances <= 1.01 * closest[:, None]) | group_of(index)
        usual = usual_distance(distances.masked_fill_(same, torch.inf))
        return closest / usual.nan_to_num(unrelated / 2), index

    parts = [closeness(distances_to(part)) for part in samples.split(300)]
    ratio, index = map(torch.cat, zip(*parts, strict=True))
    bar = COPY_BELOW
    if ((bar / 2 <= ratio) & (ratio < bar)).any() and len(data) >= 100:
        # In doubt, ask how close the training pictures, each left out in turn, come to the rest.
        tried = torch.linspace(0, len(data) - 1, min(len(data), 200)).long().to(data.device)
        left_out, _ = closeness(distances_to(data[tried]).masked_fill_(group_of(tried), torch.inf))
        bar = float(left_out.clamp(bar / 2, bar).quantile(0.05))
    return index, ratio < bar


def near_duplicates(distances: Tensor) -> Tensor:
    """Given one picture's distances to all in each row, the tight group that it belongs to.

    A scene's frames stand apart or in a line, so twice the radius holds at most about twice as
    many. Among pictures that are merely alike, as small digits are, it holds many times more.
    """
    row, column = (distances < 2 * max(RADII)).nonzero(as_tuple=True)
    near = distances[row, column]

    def count_within(radius: float) -> Tensor:
        return row[near < radius].bincount(minlength=len(distances))

    reach = distances.new_full((len(distances),), 0.01)  # equal, but for rounding
    for radius in RADII:
        reach[count_within(2 * radius) <= GROWTH * count_within(radius)] = radius
    return distances < reach[:, None]


def among_rows(samples: Tensor, data: Tensor) -> tuple[Tensor, Tensor]:
    """In few dimensions a new point often falls close to an old one, so the bar is set by the data.

    A copy is twice as close as 99% of the training rows, each left out in turn, come to the rest.
    """
    rows = as_images(data).reshape(len(data), -1)
    low = rows.amin(0).double()
    span = rows.amax(0) - low
    span[span == 0] = torch.inf  # every column counts alike, and a constant one not at all
    row_of = one_of_each(scaled := rows.to(low, copy=True).sub_(low).div_(span))
    distinct = scaled[row_of]

    def closeness(points: Tensor, skip: int = 0) -> tuple[Tensor, Tensor]:
        """The distance to the nearest row over the usual one, and which row that is."""
        distances, order = closest_rows(points, distinct, skip + 1 + NEIGHBOURS)
        return distances[:, skip] / distances[:, skip + 1 :].mean(1), order[:, skip]

    bar = COPY_BELOW
    if len(distinct) > 2:
        left_out, _ = closeness(distinct[:: 1 + len(distinct) // 1000], skip=1)
        bar = min(bar, float(left_out.quantile(0.01)) / 2)
    points = samples.reshape(len(samples), -1).double()
    ratio, which = closeness((points - low) / span)
    index = row_of[which]
    equal = torch.isclose(points, rows[index].double(), rtol=1e-7, atol=0).all(1)
    return index, (ratio < bar) | equal


def one_of_each(rows: Tensor) -> Tensor:
    """Where each different row is. Sorting a random mix of the columns beats sorting whole rows."""
    mix = torch.rand(rows.shape[1], dtype=rows.dtype, generator=torch.Generator().manual_seed(0))
    mix = mix.to(rows.device)
    keys, order = torch.cat([(slab.contiguous() * mix).sum(1) for slab in rows.split(SLAB)]).sort()
    return order[keys.diff(prepend=keys[:1] - 1) > 0]


def closest_rows(points: Tensor, rows: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """For each point, the distances to its k nearest rows in order, and which rows they are.

    The rows are cut into slabs that fit the processor's cache, and only the best score at each
    place in a slab is kept. The k nearest rows must lie at the k best places, and are sought there.
    """
    slabs = [(slab, slab.norm(dim=1).square()) for slab in rows.split(SLAB)]
    starts, k = torch.arange(0, len(rows), SLAB, device=rows.device), min(k, len(rows))
    found = []
    for part in points.split(100):
        best = part.new_full((len(part), len(slabs[0][0])), torch.inf)
        for slab, squares in slabs:  # the score is |row − point|², less the constant |point|²
            best[:, : len(slab)].clamp_(max=torch.addmm(squares, part, slab.T, alpha=-2))
        for point, places in zip(part, best.topk(k, largest=False).indices, strict=True):
            tried = (places[:, None] + starts).flatten()
            tried = tried[tried < len(rows)]
            differences = rows.index_select(0, tried).sub_(point)
            distances, order = differences.norm(dim=1).topk(k, largest=False)
            found.append((distances, tried[order]))
    distances, index = map(torch.stack, zip(*found, strict=True))
    return distances, index


def usual_distance(distances: Tensor) -> Tensor:
    """The mean of the smallest finite distances in each row, or NaN if it has none."""
    smallest = distances.topk(min(NEIGHBOURS, distances.shape[1]), largest=False).values
    return smallest.masked_fill(smallest.isinf(), torch.nan).nanmean(1)


def verdict(found: Nearest) -> str:
    """What `nearest` found, in a sentence or two that claim no more than it tested."""
    copies, total = int(found.is_copy.sum()), len(found.is_copy)
    kind = "picture" if are_pictures(found.images) else "row"
    if not copies:
        missed = "a shifted or mirrored copy" if kind == "picture" else "a loose copy"
        return (
            f"None of {total} samples is a copy of a training {kind}. "
            f"Other samples may be, and {missed} would not be found."
        )
    count = f"{copies} of {total} samples are copies of training {kind}s"
    if copies == 1:
        count = f"1 of {total} samples is a copy of a training {kind}"
    if copies <= total / 20:
        return f"{count}, by their distance. So few can also come that close by chance."
    return (
        f"{count}. A model memorises a small set, or {kind}s that repeat or are nearly equal: "
        "new ones take thousands of different examples."
    )
