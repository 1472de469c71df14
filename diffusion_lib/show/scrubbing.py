"""The scrubber: frames that are already computed, played by the browser with no kernel.

Each track is one tall image of all its frames. The slider only moves a window over it.
"""

import html
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from matplotlib import rc_context
from PIL import Image
from torch import Tensor

from diffusion_lib.samplers import State
from diffusion_lib.show.grids import grid_picture, labelled
from diffusion_lib.show.lettering import make_drawable
from diffusion_lib.show.panels import Panel
from diffusion_lib.show.pictures import Picture, canvas, img, snapshot
from diffusion_lib.show.style import INK, LEAST_ZOOM, ZOOM

# Or JupyterLab takes the arrow keys. It must be on the control itself, not on a parent.
OWN_KEYS = 'data-lm-suppress-shortcuts="true"'
MOVE = """
const box = this.closest('.dl-scrubber'), caption = JSON.parse(this.dataset.captions)[this.value];
for (const track of box.querySelectorAll('img'))
  track.style.objectPosition = '0 ' + 100 * this.value / Math.max(1, this.max) + '%';
box.querySelector('output').textContent = caption;
this.setAttribute('aria-valuetext', caption);
"""
PLAY = """
const slider = this.nextElementSibling, move = to => { slider.value = to; slider.oninput(); };
const stop = () => { clearInterval(this.timer); this.timer = 0; this.textContent = 'Play'; };
if (this.timer) return stop();
if (slider.value == slider.max) move(0);
this.textContent = 'Pause';
slider.onpointerdown = slider.onkeydown = stop;
this.timer = setInterval(() => {
  move(+slider.value + 1);
  if (slider.value == slider.max) stop();
}, Math.min(400, 3000 / slider.max));
"""


