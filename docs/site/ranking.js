// Ranks the search's results. Sphinx's own ranking gives a page with one of the query's words in
// any heading as much as the section whose heading is the whole query.
var Scorer = {
  score: ([page, , , , score, , kind]) => {
    if (page === "CHANGELOG" || page === "CONTRIBUTING") return score / 2;
    return kind === "title" ? score + 15 : score;
  },
  title: 15,
  partialTitle: 7,
  term: 5,
  partialTerm: 2,
  // A name in the API leads only if it is the query: "CHM" is also a part of "benchmark".
  objNameMatch: 25,
  objPartialMatch: 1,
  objPrio: {},
  objPrioDefault: 0,
};
