// Going through the labels that a run doubts, to keep or correct each in the feature's panel.

import { coalesced, get } from "./api.js";
import { $, counted, say } from "./dom.js";
import * as overlays from "./overlays.js";
import * as selection from "./selection.js";
import { classNamed, on, saved, scene, state } from "./store.js";
import * as tools from "./tools.js";
import { firstView, map } from "./viewer.js";
import { inTurn } from "./walk.js";

let labels = []; // the likeliest to be wrong first
let walking = false; // then each answer leads on to the next label

const position = () => labels.findIndex(({ key }) => key === selection.key);
const isOpen = ({ checked }) => !checked;

function visit({ key }) {
  walking = true;
  tools.take("select");
  overlays.hide();
  $("spectrum").parentNode.scrollIntoView({ block: "nearest" });
  return selection.goTo(key);
}

async function onward() {
  await saved();
  await read();
  if (!labels.length) return;
  const following = labels.slice(position() + 1).find(isOpen);
  if (following) return visit(following);
  selection.deselect();
  if (labels.some(isOpen)) return say("That was the last. Press R for those that you skipped.");
  say(`All are checked. Train on ${scene.file} again to learn from any corrections.`);
}

export const next = inTurn(onward);
export const back = inTurn(() => {
  const before = labels.at(position() < 0 ? -1 : Math.max(position() - 1, 0));
  return before && visit(before);
});

export function keep() {
  const label = labels[position()];
  if (label && classNamed(label.labelled)) selection.assign(label.labelled);
}

export function correct() {
  const label = labels[position()];
  if (label && classNamed(label.likely)) selection.assign(label.likely);
}

// The panel stays while it has another column to offer.
const followAnswer = inTurn(({ key }) => {
  if (walking && key === selection.key && $("mismatch").hidden) return onward();
});

function show() {
  const done = labels.filter(({ checked }) => checked).length;
  $("review").hidden = !labels.length;
  $("review-progress").textContent =
    `The run doubts ${counted(labels.length, "label")}, and you have checked ${done}.`;
  const label = labels[position()];
  $("doubt").hidden = !label;
  if (!label) return void (walking = false);
  const { labelled, likely, checked } = label;
  $("doubt-title").textContent = `Doubt ${position() + 1} of ${labels.length}`;
  $("doubt-text").textContent = checked
    ? `Checked. The run took this ${labelled} for ${likely}.`
    : `Labelled ${labelled}, but looks like ${likely}.`;
  $("keep").firstChild.textContent = `Keep ${labelled}`;
  $("correct").firstChild.textContent = `Change to ${likely}`;
  $("keep").disabled = !classNamed(labelled);
  $("correct").disabled = !classNamed(likely);
}

const read = coalesced(async () => {
  labels = state.has_doubts ? await get("doubts") : [];
  show();
});

export function start() {
  $("next-doubt").onclick = $("skip-doubt").onclick = () => next();
  $("last-doubt").onclick = () => back();
  $("keep").onclick = keep;
  $("correct").onclick = correct;
  map.on({ feature: show, answered: followAnswer });
  firstView.then(() => {
    read();
    on("file", read);
    on("run", read);
  });
}
