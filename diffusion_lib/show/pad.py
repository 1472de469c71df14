"""The pad: a control to draw on with a mouse, a finger or the arrow keys."""

from collections.abc import Mapping, Sequence
from typing import Any

import anywidget
import traitlets

from diffusion_lib.runtime.arguments import choose
from diffusion_lib.show.drawings import DIGITS, PEN_WIDTHS, SHAPES, Drawing, Stroke
from diffusion_lib.show.style import GOLD, INK

COLOURS = {"line": INK, "ink": "white", "mask": f"{GOLD}B0"}
STYLE = """
.dl-pad { display: flex; flex-wrap: wrap; gap: 4px 8px; margin: 2px 16px 4px 2px }
.dl-pad { color: var(--jp-widgets-color, inherit); font-size: 13px }
.dl-pad svg { width: 224px; height: 224px; border: 1px solid #777; cursor: crosshair }
.dl-pad svg { display: block; touch-action: none; user-select: none }
.dl-pad svg:focus-visible { outline: 2px solid #56B4E9 }
.dl-pad path { fill: none; stroke-linecap: round; stroke-linejoin: round }
.dl-pad .dl-tools { display: flex; flex-direction: column; gap: 3px; width: 88px }
.dl-pad .dl-tools button { width: 100%; margin: 0 }
.dl-pad .dl-tools [aria-pressed=true] { background: #0072B2; color: white }
.dl-pad .dl-keys { display: none; flex-basis: 100%; width: 0 }
.dl-pad circle { display: none; stroke: #0072B2; stroke-width: 0.02; fill: #56B4E9 }
.dl-pad.dl-typing :is(circle, .dl-keys) { display: block }
"""
SCRIPT = """
const KEYS = 'The arrow keys move the pen. Space puts it down, and lifts it.';
const ARROWS = {ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1]};
const onPad = number => Math.round(1000 * Math.max(-1, Math.min(1, number))) / 1000;

function render({model, el}) {
  const pens = model.get('pens'), digit = 'ink' in pens;
  el.classList.add('dl-pad');
  el.innerHTML = `
    <svg viewBox="-1 -1 2 2" tabindex="0" role="application" data-lm-suppress-shortcuts="true"
      style="background: ${digit ? 'black' : 'white'}"><g transform="scale(1 -1)">
      <path d="${digit ? 'M-.71 -.71H.71V.71H-.71Z' : 'M-1 0H1M0 -1V1'}"
        stroke="#999" stroke-width="0.006" stroke-dasharray="0.03"/>
      <g class="dl-strokes"></g><circle r="0.04"/></g></svg>
    <div class="dl-tools"><b></b></div><div class="dl-keys">${KEYS}</div>`;
  const [sheet, ink, cursor, tools, title] =
    ['svg', '.dl-strokes', 'circle', '.dl-tools', 'b'].map(part => el.querySelector(part));
  title.textContent = model.get('description');
  sheet.setAttribute('aria-label', `Drawing pad: ${title.textContent}. ${KEYS}`);

  // `stroke` is the one being drawn, and `holder` the pointer or the keyboard that draws it.
  let strokes, stroke, holder, timer, pen, at = [0, 0];
  const paint = () => {
    ink.innerHTML = Object.entries(pens).flatMap(([name, {width, colour}]) => {
      const lines = [...strokes, ...(stroke ? [stroke] : [])].filter(([used]) => used == name)
        .map(([, path]) => `M${path[0]}L${path.join('L')}`);
      return `<path d="${lines.join('')}" stroke="${colour}" stroke-width="${width}"/>`;
    }).join('');
    cursor.setAttribute('transform', `translate(${at})`);
  };
  const send = () => { model.set('value', strokes); model.save_changes(); };
  const change = (to, seconds) => {
    strokes = to, stroke = holder = undefined;
    paint();
    clearTimeout(timer);
    timer = setTimeout(send, 1000 * seconds);
  };
  const press = by => { clearTimeout(timer); holder = by; stroke = [pen, [at]]; paint(); };
  const move = to => { at = to.map(onPad); stroke?.[1].push(at); paint(); };
  const lift = by => { if (holder === by) change([...strokes, stroke], model.get('pause')); };

  const place = ({clientX, clientY}) => {
    const {left, top, width, height} = sheet.getBoundingClientRect();
    return [2 * (clientX - left) / width - 1, 1 - 2 * (clientY - top) / height];
  };
  sheet.onpointerdown = event => {
    lift('keys');
    if (event.button != 0 || stroke) return;  // a second finger draws nothing
    el.classList.remove('dl-typing');
    sheet.setPointerCapture(event.pointerId);
    move(place(event));
    press(event.pointerId);
  };
  sheet.onpointermove = event => { if (holder === event.pointerId) move(place(event)); };
  sheet.onpointerup = sheet.onpointercancel = event => lift(event.pointerId);
  sheet.onfocus = () => el.classList.toggle('dl-typing', sheet.matches(':focus-visible'));
  sheet.onblur = () => { lift('keys'); el.classList.remove('dl-typing'); };
  sheet.onkeydown = event => {
    if (event.key in ARROWS) move(at.map((old, axis) => old + 0.1 * ARROWS[event.key][axis]));
    else if (event.key != ' ') return;
    else if (!event.repeat) stroke ? lift('keys') : press('keys');
    el.classList.add('dl-typing');
    event.preventDefault();
  };

  const button = (text, onclick) => tools.appendChild(Object.assign(
    document.createElement('button'),
    {textContent: text, className: 'jupyter-widgets jupyter-button', onclick}));
  const names = Object.keys(pens);
  const choices = names.length > 1 ? names.map(name => button(name, () => take(name))) : [];
  const take = name => {
    pen = name;
    for (const choice of choices) choice.ariaPressed = choice.textContent == name;
  };
  take(names[0]);
  button('Undo', () => change(strokes.slice(0, -1), model.get('pause')));
  button('Clear', () => { take(names[0]); change([], 0); });
  tools.append('examples');
  for (const [name, example] of Object.entries(model.get('examples')))
    button(name, () => change(example, 0));

  const follow = () => { strokes = model.get('value'); paint(); };
  model.on('change:value', follow);
  follow();
  return () => clearTimeout(timer);
}
export default {render};
"""


