// Each slide's content grows to fill its stage, and the keys work a scrubber without the mouse.
addEventListener("load", async () => {
  const here = (selector) => Reveal.getCurrentSlide().querySelector(selector);

  const fit = () => {
    const stage = here(".stage"), content = stage?.firstElementChild;
    if (!content) return;
    const room = [stage.clientWidth / content.offsetWidth, stage.clientHeight / content.offsetHeight];
    content.style.scale = Math.min(3, ...room);
  };
  const scrub = (frames) => () => {
    const slider = here("input");
    slider?.stepUp(frames);
    slider?.oninput();
  };

  Reveal.configure({
    keyboard: { 38: scrub(1), 40: scrub(-1), 13: () => here("button")?.click() },
  });
  // A control that kept the focus would swallow the keys of a presenter's clicker.
  addEventListener("click", () => document.activeElement.blur());
  Reveal.on("slidechanged", fit);
  await MathJax.startup.promise;
  const resized = new ResizeObserver(fit); // a poster turns into its scrubber when it has loaded
  for (const content of document.querySelectorAll(".stage > div")) resized.observe(content);
});
