// Makes decisions and undoes them. The page moves on only once a decision is saved.

import { call } from "./api.js";
import { followServer, goTo, moveTo, shown } from "./browsing.js";
import { ACTIONS } from "./clip.js";
import { announce, byId, counted, isolated } from "./dom.js";

/** The times of this tab's own actions, so that an undo does not take back another tab's. */
const ownActions = JSON.parse(sessionStorage.getItem("actions") ?? "[]");
const keepActions = () => sessionStorage.setItem("actions", JSON.stringify(ownActions));

function wordsFor({ actions, clips, id, speaker, to }) {
  if (to) {
    const verb = actions[0] === "merge_speaker" ? " merged into " : " renamed to ";
    return [isolated(speaker), verb, isolated(to)];
  }
  const subject = clips > 1 ? counted(clips, "clip") : isolated(id);
  return [subject, `: ${actions.map((action) => ACTIONS[action]).join(" and ")}`];
}

export async function save(name, values) {
  const saved = await call(name, values).catch((error) => {
    error.message = `That was not saved. ${error.message}`;
    error.isUnsaved = true;
    throw error;
  });
  ownActions.push(saved.at);
  keepActions();
  announce("Saved. ", ...wordsFor(saved));
}

export const saveFor = ({ source, id }, action, value = "") =>
  save("decide", { choice: { action, source, id, value } });

/** Plays the next clip, if there is one, and then shows what was decided. */
export async function goOn() {
  const isLast = shown.position + 1 >= shown.view.count;
  await moveTo(shown.position + 1, !isLast);
  if (isLast) byId("status").append(". That was the last clip.");
  await followServer();
}

/** Undoes an action: by default this tab's last one, or else the last one in the file. */
export async function undo(at = ownActions.at(-1) ?? shown.state.last_action, clip = null) {
  if (!at) return;
  const only = clip && [clip.source, clip.id];
  if (!only && ownActions.at(-1) === at) ownActions.pop();
  keepActions();
  const undone = await call("undo", { at, wanted: only });
  if (only && undone.is_whole && ownActions.includes(at))
    ownActions.splice(ownActions.indexOf(at), 1);
  keepActions();
  announce("Undone. ", ...wordsFor(undone));
  await followServer();
  if (!only && undone.clips === 1 && shown.view) await goTo(undone);
}