def to_json(drawing: Drawing, widget: object = None) -> list[Any]:
    return [[pen, [list(point) for point in path]] for pen, path in drawing.strokes]


def from_json(strokes: list[Any], widget: object = None) -> Drawing:
    return Drawing(tuple(Stroke(pen, tuple(map(tuple, path))) for pen, path in strokes))


class Pad(anywidget.AnyWidget):
    """Its `value` is a `Drawing`, which changes once the pen has been up for `pause` seconds."""

    _esm, _css = SCRIPT, STYLE
    value = traitlets.Instance(Drawing, ()).tag(sync=True, to_json=to_json, from_json=from_json)
    description = traitlets.Unicode().tag(sync=True)
    pause = traitlets.Float(min=0).tag(sync=True)
    pens = traitlets.Dict().tag(sync=True)
    examples = traitlets.Dict().tag(sync=True)


def pad(example: str, examples: Mapping[str, Drawing], pens: Sequence[str], pause: float) -> Pad:
    return Pad(
        value=choose("example", example, examples),
        examples={name: to_json(drawing) for name, drawing in examples.items()},
        pens={pen: {"width": PEN_WIDTHS[pen], "colour": COLOURS[pen]} for pen in pens},
        pause=pause,
    )


def shape_pad(example: str = "face") -> Pad:
    """A control for `explore`, to draw a shape on. Read its value with `.points(n)`.

    It starts as "face", "ring", "star" or "cross". After a stroke it waits a second for the next.
    """
    return pad(example, SHAPES, ["line"], pause=1.0)


def digit_pad(example: str = "three") -> Pad:
    """A control for `explore`, to draw a digit and a mask on. It starts as "three" or "seven".

    Read its value with `.coverage("ink")` and `.coverage("mask")`.
    """
    return pad(example, DIGITS, ["ink", "mask"], pause=0.0)
