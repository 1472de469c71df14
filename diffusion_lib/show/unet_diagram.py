"""A diagram of a small U-Net, with the shape of the image at every step."""

from diffusion_lib.show.pictures import Picture, canvas, snapshot
from diffusion_lib.show.style import GOLD, GREY, INK, PURPLE

Place = tuple[float, float]


def unet_diagram(narrow: int, wide: int) -> Picture:
    """For digits, with `narrow` channels at 14 × 14 and `wide` channels at 7 × 7."""
    full, half, quarter = "1 × 28 × 28", f"{narrow} × 14 × 14", f"{wide} × 7 × 7"
    with canvas(7.4, 3.9) as sheet:
        axes = sheet.subplots()
        axes.set(xlim=(-1.1, 9.1), ylim=(-1.15, 4.5))
        axes.axis("off")

        def box(place: Place, text: str, colour: str) -> None:
            frame = dict(boxstyle="round,pad=0.45", facecolor="white", edgecolor=colour, lw=2)
            axes.text(*place, text, ha="center", va="center", color=INK, bbox=frame)

        def arrow(start: Place, end: Place, colour: str = INK, style: str = "-") -> None:
            line = dict(arrowstyle="-|>", color=colour, lw=1.6, linestyle=style)
            axes.annotate("", end, start, arrowprops=line)

        def words(place: Place, text: str, side: str = "center") -> None:
            axes.text(*place, text, ha=side, va="center", color=INK)

        box((0, 4), f"noisy image\n{full}", GREY)
        box((1.1, 2), f"down block\n{half}", GOLD)
        box((4, 0), f"middle block\n{quarter}", GOLD)
        box((6.9, 2), f"up block\n{half}", GOLD)
        box((8, 4), f"answer\n{full}", GREY)
        arrow((0.25, 3.5), (0.85, 2.5))
        arrow((1.5, 1.5), (3.15, 0.3))
        arrow((4.85, 0.3), (5.3, 1.75))
        arrow((2.0, 2), (5.15, 2), PURPLE, "--")
        arrow((5.55, 2), (6.05, 2))
        arrow((7.15, 2.5), (7.75, 3.5))
        axes.text(5.35, 2, "+", ha="center", va="center", bbox=dict(boxstyle="circle", fc="white"))
        words((0.75, 3.05), "stem: halve", "left")
        words((2.15, 0.7), "shrink: halve", "right")
        words((5.25, 0.9), "grow: double", "left")
        words((7.25, 3.05), "head: double", "right")
        words((3.55, 2.25), "skip: a copy")
        words(
            (4, -0.95), "Shapes are channels × rows × columns. Each block also gets the condition."
        )
        image = snapshot(sheet)
    alt = (
        f"A U. The image, {full}, is halved to {half} for the down block, and to {quarter} for the "
        "middle block. It is doubled, a copy of the down block's result is added, and after the up "
        "block it is doubled again."
    )
    return Picture(image, alt)
