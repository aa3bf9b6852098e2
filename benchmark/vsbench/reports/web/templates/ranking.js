// The selected ranking: its verdict, its conditions and its table.

function renderRanking(view) {
  const {ranking, metric} = view;
  const datasetTitle = new Map(data.datasets).get(view.dataset);
  const protocolDescription = new Map(data.protocols).get(view.protocol);
  getElement("task").replaceChildren(
    createElement("b", {}, ranking?.title ?? `${datasetTitle}, ${view.protocol}`),
    ranking?.qualifiers.length ? ` (${ranking.qualifiers.join(", ")})` : "",
    protocolDescription && `: ${protocolDescription}`);
  getElement("measured").hidden = !ranking;
  getElement("disclosures").replaceChildren(...(ranking ? metric.disclosures : [])
    .map(text => createElement("p", {}, createElement("b", {}, "Disclosure"), ` for ${text}`)));
  getElement("variants").replaceChildren(...renderCodeSpans(data.variantsNote));
  renderOtherMatches(view);
  if (!ranking) {
    const datasetRankings = data.rankings.filter(({dataset}) => dataset === view.dataset);
    const links = createRankingLinks(datasetRankings.length ? datasetRankings : data.rankings);
    getElement("headline").textContent = "Nothing has been measured here";
    getElement("verdict").replaceChildren("There are runs on ", ...links, ". What papers report is below.");
    return;
  }
  getElement("headline").textContent = metric.headline;
  getElement("verdict").replaceChildren(...renderCodeSpans(metric.verdict));
  getElement("metric-description").textContent = metric.description;
  for (const item of getElement("legend").querySelectorAll(".test")) item.hidden = !metric.tested;
  getElement("notes").replaceChildren(...ranking.notes.map(note => createElement("p", {}, note)));
  renderConditions(ranking.conditions);
  renderTable(view);
}

function renderConditions(conditions) {
  getElement("conditions").replaceChildren(...conditions.map(({name, value, meaning, caution}) =>
    createElement("div", {class: joinClassNames({caution})},
      createElement("dt", {}, name),
      createElement("dd", {}, createElement("b", {}, value), createElement("span", {}, meaning)))));
  getElement("condition-descriptions").textContent =
    conditions.filter(({meaning}) => meaning).map(({name, meaning}) => `${name}: ${meaning}`).join(" ");
}

