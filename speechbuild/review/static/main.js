// Ties the controls and the keys to what they do.

import { call } from "./api.js";
import * as browsing from "./browsing.js";
import { clip, closeEditor, limitsOf, openEditor } from "./clip.js";
import { goOn, save, saveFor, undo } from "./deciding.js";
import { askFilter, askSpeaker, askToDrop } from "./dialogs.js";
import { alarm, announce, byId, element } from "./dom.js";
import * as player from "./player.js";
import { holdKey, open, run, runMove } from "./tasks.js";

const { commands, followServer, moveTo, openView, passTo, rowInHand, shown, ROWS_PER_PAGE } =
  browsing;
const POLL_MS = 1000;
const TYPING_MS = 150;

/** Returns a command that needs a view. It is dropped if there is none. */
const inView = (task) => () => run(async () => shown.view && task());

const move = (by) => () =>
  runMove((areMoreWaiting) => (areMoreWaiting() ? passTo : moveTo)(shown.position + by));

const verdict = (action) => () =>
  runMove(async (areMoreWaiting) => {
    const row = rowInHand();
    if (!row) return;
    // A row that cannot take the verdict is passed over, so that a run of keys goes on.
    if (row.is_decidable && (action === "drop" || row.may_keep)) await saveFor(row, action);
    else announce("Not changed. ", limitsOf(row));
    await (areMoreWaiting() ? passTo(shown.position + 1) : goOn());
  });

async function changeSpeaker(isForAll) {
  const own = clip;
  const answer = own?.is_decidable && (await askSpeaker(own, isForAll));
  if (!answer) return;
  run(async () => {
    if (answer.isForAll) {
      await save("rename-speaker", { speaker: own.speaker, text: answer.name });
      await followServer();
    } else {
      await saveFor(own, "set_speaker", answer.name);
      await goOn();
    }
  });
}

async function addFilter() {
  const filter = shown.view && (await askFilter(shown.state.dataset.columns));
  if (filter) run(() => openView({ filters: [...shown.query.filters, filter] }));
}

async function dropAll() {
  const [{ view }, which] = [shown, browsing.describeQuery()];
  const hasCopies = shown.state.dataset?.columns.some(({ key }) => key === ".speed_factor");
  if (!view?.count || !(await askToDrop(view, which, hasCopies))) return;
  run(() => save("drop-view", { view: view.view, text: which }).then(followServer));
}

const rebuild = (accept_changes) => () =>
  run(() => call("rebuild", { accept_changes }).then(followServer));
const changeSpeed = (by) => () => announce(`Speed: ${player.changeSpeed(by)}`);

/** Each key as it is shown, what it does, its command, and the id of its button. */
const KEYS = [
  ["↓", "Play the next clip", move(1)],
  ["↑", "Play the previous clip", move(-1)],
  ["PageDown", "Go on a page", move(ROWS_PER_PAGE), "next-page"],
  ["PageUp", "Go back a page", move(-ROWS_PER_PAGE), "previous-page"],
  ["Space", "Play or pause", player.toggle],
  ["R", "Play from the start", player.replay],
  ["←", "Go back 2 s", () => player.skip(-2)],
  ["→", "Go on 2 s", () => player.skip(2)],
  ["+", "Play faster", changeSpeed(0.25)],
  ["-", "Play slower", changeSpeed(-0.25)],
  ["K", "Keep, and play the next clip", verdict("keep"), "keep"],
  ["D", "Drop, and play the next clip", verdict("drop"), "drop"],
  ["E", "Correct the text", open(() => openEditor()), "edit"],
  ["H", "Correct it from what was heard", open(() => openEditor(clip?.heard)), "use-heard"],
  ["S", "Correct this clip's speaker", open(() => changeSpeaker(false)), "speaker"],
  ["M", "Rename or merge the speaker", open(() => changeSpeaker(true))],
  ["U", "Undo", () => run(undo), "undo"],
  ["T", "Play the twin", () => player.play(byId("twin").querySelector("audio"))],
  ["C", "Play the reconstruction", () => byId("reconstructions").querySelector("button")?.click()],
  ["/", "Search", () => byId("search").select()],
  ["F", "Add a filter", open(addFilter), "add-filter"],
  ["X", "Drop all the clips shown", open(dropAll), "drop-all"],
  ["B", "Rebuild", rebuild(false), "rebuild"],
  ["?", "Show these keys", () => byId("help-dialog").showModal(), "help"],
];
const KEY_NAMES = {
  ArrowDown: "↓",
  ArrowUp: "↑",
  ArrowLeft: "←",
  ArrowRight: "→",
  " ": "Space",
  "=": "+",
};

