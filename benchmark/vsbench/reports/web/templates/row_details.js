// The details of an expanded row: its scores, disclosures, cost, config and command.

/** Return the button that expands or collapses `row`. */
function createRowToggle(row, {ranking, expanded}) {
  const isExpanded = expanded.includes(row.title);
  const titles = isExpanded ? expanded.filter(title => title !== row.title) : [...expanded, row.title];
  return createElement("button", {id: `row-${ranking.rows.indexOf(row)}`, class: "method", type: "button",
    "aria-expanded": String(isExpanded), onclick: () => updateView({open: titles})}, row.name);
}

function createDetailsRow(row, view, columnCount) {
  const scoreTexts = view.ranking.metrics.filter(({name}) => row.scores[name])
    .map(({name, heading}) => `${heading} ${row.scores[name].text} ${row.scores[name].spread}`.trim());
  const createEntry = ([term, lines, isCode]) => [
    createElement("dt", {}, term),
    createElement("dd", {}, lines.map(line => createElement(isCode ? "code" : "div", {}, line))),
  ];
  const compareRow = () => {
    updateView({a: row.title, b: null});
    scrollToSection("comparison");
  };
  return createElement("tr", {class: "row-details"}, createElement("td", {colspan: columnCount},
    createElement("dl", {}, [["Scores", [scoreTexts.join(" · ")]], ...row.entries].flatMap(createEntry)),
    createElement("button", {class: "link", type: "button", onclick: compareRow}, "Compare with another row")));
}
