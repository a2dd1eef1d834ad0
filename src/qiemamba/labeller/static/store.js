// What the page knows. The file is the truth, so edits go to the server and the state comes back.

import { coalesced, get, openedBy, post } from "./api.js";
import { $, say, withCommands } from "./dom.js";

const POLL_MS = 1000;
const events = new EventTarget();
let edits = Promise.resolve();
let unsaved = 0;
let failed = false;

export const scene = await get("scene");
export const state = { classes: [], chosen: null, version: null, attempt: null, run: null };
openedBy(scene.opening);

// Events: "file" when the labels change, "chosen" with the class, "run" with training.
export const on = (name, listener, options) => events.addEventListener(name, listener, options);
const announce = (name) => events.dispatchEvent(new Event(name));

export const classNamed = (name) => state.classes.find((item) => item.name === name);
export const colourOf = (name) => classNamed(name)?.colour;
const ofRuns = ({ attempt, run }) => JSON.stringify([attempt, run]);

export function choose(name) {
  state.chosen = name;
  announce("chosen");
}

export const refresh = coalesced(async () => {
  const before = { ...state };
  try {
    Object.assign(state, await get("state"));
  } catch (error) {
    return showSaved(error.message);
  }
  showSaved();
  if (!colourOf(state.chosen)) state.chosen = state.classes[0]?.name ?? null;
  if (state.version !== before.version) announce("file");
  if (ofRuns(state) !== ofRuns(before)) announce("run");
});

// Edits are saved in the order that they were made. This gives undefined if one is refused.
export function edit(name, body) {
  unsaved += 1;
  showSaved();
  edits = edits.then(async () => {
    const result = await post(name, body).catch((error) => say(error.message));
    unsaved -= 1;
    failed = result === undefined;
    refresh();
    return result;
  });
  return edits;
}

export const saved = () => edits;

function showSaved(fault) {
  const settled = failed ? "The last edit was not made" : `Saved in ${scene.file}`;
  $("saved").replaceChildren(...withCommands(fault ?? (unsaved ? "Saving…" : settled)));
  $("saved").classList.toggle("fault", Boolean(fault) || failed);
  if (fault) say(fault);
}

export async function start() {
  await refresh();
  setInterval(() => document.hidden || refresh(), POLL_MS);
  addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
}
