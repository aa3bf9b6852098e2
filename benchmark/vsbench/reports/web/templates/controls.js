// The entry point: renders the page from the URL, and binds the controls to it.

function renderControls(view) {
  const formatOption = (text, rankings) => rankings.length ? text : `${text} (no runs)`;
  updateSelect("dataset", data.datasets.map(([name, title]) =>
    [name, formatOption(title, data.rankings.filter(ranking => ranking.dataset === name))]), view.dataset);
  updateSelect("protocol", data.protocols.map(([name]) =>
    [name, formatOption(name, filterRankings(view.dataset, name))]), view.protocol);
  updateSelect("metric", view.metrics.map(({name, heading}) => [name, heading]), view.metric.name);
  updateSelect("ranking", view.rankings.map(({id, optionLabel}) => [id, optionLabel]), view.ranking?.id);
  getElement("ranking-field").hidden = view.rankings.length < 2;
  if (getElement("search").value !== view.query) getElement("search").value = view.query;
}

function renderPage() {
  const view = getCurrentView(), focusedId = document.activeElement?.id;
  const renderers =
    [renderSummary, renderControls, renderRanking, renderComparison, renderOverview, renderTimelines, renderPublished];
  for (const renderSection of renderers) renderSection(view);
  for (const button of document.querySelectorAll("nav button"))
    button.hidden = getElement(button.dataset.section).hidden;
  if (focusedId) getElement(focusedId)?.focus({preventScroll: true});  // rendering may have replaced it
}

getElement("dataset").onchange = ({target}) => {
  const {protocol} = getCurrentView(), hasRuns = filterRankings(target.value, protocol).length > 0;
  updateView(getRankingParameters({dataset: target.value, protocol: hasRuns ? protocol : null}));
};
getElement("protocol").onchange = ({target}) =>
  updateView(getRankingParameters({dataset: getCurrentView().dataset, protocol: target.value}));
getElement("ranking").onchange = ({target}) =>
  updateView(getRankingParameters({...getCurrentView(), id: target.value}));
getElement("metric").onchange = ({target}) => updateView({metric: target.value, sort: null});
getElement("video").onchange = ({target}) => updateView({video: target.value});
// A search adds one history entry, not one for each keystroke.
getElement("search").oninput = ({target}) =>
  updateView({q: target.value || null}, {replace: readUrlParameters().has("q") && target.value !== ""});
getElement("runs").onchange = () => {
  const titles = [...getElement("runs").querySelectorAll(":checked")].map(checkbox => checkbox.value);
  updateView({run: titles.length ? titles : ""});
};
getElement("compared").onchange = () => updateView({a: getElement("compare-a").value, b: getElement("compare-b").value});
for (const form of document.forms) form.onsubmit = event => event.preventDefault();
for (const button of document.querySelectorAll("nav button"))
  button.onclick = () => scrollToSection(button.dataset.section);

let renderedWidth = innerWidth;
addEventListener("resize", () => {
  if (innerWidth !== renderedWidth) renderPage();
  renderedWidth = innerWidth;
});
addEventListener("popstate", renderPage);
renderPage();
