// The timelines of one video: a lane for the annotators, then one for each selected method.

const DEFAULT_LANE_COUNT = 3;

function renderTimelines(view) {
  const {ranking, metric} = view, videos = ranking?.videos ?? [];
  getElement("timelines").hidden = !ranking;
  getElement("no-timelines").hidden = videos.length > 0;
  getElement("picker").hidden = getElement("plot").hidden = !videos.length;
  if (!videos.length) return;

  const video = videos.find(({key}) => key === view.video) ?? videos[0];
  const availableRows = sortMethodRows(ranking, metric).filter(row => Object.keys(row.lanes).length);
  const selectedRows = view.runs
    ? availableRows.filter(row => view.runs.includes(row.title))
    : availableRows.filter(row => isMatchingRow(row, view.query)).slice(0, DEFAULT_LANE_COUNT);
  updateSelect("video", videos.map(({key, name}) => [key, name]), video.key);
  getElement("runs").replaceChildren(...availableRows.map(row => createElement("label", {},
    createElement("input", {id: `run-${ranking.rows.indexOf(row)}`, type: "checkbox", value: row.title,
      checked: selectedRows.includes(row)}),
    row.label)));

  const lanes = selectedRows.map(row => createMethodLane(row, video));
  if (video.annotators) lanes.unshift(createAnnotatorLane(video));
  getElement("lanes").replaceChildren(...lanes, createTimeAxis(video));
  const methodCount = ranking.rows.filter(row => !row.reference).length;
  const isSubset = videos.length < ranking.videoCount || availableRows.length < methodCount;
  getElement("sample").textContent = isSubset
    ? `This page holds ${videos.length} of ${formatCount(ranking.videoCount, "video")}, ` +
      `for ${availableRows.length} of ${formatCount(methodCount, "method")}.`
    : "";
}

/** Decode `curve` into the SVG points of a step function in the unit square. */
function decodeCurve(curve) {
  const {firstCharacter, levels} = data.timelineEncoding;
  return [...curve].flatMap((character, index) => {
    const y = 1 - (character.charCodeAt(0) - firstCharacter) / levels;
    return [index, index + 1].map(edge => `${(edge / curve.length).toFixed(4)},${y.toFixed(2)}`);
  }).join(" ");
}

function createAnnotatorLane(video) {
  const curve = createSvgElement("polyline", {class: "annotator-curve", points: decodeCurve(video.annotators)});
  return createLane(video, {title: "Annotators", unit: "share", shapes: [curve]});
}

function createMethodLane(row, video) {
  const lane = row.lanes[video.key], {spanResolution} = data.timelineEncoding;
  const shapes = (lane?.selected ?? []).map(([start, end]) => createSvgElement("rect",
    {class: "selected", x: start / spanResolution, width: Math.max(end - start, 1) / spanResolution, height: 1}));
  if (video.annotators)
    shapes.push(createSvgElement("polygon", {class: "annotator-area", points: `0,1 ${decodeCurve(video.annotators)} 1,1`}));
  if (lane) shapes.push(createSvgElement("polyline", {class: "scores", points: decodeCurve(lane.scores)}));
  const note = lane ? row.notes : "not tested on this video";
  return createLane(video, {title: row.label, note, unit: "score", shapes});
}

function createLane(video, {title, note, unit, shapes}) {
  return createElement("div", {class: "lane"},
    createElement("div", {class: "title"},
      createElement("h3", {}, title), " ", createElement("span", {class: "flag"}, note)),
    createElement("div", {class: "y-axis"}, ["1", unit, "0"].map(text => createElement("span", {}, text))),
    createSvgElement("svg",
      {viewBox: "0 0 1 1", preserveAspectRatio: "none", role: "img", "aria-label": `${title} on ${video.name}`},
      shapes));
}

/** Return the x axis of `video`: in seconds if its frame rate is known, and otherwise in frames. */
function createTimeAxis(video) {
  const length = video.seconds ?? video.frames;
  const ticks = computeTicks(0, length, isNarrowScreen() ? 6 : 12)
    .filter(value => Number.isInteger(value) && value < 0.94 * length)
    .map(value => createMarker("tick", value / length, value.toLocaleString("en")));
  return createElement("div", {class: "axis"},
    createElement("div", {class: "ticks"}, ticks), video.seconds ? "Seconds" : "Frame");
}
