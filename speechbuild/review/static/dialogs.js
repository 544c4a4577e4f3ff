// The dialogs. Each resolves to what was entered, or to null if it was cancelled.

import { call } from "./api.js";
import { byId, confirmed, counted, duration, element } from "./dom.js";

export const TESTS = {
  contains: "contains",
  is: "is",
  is_not: "is not",
  at_least: "≥",
  at_most: "≤",
  above: ">",
  below: "<",
  is_empty: "is empty",
};

const option = (value, label) => element("option", { value }, label);

export async function askFilter(columns) {
  const offered = columns.filter(({ key }) => key !== "why");
  const [column, test, value] = ["column", "test", "value"].map((name) => byId(`filter-${name}`));
  column.replaceChildren(...offered.map(({ key, label }) => option(key, label)));
  test.replaceChildren(...Object.entries(TESTS).map(([name, label]) => option(name, label)));
  column.onchange = () =>
    (test.value = offered[column.selectedIndex].is_number ? "at_least" : "is");
  value.value = "";
  if (!(await confirmed(byId("filter-dialog")))) return null;
  return {
    column: column.value,
    test: test.value,
    value: test.value === "is_empty" ? "" : value.value,
  };
}

export async function askSpeaker(clip, isForAll) {
  const [name, all] = [byId("speaker-name"), byId("speaker-all")];
  name.value = "";
  name.placeholder = byId("speaker-old").textContent = clip.speaker;
  all.parentElement.hidden = !clip.speaker;
  all.checked = isForAll && Boolean(clip.speaker);
  name.oninput = async () => {
    const speakers = await call("speakers", { text: name.value }).catch(() => []);
    const options = speakers.map(([speaker, count]) => option(speaker, counted(count, "clip")));
    byId("speaker-names").replaceChildren(...options);
  };
  name.oninput();
  if (!(await confirmed(byId("speaker-dialog")))) return null;
  return { name: name.value, isForAll: all.checked };
}

export function askToDrop(view, which, hasCopies) {
  byId("drop-copies").hidden = !hasCopies;
  const clips = counted(view.count, "clip");
  byId("drop-title").textContent = `Drop ${clips}, ${duration(view.seconds)}?`;
  byId("drop-which").textContent = which || "No filter is set, so this is every clip.";
  return confirmed(byId("drop-dialog"));
}
