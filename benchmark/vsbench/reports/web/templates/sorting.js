// Sorting, which all tables share. A URL parameter holds the column, after a minus if it is reversed.

/** Parse the value `text` of a sort parameter. Columns are descending unless in `ascendingColumns`. */
function parseSortParameter(text, ascendingColumns) {
  const column = text.replace(/^-/, ""), isReversed = column !== text;
  return {column, isReversed, isAscending: ascendingColumns.includes(column) !== isReversed};
}

/** Return `rows` sorted by `getKey`, descending by default. Rows without a key always come last. */
function sortRows(rows, getKey, isAscending = false) {
  const rowsWithKey = rows.filter(row => getKey(row) != null);
  const compareKeys = (first, second) =>
    typeof first === "string" ? first.localeCompare(second, "en", {numeric: true}) : first - second;
  rowsWithKey.sort((first, second) => (isAscending ? 1 : -1) * compareKeys(getKey(first), getKey(second)));
  return [...rowsWithKey, ...rows.filter(row => getKey(row) == null)];
}

/** Return the heading of the column `name`, with a button that sets the URL's `parameter` to it. */
function createSortHeader({parameter, sort, name, className, id}, ...heading) {
  const isActive = sort.column === name, direction = sort.isAscending ? "ascending" : "descending";
  const nextValue = isActive && !sort.isReversed ? `-${name}` : name || null;
  return createElement("th", {class: className, scope: "col", "aria-sort": isActive && direction},
    createElement("button", {id, type: "button", onclick: () => updateView({[parameter]: nextValue})}, ...heading));
}
