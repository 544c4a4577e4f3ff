// Which clips are shown, and which one is in hand. It follows the server's dataset and decisions.

import { call, useVersion } from "./api.js";
import { showBuild } from "./build.js";
import { showClip } from "./clip.js";
import { TESTS } from "./dialogs.js";
import { button, byId, counted, duration, isolated, number } from "./dom.js";
import { clearRange, showBound, showHistograms } from "./histograms.js";
import { fetchAhead, takeInHand } from "./player.js";
import { markRow, showHead, showRow, showRows } from "./table.js";

export const ROWS_PER_PAGE = 50;
const CLIPS_AHEAD = 2;
const EVERY_CLIP = { search: "", show: "all", filters: [], range: null };

export const shown = {
  state: null,
  query: { ...EVERY_CLIP, sort: "why", descending: true },
  view: null,
  offset: 0,
  rows: [],
  /** The place in the view of the clip in hand. */
  position: 0,
};

/** Has `run(task)`, which queues a task, and `undo(at, clip)`. main.js fills it in. */
export const commands = {
  goTo: (clip) => commands.run(() => goTo(clip)),
};

export const rowInHand = () => shown.rows[shown.position - shown.offset] ?? null;

/** Asks the server what has changed, and shows that. */
export async function followServer() {
  const [before, state] = [shown.state, await call("state")];
  const { dataset } = state;
  shown.state = state;
  document.title = `${state.name} · review`;
  byId("name").textContent = state.name;
  byId("notice").textContent =
    state.notice.replaceAll("`", "") || `Decisions are saved in ${state.file}`;
  byId("main").hidden = byId("done").hidden = !dataset;
  byId("empty").hidden = Boolean(dataset || state.error);
  showBuild(state);
  if (state.error) throw new Error(state.error);
  if (!dataset) return;
  const total = dataset.kept + dataset.dropped;
  byId("totals").textContent =
    `${number(dataset.kept)} kept, ${duration(dataset.seconds)} · ` +
    `${number(dataset.dropped)} dropped · ${number(dataset.suspect)} suspect`;
  byId("done-count").textContent = `${number(dataset.decided)} of ${number(total)} done`;
  Object.assign(byId("done-bar"), { max: total, value: dataset.decided });
  if (!shown.view || dataset.version !== before?.dataset?.version) await showDataset(dataset);
  else if (state.decisions !== before.decisions) await refreshRows();
}

async function showDataset({ version, columns }) {
  useVersion(version);
  const has = (key) => columns.some((column) => column.key === key);
  const { query } = shown;
  query.filters = query.filters.filter(({ column }) => has(column));
  if (!has(query.sort)) query.sort = "why";
  if (query.range && !has(`.${query.range.field}`)) query.range = null;
  await openView({}, { wanted: rowInHand(), shouldPlay: false });
  // So that the first decision does not wait for the server to load the clips' places.
  fetch(`prepare/${version}`, { method: "POST" }).catch(() => {});
  await showHistograms((range) => commands.run(() => openView({ range })));
}

/** Changes the query, and shows its clips from the `wanted` clip on, or from the start. */
export async function openView(changes, { wanted = null, shouldPlay = false } = {}) {
  const query = { ...shown.query, ...changes };
  const { range, ...plain } = query;
  const filters = [...query.filters, ...(range?.filters ?? [])];
  const start = wanted?.id ? [wanted.source, wanted.id] : null;
  shown.view = await call("view", { query: { ...plain, filters }, wanted: start });
  Object.assign(shown, { query, rows: [] });
  showQuery();
  await Promise.all([moveTo(shown.view.start, shouldPlay), showBound(range)]);
}

export const showEveryClip = (options) => openView(EVERY_CLIP, options);

/** Takes a clip in hand, within the view if it is there. */
export async function goTo(clip) {
  const isIt = (row) => row?.source === clip.source && row.id === clip.id;
  const place = shown.rows.findIndex(isIt);
  if (place >= 0) return moveTo(shown.offset + place);
  await openView({}, { wanted: clip, shouldPlay: true });
  if (!isIt(rowInHand())) await showEveryClip({ wanted: clip, shouldPlay: true });
}

