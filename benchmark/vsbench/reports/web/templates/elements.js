// DOM and formatting helpers. Strings are inserted only as text nodes, so a name never becomes markup.

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";
const NARROW_SCREEN_PIXELS = 720;

const getElement = id => document.getElementById(id);

/** Set `attributes` on `node` and append `children`. A function value is an event handler. */
function populateNode(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node[name] = value;
    else if (value !== false && value != null) node.setAttribute(name, value);
  }
  node.append(...children.flat().filter(Boolean));
  return node;
}

const createElement = (tag, attributes = {}, ...children) =>
  populateNode(document.createElement(tag), attributes, children);

const createSvgElement = (tag, attributes = {}, ...children) =>
  populateNode(document.createElementNS(SVG_NAMESPACE, tag), attributes, children);

/** Return a span that is centred at `position`, a fraction of its parent's width. */
const createMarker = (className, position, ...children) =>
  createElement("span", {class: className, style: `left: ${formatPercent(position)}`}, ...children);

/** Return the keys of `flags` whose values are truthy as a class attribute, or null if none is. */
const joinClassNames = flags => Object.keys(flags).filter(name => flags[name]).join(" ") || null;

const formatPercent = fraction => `${(100 * fraction).toFixed(2)}%`;

const formatCount = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

const joinNodes = (nodes, separator) => nodes.flatMap(node => [separator, node]).slice(1);

function scrollToSection(id) {
  getElement(id).focus({preventScroll: true});
  getElement(id).scrollIntoView();
}

const isNarrowScreen = () => innerWidth < NARROW_SCREEN_PIXELS;

/** Return round tick values from `low` to `high`, with at most `maxIntervals` between them. */
function computeTicks(low, high, maxIntervals) {
  const minStep = (high - low) / maxIntervals;
  const magnitude = 10 ** Math.floor(Math.log10(minStep));
  const step = [1, 2, 5, 10].map(factor => factor * magnitude).find(size => size >= minStep);
  const first = Math.ceil(low / step), last = Math.floor(high / step);
  return Array.from({length: last - first + 1}, (_, index) => +((first + index) * step).toPrecision(10));
}

/** Set the `options` ([value, text] pairs) of a select element. Unchanged options keep their nodes. */
function updateSelect(id, options, selectedValue) {
  const select = getElement(id), serializedOptions = JSON.stringify(options);
  if (select.serializedOptions !== serializedOptions)
    select.replaceChildren(...options.map(([value, text]) => new Option(text, value)));
  select.serializedOptions = serializedOptions;
  select.value = selectedValue;
}
