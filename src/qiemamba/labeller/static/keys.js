// Every key, in one table.

import { CLASS_KEYS } from "./classes.js";
import { $ } from "./dom.js";
import * as overlays from "./overlays.js";
import * as review from "./review.js";
import * as selection from "./selection.js";
import { choose, state } from "./store.js";
import * as tools from "./tools.js";
import { redo, undo } from "./undoing.js";
import { fit, map, showLook } from "./viewer.js";
import * as walk from "./walk.js";

const PAN = 120; // screen pixels

const TYPED_IN = "input:not([type]), input[type=number], select";

// A key that is held down would go on to answer what has not been seen.
const once = (action) => (event) => event.repeat || action();

const KEYS = {
  a: walk.nameClass,
  n: (event) => (event.shiftKey ? walk.back() : walk.next()),
  r: (event) => (event.shiftKey ? review.back() : review.next()),
  k: once(review.keep),
  x: once(review.correct),
  s: () => tools.take("select"),
  c: () => tools.take("click"),
  b: () => tools.take("brush"),
  p: () => tools.take("polygon"),
  g: () => tools.take("grow"),
  e: () => tools.take("erase"),
  "[": () => tools.adjust(-1),
  "]": () => tools.adjust(1),
  " ": () => tools.pan(true),
  enter: tools.closePolygon,
  backspace: (event) => tools.dropCorner() || once(clear)(event),
  delete: once(clear),
  escape: giveUp,
  v: () => showLook(),
  m: () => overlays.toggle("classes"),
  d: () => overlays.toggle("doubt"),
  t: () => overlays.toggle("mapped"),
  l: overlays.toggleLabels,
  f: fit,
  "+": () => map.zoomIn(),
  "=": () => map.zoomIn(),
  "-": () => map.zoomOut(),
  arrowleft: () => map.panBy([-PAN, 0]),
  arrowright: () => map.panBy([PAN, 0]),
  arrowup: () => map.panBy([0, -PAN]),
  arrowdown: () => map.panBy([0, PAN]),
  "/": () => $(state.blind ? "point-number" : "find").focus(),
  "?": () => $("keys").showModal(),
};
const WITH_CONTROL = {
  z: (event) => (event.shiftKey ? redo() : undo()),
  y: () => redo(),
};
[...CLASS_KEYS].forEach((key, index) => (KEYS[key] = once(() => pick(index))));

function pick(index) {
  const name = state.classes[index]?.name;
  if (name === undefined) return;
  if (walk.stop) walk.answer(name);
  else if (selection.key !== null) selection.assign(name);
  else choose(name);
}

function clear() {
  if (walk.stop) walk.unanswer();
  else selection.assign(null);
}

function giveUp() {
  if (tools.abandon() || state.blind) return;
  selection.deselect();
  walk.leave();
}

// Whether the key is for the control that has the focus.
function isTaken({ target, key }) {
  if (target.matches(TYPED_IN)) return true;
  if (target.matches("input[type=range]")) return key.startsWith("Arrow");
  return target.matches("button, a, input") && [" ", "Enter"].includes(key);
}

function down(event) {
  if (document.querySelector("dialog[open]")) return;
  if (event.key === "Escape" && event.target.matches(TYPED_IN)) return event.target.blur();
  if (event.altKey || isTaken(event)) return;
  const action = (event.ctrlKey || event.metaKey ? WITH_CONTROL : KEYS)[event.key.toLowerCase()];
  if (!action) return;
  event.preventDefault();
  action(event);
}

export function start() {
  addEventListener("keydown", down);
  addEventListener("keyup", ({ key }) => key === " " && tools.pan(false));
  // After the mouse has been used, keys go to the page again.
  addEventListener("click", ({ target, detail }) => detail && target.closest("button")?.blur());
  $("help").onclick = KEYS["?"];
}
