// The overview tables: one for each feature set, with a column for each ranking that uses it.

function renderOverview(view) {
  const tables = data.overviews.map((overview, index) => createOverview(view, overview, index));
  getElement("overview").hidden = !tables.length;
  getElement("overview-note").textContent = `${view.metric.shortHeading} of each method across rankings. ` +
    "Each column has its own conditions and tests. Choose its heading to sort by it.";
  getElement("matrices").replaceChildren(...tables);
}

function createOverview({ranking: selectedRanking, metric, query, overviewSort}, overview, overviewIndex) {
  const columns = overview.columns.map(index => ({name: String(index), ranking: data.rankings[index]}));
  const rows = overview.rows
    .map(row => ({...row, cells: row.cells.map((index, column) => columns[column].ranking.rows[index])}))
    .filter(({cells}) => cells.some(cell => cell?.scores[metric.name]))
    .filter(({cells}) => cells.some(cell => cell && (cell.reference || isMatchingRow(cell, query))));

  const sort = parseSortParameter(overviewSort, ["method"]);
  const sortIndex = columns.findIndex(({name}) => name === sort.column);
  const getKey = row => sort.column === "method" ? row.title : row.cells[sortIndex]?.scores[metric.name]?.value;
  const sortedRows = sortRows(rows, getKey, sort.isAscending);

  const getCellClass = ranking => joinClassNames({number: true, current: ranking === selectedRanking});
  const createHeader = (name, className, ...heading) => createSortHeader(
    {parameter: "overview-sort", sort, name, className, id: `overview-${overviewIndex}-${name}`}, ...heading);
  const header = createElement("tr", {},
    createHeader("method", null, "Method"),
    columns.map(({name, ranking}) => createHeader(name, getCellClass(ranking),
      createElement("span", {class: "line"}, ranking.datasetTitle), " ", ranking.protocol, " ",
      createElement("span", {class: "details line"}, ranking.qualifiers.filter(text => text !== overview.features).join(", ")))));
  const createRow = ({title, cells}) => createElement("tr", {},
    createElement("th", {scope: "row"}, title),
    columns.map(({ranking}, index) =>
      createElement("td", {class: getCellClass(ranking)}, createScoreElement(cells[index]?.scores[metric.name]))));
  const bodies = groupRows(sortedRows).map(([title, members]) =>
    createElement("tbody", {}, title && createGroupHeader(title, 1), members.map(createRow)));
  const title = overview.features ? `Features: ${overview.features}` : data.overviews.length > 1 && "Other features";
  return createElement("div", {class: "scroll", tabindex: 0, role: "region", "aria-label": title || "Overview"},
    title && createElement("h3", {}, title),
    createElement("table", {class: "wide"}, createElement("thead", {}, header), bodies));
}
