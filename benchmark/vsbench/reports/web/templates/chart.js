// The chart inside the ranking table: each row's confidence interval, on one axis with the floors.

const LABEL_GAP_PIXELS = 4;

/** Return the axis range, its value-to-position mapping and the reference lines for `metric`. */
function buildChart(ranking, metric) {
  const rows = ranking.rows.filter(row => row.scores[metric.name]);
  const getValue = row => row.scores[metric.name].value;
  const floors = rows.filter(row => row.floor);
  const references = rows.filter(row => row.reference && !row.floor);
  const [bestFloor] = sortRows(floors, getValue);
  const axis = createAxis(...computeAxisRange(
    rows.filter(row => !row.reference && !row.floor).map(row => row.scores[metric.name]),
    floors.map(getValue),
    references.map(getValue),
  ));
  const lines = [bestFloor, ...references]
    .filter(row => row && getValue(row) >= axis.low && getValue(row) <= axis.high)
    .map(row => ({row, position: axis.toPosition(getValue(row))}));
  return {...axis, lines};
}

/** Return an axis from `minimum` to `maximum` plus margins. `toPosition` maps a value to [0, 1]. */
function createAxis(minimum, maximum) {
  const margin = 0.04 * (maximum - minimum || 1), low = minimum - margin, high = maximum + margin;
  return {low, high, toPosition: value => Math.min(Math.max((value - low) / (high - low), 0), 1)};
}

const createTicks = (axis, maxIntervals) => createElement("div", {class: "ticks", "aria-hidden": true},
  computeTicks(axis.low, axis.high, maxIntervals).map(value => createMarker("tick", axis.toPosition(value), String(value))));

/** Return [low, high]. Outliers are excluded: a method far below the floors, or a distant oracle. */
function computeAxisRange(scores, floorValues, referenceValues) {
  const values = [...scores.map(score => score.value), ...floorValues];
  const top = Math.max(...scores.map(score => score.value + score.halfWidth), ...values);
  const base = Math.min(...(floorValues.length ? floorValues : values));
  const extent = top - base || 1;
  const lowerBounds = scores
    .filter(score => score.value >= base - extent)
    .map(score => score.value - score.halfWidth);
  const nearReferences = referenceValues.filter(value => value >= base - extent && value <= top + extent);
  return [Math.min(base, ...lowerBounds, ...nearReferences), Math.max(top, ...nearReferences)];
}

/** Return a span from `start` to `end`, which are fractions of its parent's width. */
const createBar = (className, start, end) =>
  createElement("span", {class: className, style: `left: ${formatPercent(start)}; width: ${formatPercent(end - start)}`});

function createScoreMarkers(chart, {value, halfWidth}) {
  if (value < chart.low) return [createMarker("out-of-range", 0, "◂")];
  if (value > chart.high) return [createMarker("out-of-range high", 1, "▸")];
  return [
    createBar("bar", chart.toPosition(value - halfWidth), chart.toPosition(value + halfWidth)),
    createMarker("dot", chart.toPosition(value)),
  ];
}

/** Return a table cell with the reference lines and, if `score` is given, its interval. */
function createChartCell(chart, score) {
  const background = chart.lines.map(({row, position}) =>
    row.floor ? createBar("floor-region", 0, position) : createMarker("reference-line", position));
  const track = createElement("div", {class: "track", "aria-hidden": true},
    background, score && createScoreMarkers(chart, score));
  return createElement("td", {class: "chart"}, track);
}

function createChartHeader(chart, metric) {
  const labels = chart.lines.map(({row, position}) =>
    createMarker("label", position, row.floor ? "best floor" : row.name));
  return createElement("th", {class: "chart", scope: "col", "aria-label": `${metric.heading} as a chart`},
    createElement("div", {class: "labels", "aria-hidden": true}, labels),
    createTicks(chart, isNarrowScreen() ? 4 : 8));
}

/** Keep the labels inside `container`, which must be in the document, and stack those that overlap. */
function arrangeLabels(container) {
  const bounds = container.getBoundingClientRect(), boxes = [];
  for (const label of container.children) {
    const {left: originalLeft, width} = label.getBoundingClientRect();
    const left = Math.min(Math.max(originalLeft, bounds.left), bounds.right - width), right = left + width;
    const overlapping = boxes.filter(box =>
      left < box.right + LABEL_GAP_PIXELS && box.left < right + LABEL_GAP_PIXELS);
    let level = 0;
    while (overlapping.some(box => box.level === level)) level += 1;
    boxes.push({level, left, right});
    label.style.marginLeft = `${left - originalLeft}px`;
    label.style.setProperty("--level", level);
  }
  container.style.setProperty("--levels", 1 + Math.max(0, ...boxes.map(box => box.level)));
}