@dataclass(frozen=True)
class Track:
    """One picture that changes with the slider."""

    title: str
    frames: list[Image.Image]
    zoom: int | None = None  # for pixels that are to stay square; None for a plot

    def html(self, position: float, alt: str, crowded: bool) -> str:
        """Tracks shrink to share a row. `crowded` ones also shrink with the window."""
        width, height = self.frames[0].size
        sheet = Image.new(self.frames[0].mode, (width, height * len(self.frames)))
        for index, frame in enumerate(self.frames):
            sheet.paste(frame, (0, height * index))
        full = round(width * (self.zoom or ZOOM))
        least = max(full // 2, min(full, 110)) if self.zoom else round(width * LEAST_ZOOM)
        most = f"clamp({least}px,{full / 12:.1f}vw,{full}px)" if crowded else f"{full}px"
        style = (
            f"display:block;width:{full}px;max-width:100%;aspect-ratio:{width}/{height};"
            f"object-fit:cover;object-position:0 {position:.4%};"
            f"image-rendering:{'pixelated' if self.zoom else 'auto'}"
        )
        return (
            f'<div style="flex:1 1 {least}px;min-width:0;max-width:{most}">'
            f'<div style="min-height:1.5em">{html.escape(self.title)}</div>'
            f"{img(sheet, alt, style)}</div>"
        )

    def still(self, index: int) -> Image.Image:
        frame = self.frames[index]
        if not self.zoom:
            return frame.resize((frame.width * 3 // 4, frame.height * 3 // 4))
        zoom = min(self.zoom, 4 if frame.width < 40 else 2)
        return frame.resize((frame.width * zoom, frame.height * zoom), Image.Resampling.NEAREST)


def strip(title: str, frames: Iterable[Tensor], columns: int = 10) -> Track:
    """A track of images: for each frame, a batch (N, C, H, W) in [−1, 1], `columns` to a row."""
    pictures = [grid_picture(images, columns) for images in frames]
    width = pictures[0].width
    return Track(title, pictures, 6 if width < 40 else 3 if width < 130 else 2)


def film(title: str, panels: Iterable[Panel], width: float = 2.9) -> Track:
    """A track of plots, `width` inches wide: one panel for each frame."""
    frames = []
    with canvas(width, 2.7) as sheet, rc_context({"legend.loc": "upper right"}):
        axes = sheet.subplots()
        for panel in panels:
            axes.clear()
            panel(axes)
            make_drawable(sheet)
            frames.append(snapshot(sheet))
            sheet.set_layout_engine("none")  # keep the first frame's layout, so nothing jitters
    return Track(title, frames)


@dataclass(frozen=True, repr=False)
class Scrubber:
    tracks: Sequence[Track]
    captions: Sequence[str]
    alt: str
    start: int

    def html(self) -> str:
        position = self.start / max(1, len(self.captions) - 1)
        tracks = "".join(
            track.html(position, f"{track.title}. {self.alt}", crowded=len(self.tracks) > 2)
            for track in self.tracks
        )
        caption = html.escape(self.captions[self.start])
        return (
            f'<div class="dl-scrubber" style="background:white;color:{INK};padding:8px 12px;'
            'width:fit-content;max-width:100%;box-sizing:border-box;font:14px/1.5 sans-serif">'
            # However many rows the tracks take, the slider stays on the screen with them.
            '<div style="display:flex;flex-wrap:wrap;align-items:flex-end;gap:4px 14px;'
            f'max-height:max(460px,100vh - 200px);overflow-y:auto">{tracks}</div>'
            '<div style="display:flex;gap:10px;margin-top:8px">'
            f'<button style="width:5em" {OWN_KEYS} onclick="{html.escape(PLAY)}">Play</button>'
            f'<input type="range" min="0" max="{len(self.captions) - 1}" value="{self.start}" '
            f'aria-label="frame" style="flex:1;min-width:0" {OWN_KEYS} '
            f'data-captions="{html.escape(json.dumps(list(self.captions)))}" '
            f'oninput="{html.escape(MOVE)}"></div>'
            '<output style="display:block;width:0;min-width:100%;min-height:1.5em;'
            f'white-space:pre-wrap">{caption}</output></div>'
        )

    @cached_property
    def poster(self) -> Picture:
        """A few frames at once, for a reader who cannot drag."""
        widest = max(track.still(0).width for track in self.tracks)
        wide = any(track.frames[0].width > 2.5 * track.frames[0].height for track in self.tracks)
        count = 6 if wide else max(3, min(8, 1080 // widest))
        keys = torch.linspace(0, len(self.captions) - 1, count).round().int().unique().tolist()
        titles = [track.title for track in self.tracks]
        captions = [self.captions[key].split(",")[0] for key in keys]
        cells = [[track.still(key) for key in keys] for track in self.tracks]
        if wide:
            return Picture(labelled(list(zip(*cells, strict=True)), captions, titles, 10), self.alt)
        return Picture(labelled(cells, titles, captions, 6), self.alt)

    def _repr_mimebundle_(self, **options: object) -> dict[str, str]:
        # Where scripts may run, the poster swaps itself for the scrubber. Elsewhere it stays.
        live = html.escape(self.html())
        return self.poster.bundle(f'data-live="{live}" onload="this.outerHTML=this.dataset.live"')


def scrubber(*tracks: Track, captions: Iterable[str], alt: str, start: int = 0) -> Scrubber:
    """Tracks under one slider, which begins at frame `start`, with a caption for each frame."""
    captions = list(captions)
    if not tracks or any(len(track.frames) != len(captions) for track in tracks):
        raise ValueError(f"every track needs one frame for each of the {len(captions)} captions")
    return Scrubber(tracks, captions, alt, start % len(captions))


def caption_of(state: State) -> str:
    if state.level.noise == 0:
        return "finished"
    return (
        f"t = {state.level.t:.0f}, {state.level.signal:.2f} signal + {state.level.noise:.2f} noise"
    )


def replay(states: Sequence[State], *, alt: str, columns: int = 10, start: int = -1) -> Scrubber:
    """A sampler's run: the noisy images beside the denoiser's estimate of the clean ones."""
    return scrubber(
        strip("noisy image", (state.x for state in states), columns),
        strip("estimate of x0", (state.estimate.x0 for state in states), columns),
        captions=map(caption_of, states),
        alt=alt,
        start=start,
    )
