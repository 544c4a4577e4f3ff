// The panel of the clip in hand: its facts, its texts, its twin, and the editor.

import { alarm, button, byId, duration, element, isolated } from "./dom.js";
import { play, sound } from "./player.js";

export const ACTIONS = {
  keep: "kept",
  drop: "dropped",
  set_text: "text corrected",
  set_speaker: "speaker corrected",
};

/** What the server said of the clip in hand, or null. */
export let clip = null;

const editor = byId("new-text");
const draftKey = () => `draft ${JSON.stringify([clip.source, clip.id])}`;

/** `commands` has `undo(at)` and `goTo(clip)`. */
export function showClip(next, commands) {
  const isSame = next && next.number === clip?.number && next.id === clip.id;
  clip = next;
  byId("clip-body").hidden = !clip;
  byId("no-clip").hidden = Boolean(clip);
  if (!clip) return;
  byId("clip-id").textContent = clip.id ?? "A row without an id";
  byId("clip-facts").replaceChildren(...facts());
  const reasons = clip.reasons.map((each) => element("p", { className: "warning" }, each));
  byId("clip-reasons").replaceChildren(...reasons);
  byId("text").replaceChildren(...marked(clip.text_parts));
  byId("hearing").hidden = clip.heard === null;
  byId("heard").replaceChildren(...marked(clip.heard_parts ?? []));
  for (const id of ["drop", "edit", "speaker", "use-heard"]) byId(id).disabled = !clip.is_decidable;
  byId("keep").disabled = !(clip.is_decidable && clip.may_keep);
  byId("limits").textContent = limitsOf(clip);
  byId("clip-decisions").replaceChildren(...clip.decisions.map((each) => line(each, commands)));
  const scores = clip.scores.map(([name, value]) => [
    element("dt", {}, name),
    element("dd", {}, value),
  ]);
  byId("clip-scores").replaceChildren(...scores.map((pair) => element("div", {}, ...pair)));
  if (isSame) return;
  showTwin(commands);
  showReconstructions();
  const draft = sessionStorage.getItem(draftKey());
  editor.value = draft ?? "";
  showEditor(draft !== null);
}

function facts() {
  const all = [clip.is_kept ? "in the dataset" : "not in the dataset", clip.split, clip.source];
  all.push(clip.speaker, clip.duration && duration(clip.duration), clip.origin);
  if (clip.duration > clip.longest) all.push(`only the first ${clip.longest} s play`);
  return all
    .filter(Boolean)
    .flatMap((fact) => [" · ", isolated(fact)])
    .slice(1);
}

export function limitsOf({ is_decidable, may_keep }) {
  if (!is_decidable) return "This never became a clip. Mend it in the corpus or the recipe.";
  if (may_keep) return "";
  return "A keep cannot undo this drop. It overrules only filters, and lets no splits share a clip.";
}

const marked = (parts) =>
  parts.map(([text, differs]) => (differs ? element("mark", {}, text) : text));

function line({ action, at }, commands) {
  const item = element("li", { className: "soft" }, `Decided: ${ACTIONS[action]}`);
  if (at) item.append(button("Undo", () => commands.undo(at, clip), "small"));
  return item;
}

function showTwin(commands) {
  const { twin } = clip;
  if (!twin) return byId("twin").replaceChildren();
  const state = twin.is_kept ? `kept in ${twin.split}` : "dropped";
  const title = element(
    "span",
    {},
    "Twin: ",
    isolated(twin.id),
    `, ${state} `,
    element("kbd", {}, "T"),
  );
  const audio = element("audio", { controls: true, ariaLabel: "The twin" });
  byId("twin").replaceChildren(
    element(
      "h3",
      {},
      title,
      button("Go to it", () => commands.goTo(twin), "small"),
    ),
    element("p", { className: "transcript", dir: "auto" }, twin.text),
    audio,
  );
  sound(twin).then(
    ({ url }) => (audio.src = url),
    (error) => audio.replaceWith(element("p", { className: "soft" }, `No audio. ${error.message}`)),
  );
}

function showReconstructions() {
  const own = clip;
  const parts = own.reconstructions.map((field) => {
    const audio = element("audio", { controls: true, hidden: true, ariaLabel: `From ${field}` });
    const start = button(
      ["Decode and play ", element("kbd", {}, "C")],
      async () => {
        start.disabled = true;
        try {
          audio.src = (await sound(own, `${field}.wav`)).url;
          audio.hidden = false;
          if (audio.isConnected) play(audio);
        } catch (error) {
          alarm(error.message);
        }
        start.disabled = false;
      },
      "small",
    );
    return element("div", {}, element("h3", {}, `Reconstruction from ${field}`, start), audio);
  });
  byId("reconstructions").replaceChildren(...parts);
}

function showEditor(isShown) {
  byId("editor").hidden = !isShown;
  byId("text").hidden = isShown;
}

/** Opens the editor on a text, or else on the draft that was left in it. */
export function openEditor(text) {
  if (!clip?.is_decidable) return;
  editor.value = text ?? sessionStorage.getItem(draftKey()) ?? clip.text;
  showEditor(true);
  editor.focus();
}

export function closeEditor() {
  sessionStorage.removeItem(draftKey());
  showEditor(false);
  byId("table").focus({ preventScroll: true });
}

editor.oninput = () => sessionStorage.setItem(draftKey(), editor.value);
editor.onkeydown = (event) => {
  // While an input method composes a word, Enter and Esc belong to it.
  if (event.isComposing) return;
  if (event.key === "Escape") closeEditor();
  if (event.key === "Enter" && !event.shiftKey) {
    event.preventDefault();
    byId("editor").requestSubmit();
  }
};
byId("cancel-edit").onclick = closeEditor;