function nameOf({ key, code }) {
  // A layout without Latin letters gets the letters of the keys' places.
  if (/^[^\x00-\x7f]$/.test(key) && code.startsWith("Key")) return code.slice(3);
  return KEY_NAMES[key] ?? (key.length === 1 ? key.toUpperCase() : key);
}

document.onkeydown = (event) => {
  const { target } = event;
  if (event.defaultPrevented || target.closest("input, textarea, select, dialog")) return;
  if (holdKey(event)) return;
  let name = nameOf(event);
  if (event.ctrlKey || event.metaKey || event.altKey)
    name = name === "Z" && !event.altKey ? "U" : "";
  if (name === "Space" && target.closest("button, audio")) return;
  const command = KEYS.find(([key]) => key === name)?.[2];
  if (!command) return;
  event.preventDefault();
  // A key that is held down must not decide on clips that nobody heard.
  if (!(event.repeat && /^[A-Z]$/.test(name))) command();
};

for (const [key, purpose, command, id] of KEYS) {
  const cells = [element("dt", {}, element("kbd", {}, key)), element("dd", {}, purpose)];
  byId("keys").append(element("div", {}, ...cells));
  if (!id) continue;
  byId(id).onclick = (event) => {
    // After a click, Space should play and not press the button again.
    if (event.detail) byId("table").focus({ preventScroll: true });
    command();
  };
}

byId("editor").onsubmit = (event) => {
  event.preventDefault();
  const [own, text] = [clip, byId("new-text").value];
  if (text.trim() === own.text) return closeEditor();
  if (!text.trim()) return alarm("A text cannot be empty. Drop a clip in which nothing is said.");
  // The focus leaves at once, so that the next keys are commands. A failure leaves the draft.
  byId("table").focus({ preventScroll: true });
  run(async () => {
    await saveFor(own, "set_text", text);
    if (own.id === clip?.id) closeEditor();
    await goOn();
  });
};

let typing = 0;
const search = (shouldPlay) =>
  inView(() => openView({ search: byId("search").value }, { shouldPlay }));
byId("search").oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(search(false), TYPING_MS);
};
byId("search").onkeydown = (event) => {
  if (event.isComposing || !["Enter", "ArrowDown"].includes(event.key)) return;
  event.preventDefault();
  clearTimeout(typing);
  const text = byId("search").value;
  byId("table").focus({ preventScroll: true });
  inView(() => openView({ search: text }, { shouldPlay: true }))();
};
byId("show").onchange = ({ target: { value } }) => inView(() => openView({ show: value }))();
byId("clear").onclick = inView(browsing.showEveryClip);
byId("accept").onclick = rebuild(true);
Object.assign(commands, { run, undo: (at, own) => run(() => undo(at, own)) });

async function poll() {
  // A new dataset must not take the clip from under a text that is being typed.
  if (!document.activeElement.closest("#editor, dialog")) await run(followServer, true);
  setTimeout(poll, shown.state?.build.state === "running" ? POLL_MS / 4 : POLL_MS);
}

await run(followServer, true);
if (document.activeElement === document.body) byId("table").focus({ preventScroll: true });
setTimeout(poll, POLL_MS);
