// Runs commands one at a time, so that quick keys each meet the clip that the last one left.

import { Outdated } from "./api.js";
import { followServer, shown } from "./browsing.js";
import { alarm, byId } from "./dom.js";

let queue = Promise.resolve();
let isAlarmFromPoll = false;
/** What was typed for a field that is yet to open, or null. */
let heldText = null;

/** Queues a task. An error stays on the page until the user's next command succeeds. */
export function run(task, isPoll = false) {
  queue = queue.then(async () => {
    try {
      await task().catch(catchUp);
      if (!isPoll || isAlarmFromPoll) alarm("");
    } catch (error) {
      if (!isPoll || byId("alert").hidden) {
        alarm(error.message);
        isAlarmFromPoll = isPoll;
      }
    }
    byId("undo").disabled = !shown.state?.last_action;
  });
  return queue;
}

async function catchUp(error) {
  if (!(error instanceof Outdated)) throw error;
  shown.view = null;
  await followServer();
  if (error.isUnsaved) throw error;
}

/** Returns a command that opens the editor or a dialog, once the earlier commands are done. */
export const open = (opener) => () => {
  heldText = "";
  run(async () => {
    const text = heldText;
    heldText = null;
    opener();
    if (text && document.activeElement.matches("input, textarea")) {
      document.execCommand("insertText", false, text);
    }
  });
};

/** Takes a key that was meant for a field, so that a D in a word drops no clip. */
export function holdKey(event) {
  if (heldText === null) return false;
  if (event.key.length === 1 && !event.ctrlKey && !event.metaKey) heldText += event.key;
  event.preventDefault();
  return true;
}
