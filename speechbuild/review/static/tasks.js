// Runs commands one at a time, so that quick keys each meet the clip that the last one left.

import { Outdated } from "./api.js";
import { followServer, moveTo, shown } from "./browsing.js";
import { alarm, byId } from "./dom.js";

let queue = Promise.resolve();
let isAlarmFromPoll = false;
/** What was typed for a field that is yet to open, or null. */
let heldText = null;
/** The user's commands that have yet to finish, and how many of those take another clip in hand. */
let [unfinished, moves] = [0, 0];
/** Goes up with each failure, which cancels the commands that were to follow. */
let failures = 0;

/** Queues a task. An error stays on the page until the user's next command succeeds. */
export function run(task, isPoll = false) {
  const failuresBefore = failures;
  if (!isPoll) unfinished++;
  queue = queue.then(async () => {
    try {
      // A key that followed the failed one was meant for the next clip.
      if (failures !== failuresBefore) return;
      await task().catch(catchUp);
      if (!isPoll || isAlarmFromPoll) alarm("");
    } catch (error) {
      if (!isPoll) failures++;
      if (!isPoll || byId("alert").hidden) {
        alarm(error.message);
        isAlarmFromPoll = isPoll;
      }
    } finally {
      if (!isPoll) unfinished--;
      if (!unfinished) [moves, heldText] = [0, null];
      byId("undo").disabled = !shown.state?.last_action;
    }
  });
  return queue;
}

/** Queues a task that takes another clip in hand. It is told whether more such tasks wait. */
export function runMove(task) {
  moves++;
  return run(async () => {
    moves--;
    try {
      if (shown.view) await task(() => moves > 0);
    } catch (error) {
      // The panel may have been skipped for a run of quick keys.
      await moveTo(shown.position, false).catch(() => {});
      throw error;
    }
  });
}

window.addEventListener("beforeunload", (event) => unfinished && event.preventDefault());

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
