// The histograms, in which a click, a drag or the arrow keys choose a range.

import { call } from "./api.js";
import { byId, counted, duration, element } from "./dom.js";

const HEIGHT = 100;
const clearers = [];

function shape(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

/** `choose` is called with a range, which has the filters that stand for it, or with null. */
export async function showHistograms(choose) {
  const charts = await call("histograms");
  clearers.length = 0;
  byId("scores").replaceChildren(...charts.map((chart) => figureOf(chart, choose)));
}

export function clearRange() {
  for (const clear of clearers) clear();
}

export async function showBound(range) {
  const panel = byId("bound");
  const bound =
    range && (await call("bound", { field: range.field, low: range.low, high: range.high }));
  panel.hidden = !bound?.line;
  if (panel.hidden) return;
  panel.replaceChildren(
    element("code", {}, bound.line),
    ` keeps ${duration(bound.seconds_within)} of ${duration(bound.seconds_scored)}, and takes `,
    `${counted(bound.newly_dropped, "clip")} out of the dataset.`,
    bound.kept_anyway ? ` Your keeps overrule it for ${counted(bound.kept_anyway, "clip")}.` : "",
  );
}

function figureOf(chart, choose) {
  const count = chart.kept.length;
  const svg = shape("svg", {
    viewBox: `0 0 ${count} ${HEIGHT}`,
    preserveAspectRatio: "none",
    tabindex: 0,
    role: "application",
    "aria-label": `Histogram of ${chart.field}. The arrow keys choose a range.`,
  });
  const shade = shape("rect", { class: "chosen", height: HEIGHT, width: 0 });
  svg.append(shade, ...barsOf(chart));

  let anchor = null;
  let head = null;
  const ends = () => [Math.min(anchor, head), Math.max(anchor, head) + 1];
  const clear = () => {
    anchor = head = null;
    shade.setAttribute("width", 0);
  };
  const stretchTo = (bar, isNew) => {
    const start = anchor;
    clearRange();
    head = Math.min(count - 1, Math.max(0, bar));
    anchor = isNew || start === null ? head : start;
    const [first, stop] = ends();
    shade.setAttribute("x", first);
    shade.setAttribute("width", stop - first);
  };
  const barAt = (event) => {
    const box = svg.getBoundingClientRect();
    return Math.floor(((event.clientX - box.left) / box.width) * count);
  };
  clearers.push(clear);

  svg.onpointerdown = (event) => {
    svg.setPointerCapture(event.pointerId);
    stretchTo(barAt(event), true);
  };
  svg.onpointermove = (event) => {
    if (svg.hasPointerCapture(event.pointerId)) stretchTo(barAt(event), false);
  };
  svg.onpointerup = () => {
    if (head === null) return;
    choose(rangeOf(chart, ...ends()));
    byId("table").focus({ preventScroll: true });
  };
  svg.onkeydown = (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (event.key === "Escape") choose(null);
    if (!step) return;
    event.preventDefault();
    const beyond = step > 0 ? -1 : count;
    stretchTo((head ?? beyond) + step, !event.shiftKey);
    choose(rangeOf(chart, ...ends()));
  };

  const labels = [chart.edges[0], chart.edges.at(-1)].map((edge) => element("span", {}, `${edge}`));
  const title = chart.better ? `${chart.better} is better` : "";
  const caption = element("figcaption", { title }, chart.field);
  return element(
    "figure",
    { className: "card" },
    caption,
    svg,
    element("p", { className: "soft" }, ...labels),
  );
}

function barsOf({ kept, dropped }) {
  const totals = kept.map((count, bar) => count + dropped[bar]);
  const most = Math.max(...totals);
  return totals.flatMap((total, bar) => {
    if (!total) return [];
    // By the square root, and never too low to see, since the rare clips are those to look at.
    const height = Math.max(6, HEIGHT * Math.sqrt(total / most));
    const part = (height * dropped[bar]) / total;
    const place = { x: bar + 0.06, width: 0.88, y: HEIGHT - height };
    return [
      shape("rect", { ...place, height }),
      shape("rect", { ...place, height: part, class: "dropped" }),
    ];
  });
}

function rangeOf({ field, better, edges }, first, stop) {
  const low = first > 0 ? edges[first] : null;
  const high = stop < edges.length - 1 ? edges[stop] : null;
  const tests = better === "lower" ? ["above", "at_most"] : ["at_least", "below"];
  const filters = [low, high]
    .map((value, side) => ({ column: `.${field}`, test: tests[side], value: `${value}` }))
    .filter(({ value }) => value !== "null");
  return { field, low, high, filters };
}
