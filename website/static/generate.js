// Each press shows the next recorded run of the chosen digit, and plays it.
{
  const generator = document.getElementById("generator");
  const digit = generator.querySelector("select");
  let presses = 0;

  const show = () => {
    const runs = generator.querySelectorAll(`template[data-digit="${digit.value}"]`);
    const index = presses++ % runs.length;
    generator.querySelector(".run").replaceChildren(runs[index].content.cloneNode(true));
    generator.querySelector(".source span").textContent = `; this is number ${index + 1}`;
  };
  generator.querySelector("button").onclick = digit.onchange = () => {
    show();
    generator.querySelector(".run button").click();
  };
  digit.value = "3";
  show();
}
