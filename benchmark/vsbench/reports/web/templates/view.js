// The view state is stored in the URL fragment. Controls only change the URL and the page is rendered
// from it, so Back, a reload and a shared link all give the same page.

const data = JSON.parse(getElement("data").textContent);

const readUrlParameters = () => new URLSearchParams(location.hash.slice(1));

const filterRankings = (dataset, protocol) =>
  data.rankings.filter(ranking => ranking.dataset === dataset && ranking.protocol === protocol);

/** Return the view that the URL selects. A missing or invalid parameter takes its default. */
function getCurrentView() {
  const parameters = readUrlParameters(), [mainRanking] = data.rankings;
  const readChoice = (name, choices) => choices.find(([value]) => value === parameters.get(name))?.[0];
  const dataset = readChoice("dataset", data.datasets) ?? mainRanking.dataset;
  const protocol = readChoice("protocol", data.protocols)
    ?? data.rankings.find(ranking => ranking.dataset === dataset)?.protocol ?? data.protocols[0][0];
  const rankings = filterRankings(dataset, protocol);
  const ranking = rankings.find(({id}) => id === parameters.get("ranking")) ?? rankings[0];
  const {metrics} = ranking ?? mainRanking;
  const findMetric = name => metrics.find(metric => metric.name === name);
  return {
    dataset, protocol, rankings, ranking, metrics,
    metric: findMetric(parameters.get("metric")) ?? findMetric(data.metric) ?? metrics[0],
    query: parameters.get("q") ?? "",
    sort: parameters.get("sort") ?? "",
    overviewSort: parameters.get("overview-sort") ?? "",
    publishedSort: parameters.get("published-sort") ?? "",
    expanded: parameters.getAll("open"),
    compared: [parameters.get("a"), parameters.get("b")],
    video: parameters.get("video"),
    runs: parameters.has("run") ? parameters.getAll("run") : null,
  };
}

/** Return the URL fragment with `changes` applied. An array repeats a parameter; null removes it. */
function buildFragment(changes) {
  const parameters = readUrlParameters();
  for (const [name, values] of Object.entries(changes)) {
    parameters.delete(name);
    for (const value of [values ?? []].flat()) parameters.append(name, value);
  }
  return `#${parameters}`;
}

function updateView(changes, {replace = false} = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", buildFragment(changes));
  renderPage();
}

/** Return the parameter changes that select a ranking and reset the selections within it. */
const getRankingParameters = ({dataset, protocol, id}) =>
  ({dataset, protocol, ranking: id, video: null, run: null, open: null, a: null, b: null});

const matchesQuery = (text, query) =>
  query.toLowerCase().split(/\s+/).every(word => text.toLowerCase().includes(word));

const isMatchingRow = (row, query) => matchesQuery([row.title, row.features, ...row.details].join(" "), query);

const sortMethodRows = (ranking, metric) =>
  sortRows(ranking.rows.filter(row => !row.reference), row => row.scores[metric.name]?.value);

const sortRankingRows = (ranking, metric) =>
  [...sortMethodRows(ranking, metric), ...ranking.rows.filter(row => row.reference)];

/** Return [title, rows] for each non-empty group, so measured, supplied and reference rows never mix. */
const groupRows = rows => data.groups
  .map(title => [title, rows.filter(row => row.group === title)])
  .filter(([, members]) => members.length);
