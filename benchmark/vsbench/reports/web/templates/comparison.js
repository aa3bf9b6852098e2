// The comparison of two rows. Python has tested each pair; this script only looks the result up.

/** Return the two rows that the URL selects. The defaults are the best two on `metric`. */
function getComparedRows({ranking, metric, compared}) {
  const rows = listComparableRows(ranking, metric);
  const [first, second] = compared.map(title => rows.find(row => row.title === title));
  const firstRow = first ?? rows.find(row => row !== second);
  return [firstRow, second ?? rows.find(row => row !== firstRow)];
}

const listComparableRows = (ranking, metric) =>
  sortRankingRows(ranking, metric).filter(row => row.scores[metric.name]);

function renderComparison(view) {
  const {ranking, metric} = view, rows = ranking ? listComparableRows(ranking, metric) : [];
  getElement("comparison").hidden = rows.length < 2;
  if (rows.length < 2) return;

  const pair = getComparedRows(view), options = rows.map(row => [row.title, row.label]);
  updateSelect("compare-a", options, pair[0].title);
  updateSelect("compare-b", options, pair[1].title);
  const indices = pair.map(row => ranking.rows.indexOf(row));
  const result = metric.comparisons.find(([higher, lower]) => indices.includes(higher) && indices.includes(lower));
  const [higher, lower] = result?.slice(0, 2).map(index => ranking.rows[index]) ?? pair;
  getElement("comparison-result").replaceChildren(
    ...result ? createComparisonResult(higher, lower, metric, result.slice(2)) : [createMissingResult(pair)]);
  getElement("comparison-command").textContent =
    `vsbench compare ${higher.argument} ${lower.argument} ${ranking.compareOptions} --metric ${metric.name}`;
}

function createMissingResult([first, second]) {
  return createElement("p", {}, first === second ? "Choose two different rows."
    : `This pair was not tested. The page tests the best ${data.maxComparedMethods} methods of a ranking, ` +
      "on at least two shared videos.");
}

function createComparisonResult(higher, lower, metric, [difference, low, high, p, isSignificant]) {
  const verdict = isSignificant
    ? `${higher.label} is significantly higher than ${lower.label} on ${metric.shortHeading}`
    : `No significant difference on ${metric.shortHeading}`;
  const axis = createAxis(Math.min(0, low), Number(high));
  const track = createElement("div", {class: joinClassNames({track: true, beats: isSignificant})},
    createMarker("reference-line", axis.toPosition(0)),
    createBar("bar", axis.toPosition(low), axis.toPosition(high)),
    createMarker("dot", axis.toPosition(difference)));
  const caveats = [higher, lower].filter(row => row.notes).map(row => `${row.label}: ${row.notes}.`);
  return [
    createElement("div", {},
      createElement("h3", {id: "comparison-verdict"}, verdict),
      createElement("p", {id: "comparison-difference"}, `${higher.label} − ${lower.label} = `,
        createElement("b", {}, difference), `, 95% interval ${low} to ${high}, p = ${p}`),
      createElement("p", {class: "flag"}, caveats.join(" "))),
    createElement("div", {id: "comparison-chart", "aria-hidden": true},
      createElement("div", {}, track), createTicks(axis, 5)),
  ];
}