/** Return `text` as nodes, with each vsbench command in backticks as a code element. */
const renderCodeSpans = text => text.split(/`(vsbench [^`]+)`/)
  .map((part, index) => index % 2 ? createElement("code", {}, part) : part);

/** Return a link to each of `rankings`, separated by semicolons. */
function createRankingLinks(rankings) {
  return joinNodes(rankings.map(ranking => {
    const text = ranking.qualifiers.length ? `${ranking.title} (${ranking.qualifiers.join(", ")})` : ranking.title;
    return createElement("a", {href: buildFragment(getRankingParameters(ranking))}, text);
  }), "; ");
}

/** Report where `query` matches: this ranking's rows, other rankings' methods and published rows. */
function renderOtherMatches({ranking, query}) {
  if (!query.trim()) return getElement("other-matches").replaceChildren();
  const findMatches = ({rows}) => rows.filter(row => isMatchingRow(row, query));
  const matches = ranking ? findMatches(ranking) : [], references = matches.filter(row => row.reference);
  const otherRankings = data.rankings.filter(other => other !== ranking && findMatches(other).some(row => !row.reference));
  const publishedLinks = createPublishedLinks(query);
  const sentences = [
    !matches.length && [`No row in this ranking matches “${query}”.`],
    references.length && [`Reference rows: ${references.map(row => row.name).join(", ")}.`],
    otherRankings.length && [matches.length ? "Also in " : "Found in ", ...createRankingLinks(otherRankings), "."],
    publishedLinks.length && ["Published figures: ", ...joinNodes(publishedLinks, "; "), "."],
  ];
  getElement("other-matches").replaceChildren(...joinNodes(sentences.filter(Boolean), " ").flat());
}

function renderTable(view) {
  const {ranking, metric} = view, chart = buildChart(ranking, metric);
  const columns = {
    chart,
    otherMetrics: ranking.metrics.filter(other => other !== metric),
    costs: data.costs.filter(([name]) => ranking.rows.some(row => !row.reference && row.costs[name])),
  };
  const rows = [
    ...sortTableRows(view).filter(row => isMatchingRow(row, view.query)),
    ...ranking.rows.filter(row => row.reference),
  ];
  const table = getElement("table");
  table.replaceChildren(createElement("thead", {}, createTableHeader(view, columns)));
  // A cell that spanned the columns that a narrow screen hides would add empty ones.
  const columnCount = [...table.rows[0].cells].filter(cell => getComputedStyle(cell).display !== "none").length;
  const createRows = row => row.reference || !view.expanded.includes(row.title)
    ? [createTableRow(row, view, columns)]
    : [createTableRow(row, view, columns), createDetailsRow(row, view, columnCount)];
  table.append(...groupRows(rows).map(([title, members]) => createElement("tbody", {},
    title && createGroupHeader(title, 3, createChartCell(chart)),
    members.flatMap(createRows))));
  const lineDescriptions = chart.lines.filter(({row}) => !row.floor).map(({row}) => `${row.name}: ${row.description}`);
  getElement("reference-lines").replaceChildren(
    ...lineDescriptions.length ? [createElement("span", {class: "swatch dashed"}), lineDescriptions.join("; ")] : []);
  arrangeLabels(table.querySelector(".labels"));
}

function createTableHeader({metric, sort: sortText}, {chart, otherMetrics, costs}) {
  const sort = parseRankingSort(sortText);
  const createHeader = (name, heading, className) =>
    createSortHeader({parameter: "sort", sort, name, className, id: `by-${name || metric.name}`}, heading);
  return createElement("tr", {},
    createElement("th", {class: "rank", scope: "col", "aria-label": "Rank"}, "#"),
    createHeader("method", "Method", "name"),
    createHeader("", metric.heading, "number score"),
    createChartHeader(chart, metric),
    otherMetrics.map(({name, description, heading}) => createElement("th", {class: "number extra", scope: "col"},
      createElement("button", {id: `by-${name}`, type: "button", title: description,
        onclick: () => updateView({metric: name, sort: null})}, heading))),
    costs.map(([name, heading]) => createHeader(name, heading, "number cost")));
}

function createTableRow(row, view, {chart, otherMetrics, costs}) {
  const score = row.scores[view.metric.name];
  const isMatch = row.reference && view.query.trim() && isMatchingRow(row, view.query);
  const classNames = joinClassNames({beats: score?.beats, top: score?.top, reference: row.reference, match: isMatch});
  return createElement("tr", {class: classNames},
    createElement("td", {class: "rank"}, score?.rank && String(score.rank)),
    createNameCell(row, view),
    createElement("td", {class: "number score"}, createScoreElement(score), " ",
      createElement("span", {class: "spread"}, score?.spread)),
    createChartCell(chart, score),
    otherMetrics.map(({name}) => createElement("td", {class: "number extra", title: row.scores[name]?.spread},
      createScoreElement(row.scores[name]))),
    costs.map(([name]) => createElement("td", {class: "number cost"},
      row.reference ? "" : row.costs[name]?.text ?? "–")));
}

function createNameCell(row, view) {
  const costs = data.costs.filter(([name]) => !row.reference && row.costs[name])
    .map(([name]) => createElement("span", {}, row.costs[name].compactText));
  return createElement("th", {class: "name", scope: "row"}, joinNodes([
    row.reference ? createElement("span", {class: "method"}, row.name) : createRowToggle(row, view),
    view.ranking.features.length > 1 && row.features && createElement("span", {class: "features"}, row.features),
    createElement("span", {class: "details"}, joinNodes(row.details.map(text => createElement("span", {}, text)), " · ")),
    row.notes && createElement("span", {class: "flag"}, row.notes),
    costs.length && createElement("span", {class: "inline-costs"}, joinNodes(costs, " · ")),
  ].filter(Boolean), " "));
}

const createGroupHeader = (title, columnCount, ...cells) =>
  createElement("tr", {class: "group"}, createElement("th", {colspan: columnCount, scope: "rowgroup"}, title), cells);

function createScoreElement(score) {
  return createElement(score?.top ? "strong" : "span", {class: joinClassNames({value: true, beats: score?.beats})},
    score?.text ?? "–", createElement("span", {class: "star"}, score?.beats && "*"));
}

/** Parse the ranking table's sort parameter. The metric's column, which is the default, is "". */
function parseRankingSort(text) {
  const namedColumns = ["method", ...data.costs.map(([name]) => name)];
  const sort = parseSortParameter(text, namedColumns);
  return {...sort, column: namedColumns.includes(sort.column) ? sort.column : ""};
}

function sortTableRows({ranking, metric, sort}) {
  const {column, isAscending} = parseRankingSort(sort);
  const getKey = row => {
    if (column === "method") return row.title;
    return (column ? row.costs[column] : row.scores[metric.name])?.value;
  };
  return sortRows(sortMethodRows(ranking, metric), getKey, isAscending);
}
