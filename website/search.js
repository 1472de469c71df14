// Sphinx runs this after its own search script. search.py spells the index's words the same way.
{
  const split = splitQuery;
  const words = (text) =>
    split(
      text
        .toLowerCase()
        .normalize("NFD")
        .replace(/[\u0300-\u036f]/g, "")
        .replace(/(\w{3})iz(?=e|ing|ation)/g, "$1is"),
    );
  const phrase = (text) => ` ${words(text).join(" ")} `;
  let query = "";

  splitQuery = (text) => words((query = text));

  // A page that is named after the query comes first. Of equals, a lesson does.
  Scorer.score = ([page, title, anchor, , score]) =>
    score + 100 * (!anchor && phrase(title).includes(phrase(query))) + page.startsWith("notebooks/");
}
