// The tables of published scores. The template renders them; this script only reorders and highlights.

const publishedTables = [...getElement("published").querySelectorAll("details")].map(element => ({
  element, ...element.dataset,
  headings: [...element.querySelectorAll("thead th")].map(cell => ({text: cell.textContent, className: cell.className})),
  rows: [...element.querySelectorAll("tbody tr")],
}));
let lastRenderedState = "";

/** Return the rows of `table` whose method or citation contains the words of `query`. */
const findPublishedRows = (table, query) => query.trim()
  ? table.rows.filter(row => matchesQuery(`${row.cells[0].textContent} ${row.lastElementChild.textContent}`, query))
  : [];

/** Put matches first. Unless a column is selected, rows with `metric` follow, in the papers' order. */
function renderPublishedTable(table, tableIndex, {metric, query, publishedSort}) {
  const textHeadings = table.headings.filter(({className}) => !className).map(({text}) => text);
  const sort = parseSortParameter(publishedSort, textHeadings), matches = findPublishedRows(table, query);
  const sortIndex = table.headings.findIndex(({text}) => text === sort.column);
  const getKey = ({cells: {[sortIndex]: cell}}) =>
    textHeadings.includes(sort.column) ? cell.textContent || null : cell.dataset.value && Number(cell.dataset.value);
  const rows = sortIndex < 0
    ? sortRows(table.rows, row => row.dataset.metrics.split(" ").includes(metric.name))
    : sortRows(table.rows, getKey, sort.isAscending);
  for (const row of rows) row.classList.toggle("match", matches.includes(row));
  table.element.querySelector("tbody").append(...sortRows(rows, row => matches.includes(row)));
  table.element.querySelector("thead tr").replaceChildren(...table.headings.map(({text, className}, index) =>
    createSortHeader({parameter: "published-sort", sort, name: text, className, id: `published-${tableIndex}-${index}`}, text)));
}

/** Put the selected task's table first. Open the tables with matches, or else the first. */
function renderPublished(view) {
  const {dataset, protocol, query} = view;
  publishedTables.forEach((table, index) => renderPublishedTable(table, index, view));

  const state = JSON.stringify([dataset, protocol, query]);
  if (state === lastRenderedState) return;  // keep the tables that the user has opened
  lastRenderedState = state;
  const datasetTables = publishedTables.filter(table => table.dataset === dataset);
  const taskTable = datasetTables.find(table => table.protocol === protocol);
  const sortedTables = [...new Set([taskTable, ...datasetTables, ...publishedTables])].filter(Boolean);
  const matchingTables = sortedTables.filter(table => findPublishedRows(table, query).length);
  for (const table of sortedTables)
    table.element.open = matchingTables.length ? matchingTables.includes(table) : table === sortedTables[0];
  getElement("published").append(...sortedTables.map(table => table.element));
  getElement("unpublished").textContent =
    taskTable ? "" : "There are none for this dataset and protocol; the others follow.";
}

/** Return a button for each table that has a match for `query`, which scrolls to that table. */
function createPublishedLinks(query) {
  return publishedTables.filter(table => findPublishedRows(table, query).length).map(table =>
    createElement("button", {class: "link", type: "button", onclick: () => {
      table.element.open = true;
      table.element.scrollIntoView();
    }}, `${new Map(data.datasets).get(table.dataset)}, ${table.protocol}`));
}
