// The summary at the top: a panel for each dataset, with a strip plot for each of its rankings.

function renderSummary({ranking: selectedRanking, metric}) {
  const rankings = data.columns.map(index => data.rankings[index])
    .filter(ranking => ranking.metrics.some(({name}) => name === metric.name));
  getElement("summary").hidden = rankings.length < 2;
  getElement("summary-note").textContent =
    `Each dot is a method's ${metric.shortHeading}. Choose a line to see its ranking.`;
  const rankingsByDataset = Map.groupBy(rankings, ranking => ranking.dataset);
  const datasets = new Set(data.rankings.map(ranking => ranking.dataset));  // the main one first
  getElement("summary-panels").replaceChildren(...[...datasets]
    .filter(dataset => rankingsByDataset.has(dataset))
    .map(dataset => createSummaryPanel(rankingsByDataset.get(dataset), metric, selectedRanking)));
}

/** Return a table of `rankings`, which have the same dataset and share an axis. */
function createSummaryPanel(rankings, metric, selectedRanking) {
  const getPlottedRows = ({rows}) =>
    rows.filter(row => row.scores[metric.name] && (!row.reference || row.floor || row.name === "human"));
  const values = rankings.flatMap(getPlottedRows).map(row => row.scores[metric.name].value);
  const axis = createAxis(Math.min(...values), Math.max(...values));
  const header = createElement("tr", {},
    createElement("th", {scope: "col"}, createElement("h3", {}, new Map(data.datasets).get(rankings[0].dataset))),
    createElement("th", {class: "chart", scope: "col", "aria-label": metric.heading}, createTicks(axis, isNarrowScreen() ? 3 : 6)),
    createElement("th", {class: "number", scope: "col"}, "Beat floors"));
  const body = createElement("tbody", {}, rankings.map(ranking =>
    createSummaryRow(ranking, getPlottedRows(ranking), metric, axis, ranking === selectedRanking)));
  return createElement("table", {}, createElement("thead", {}, header), body);
}

function createSummaryRow(ranking, rows, metric, axis, isSelected) {
  const getScore = row => row.scores[metric.name], getPosition = row => axis.toPosition(getScore(row).value);
  const methods = rows.filter(row => !row.reference), floors = rows.filter(row => row.floor);
  const markers = [
    floors.length && createBar("floor-region", 0, Math.max(...floors.map(getPosition))),
    ...rows.filter(row => row.reference && !row.floor).map(row => createMarker("reference-line", getPosition(row))),
    ...methods.toReversed().map(row => populateNode(
      createMarker(joinClassNames({dot: true, beats: getScore(row).beats}), getPosition(row)),
      {title: `${row.label}: ${getScore(row).text}`}, [])),
  ];
  const isTested = ranking.metrics.find(({name}) => name === metric.name).tested;
  const winnerCount = methods.filter(row => getScore(row).beats).length;
  const details = [...new Set([...ranking.qualifiers, ranking.features.join(" / ")])].filter(Boolean);
  const selectRanking = event => {
    event.preventDefault();
    updateView(getRankingParameters(ranking));
    getElement("controls").scrollIntoView({block: "nearest"});
  };
  return createElement("tr", {class: joinClassNames({current: isSelected}), onclick: selectRanking},
    createElement("th", {scope: "row"},
      createElement("a", {id: `summary-${data.rankings.indexOf(ranking)}`, "aria-current": isSelected,
        href: buildFragment(getRankingParameters(ranking))}, ranking.protocol), " ",
      createElement("span", {class: "details"}, details.join(" · "))),
    createElement("td", {class: "chart"}, createElement("div", {class: "track", "aria-hidden": true}, markers)),
    createElement("td", {class: joinClassNames({number: true, value: true, beats: winnerCount})},
      isTested ? `${winnerCount} of ${methods.length}` : "not tested"));
}
