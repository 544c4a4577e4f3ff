// The table of clips, a page at a time.

import { button, byId, element } from "./dom.js";

const ID_LENGTH = 21;
const WORDS = [".text", "why", ".heard"];

export function showHead(columns, query, sortBy) {
  const cells = columns.map(({ key, label, is_number }) => {
    const sorter = button(label, () => sortBy(key));
    const cell = element("th", { scope: "col", className: is_number ? "number" : "" }, sorter);
    sorter.dataset.key = key;
    if (key === query.sort) cell.ariaSort = query.descending ? "descending" : "ascending";
    return cell;
  });
  const focused = document.activeElement?.dataset.key;
  byId("head").replaceChildren(element("th", { scope: "col" }, "state"), ...cells);
  cells.find((cell) => cell.firstChild.dataset.key === focused)?.firstChild.focus();
}

/** `choose` is called with a row's place on the page. */
export function showRows(columns, rows, choose) {
  const lines = rows.map((row, place) => {
    const cells = columns.map((column) => cellOf(column, row.cells[column.key]));
    const line = element("tr", { id: `row-${place}`, onclick: () => choose(place) });
    line.append(stateOf(row), ...cells);
    line.classList.toggle("out", row.verdict ? row.verdict === "drop" : !row.is_kept);
    return line;
  });
  byId("rows").replaceChildren(...lines);
  byId("no-rows").hidden = rows.length > 0;
}

/** Draws one row again, which is much quicker than a page. */
export function showRow(columns, row, place) {
  const line = byId(`row-${place}`);
  line.replaceChildren(stateOf(row), ...columns.map((each) => cellOf(each, row.cells[each.key])));
  line.classList.toggle("out", row.verdict ? row.verdict === "drop" : !row.is_kept);
}

export function markRow(place, shouldScroll) {
  byId("rows").querySelector("[aria-selected]")?.removeAttribute("aria-selected");
  const line = byId(`row-${place}`);
  if (!line) return;
  line.ariaSelected = "true";
  byId("table").setAttribute("aria-activedescendant", line.id);
  if (!shouldScroll) return;
  const scroller = byId("scroller");
  const [box, own] = [scroller.getBoundingClientRect(), line.getBoundingClientRect()];
  // Not scrollIntoView, which would also scroll sideways, and move a narrow window's page.
  const margin = 2 * own.height;
  scroller.scrollTop += Math.min(0, own.top - box.top - margin);
  scroller.scrollTop += Math.max(0, own.bottom - box.bottom + margin);
}

function stateOf(row) {
  const pencil = row.is_corrected ? " ✎" : "";
  const cell = (className, text) => element("td", { className }, text);
  if (row.verdict === "keep") return cell("decided keep", `✓ keep${pencil}`);
  if (row.verdict === "drop") return cell("decided drop", `✕ drop${pencil}`);
  if (row.is_corrected) return cell("decided keep", "✎ corrected");
  return row.is_kept ? cell("soft", "ships") : cell("drop", "dropped");
}

function cellOf({ key, is_number }, text) {
  if (is_number) return element("td", { className: "number" }, text);
  const className = text && WORDS.includes(key) ? "words" : "";
  // Ids differ at their ends.
  const isLongId = key === ".id" && text.length > ID_LENGTH;
  const words = isLongId ? `…${[...text].slice(1 - ID_LENGTH).join("")}` : text;
  return element("td", { className, dir: "auto", title: text }, words);
}