/** Goes to a place in the view without showing its clip, since the next key is already there. */
export async function passTo(position) {
  shown.position = Math.max(0, Math.min(position, shown.view.count - 1));
  const offset = shown.position - (shown.position % ROWS_PER_PAGE);
  if (offset !== shown.offset || !shown.rows.length) await loadRows(offset);
}

export async function moveTo(position, shouldPlay = true) {
  await passTo(position);
  const place = shown.position - shown.offset;
  const taking = takeInHand(rowInHand(), shouldPlay);
  await Promise.all([refreshClip(), markRow(place, true)]);
  // Once this clip's own sound and picture are there.
  const ahead = shown.rows.slice(place + 1, place + 1 + CLIPS_AHEAD);
  taking.then(() => ahead.forEach(fetchAhead));
}

async function refreshRows() {
  await loadRows(shown.offset);
  markRow(shown.position - shown.offset, false);
  await refreshClip();
}

async function refreshClip() {
  const row = rowInHand();
  showClip(row && (await call("clip", { number: row.number })), commands);
}

async function loadRows(offset) {
  const { view, count, seconds } = shown.view;
  const { rows, decided } = await call("page", { view, offset });
  const columns = orderedColumns();
  const old = offset === shown.offset ? shown.rows : [];
  if (old.length) {
    const isChanged = (row, place) => JSON.stringify(row) !== JSON.stringify(old[place]);
    rows.forEach((row, place) => isChanged(row, place) && showRow(columns, row, place));
  } else {
    showRows(columns, rows, (place) => commands.run(() => moveTo(offset + place)));
  }
  Object.assign(shown, { offset, rows });
  const page =
    count > rows.length ? `${number(offset + 1)} to ${number(offset + rows.length)} of ` : "";
  byId("count").textContent =
    `${page}${counted(count, "clip")}, ${duration(seconds)} · ${number(decided)} done`;
  byId("previous-page").disabled = offset === 0;
  byId("next-page").disabled = offset + rows.length >= count;
  byId("drop-all").disabled = count === 0;
}

/** Returns the columns, with that of a histogram's range next to the text. */
function orderedColumns() {
  const [id, text, ...others] = shown.state.dataset.columns;
  const isRanged = ({ key }) => key === `.${shown.query.range?.field}`;
  return [id, text, ...others.filter(isRanged), ...others.filter((each) => !isRanged(each))];
}

function wordsFor({ column, test, value }) {
  const { label } = shown.state.dataset.columns.find(({ key }) => key === column);
  return `${label} ${TESTS[test]} ${value}`.trim();
}

/** Returns the query in words, which are empty if it shows every clip. */
export function describeQuery() {
  const { search, show, filters, range } = shown.query;
  const words = [show !== "all" && show, search && `text or id contains ${search}`];
  return [...words, ...[...filters, ...(range?.filters ?? [])].map(wordsFor)]
    .filter(Boolean)
    .join(", ");
}

function showQuery() {
  const { query } = shown;
  const chip = (words, changes) => {
    const remove = button([isolated(words), " ✕"], () => commands.run(() => openView(changes)));
    remove.ariaLabel = `Remove the filter ${words}`;
    return remove;
  };
  const chips = query.filters.map((filter) =>
    chip(wordsFor(filter), { filters: query.filters.filter((other) => other !== filter) }),
  );
  if (query.range) chips.push(chip(query.range.filters.map(wordsFor).join(", "), { range: null }));
  else clearRange();
  byId("filters").replaceChildren(...chips);
  byId("show").value = query.show;
  if (document.activeElement !== byId("search")) byId("search").value = query.search;
  showHead(orderedColumns(), query, (sort) => {
    const descending = sort === query.sort ? !query.descending : sort === "why";
    commands.run(() => openView({ sort, descending }));
  });
}
