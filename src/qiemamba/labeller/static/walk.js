// Going from stop to stop: a sample's points, the file's blank points, and then suggestions.

import { get, post } from "./api.js";
import { CLASS_KEYS } from "./classes.js";
import { $, element, say, swatch } from "./dom.js";
import { choose, edit, on, saved, state } from "./store.js";
import { boundsOf, map } from "./viewer.js";

const LEAST_ZOOM = 3.5;
export const RING = 64; // screen pixels around a stop

const marker = L.layerGroup();
let stops = []; // each has a row and a col, and a key if it is one of the file's points
let index = -1;
let answered = null; // the index of the stop whose answer was the last edit
let naming = false;
let travel = Promise.resolve();
export let stop = null;

export const atSuggestion = () => stop !== null && !state.blind;

// Keys may come faster than the server answers. Each waits for the one before.
function inTurn(step) {
  return (name) => {
    travel = travel.then(() => step(name)).catch((error) => say(error.message));
  };
}

function visit(at) {
  [index, stop] = [at, stops[at]];
  const centre = [stop.row + 0.5, stop.col + 0.5];
  marker.clearLayers();
  for (const [color, weight] of [
    ["#000", 4],
    ["#fff", 2],
  ]) {
    const style = { color, weight, fill: false, interactive: false };
    L.rectangle(boundsOf([stop.row, stop.col, 1, 1]), style).addTo(marker);
    L.circleMarker(centre, { ...style, radius: RING }).addTo(marker);
  }
  map.setView(centre, Math.max(map.getZoom(), LEAST_ZOOM), { animate: false });
  map.fire("stop", { stop });
  ask();
}

export function leave() {
  stop = null;
  marker.clearLayers();
  map.fire("stop", { stop });
  ask();
}

function ask() {
  $("stop").hidden = stop === null;
  if (stop === null) return;
  const place = state.blind ? `Point ${index + 1} of ${stops.length}` : `Suggestion ${index + 1}`;
  $("stop-title").textContent = `${place}: what is the marked pixel?`;
  $("back").disabled = index === 0;
  const buttons = state.classes.map(({ name, colour }, at) => {
    const key = CLASS_KEYS[at] ? element("kbd", {}, CLASS_KEYS[at]) : "";
    const face = [key, swatch(colour), element("span", {}, name)];
    const button = element("button", { onclick: () => answer(name) }, ...face);
    button.setAttribute("aria-pressed", name === stop.class);
    return button;
  });
  const other = element("button", { onclick: nameClass }, "New class…");
  $("answers").replaceChildren(...buttons, other);
}

// At a stop, the class that is then added is also the answer.
export function nameClass() {
  $("new-class").focus();
  naming = stop !== null;
}

async function moreStops() {
  await saved();
  const visited = new Set(stops.map(({ key }) => key));
  const blank = (await get("points")).filter(({ key }) => !visited.has(key));
  return blank.length ? blank : post("suggest");
}

async function nextSuggestion() {
  if (index + 1 === stops.length) {
    $("next").disabled = true;
    stops.push(...(await moreStops().finally(() => ($("next").disabled = false))));
  }
  if (index + 1 < stops.length) return visit(index + 1);
  leave();
  say("There is no ground left to suggest.");
}

// Skipped points come round again at the end.
function nextOfSample() {
  const blank = [...stops.keys()].filter((at) => stops[at].class === null);
  if (blank.length) return visit(blank.find((at) => at > index) ?? blank[0]);
  leave();
  say("Every point has a class. Give the file to `qiemamba evaluate` as --labels.");
}

const onward = () => (state.blind ? nextOfSample() : nextSuggestion());

export const next = inTurn(() => {
  const reviewing = stop?.class && index + 1 < stops.length;
  return reviewing ? visit(index + 1) : onward();
});

export const back = inTurn(() => {
  if (stops.length) visit(Math.max(stop ? index - 1 : index, 0));
});

export const answer = inTurn(async (name) => {
  if (stop === null) return;
  const { key, row, col } = stop;
  const mark = { tool: "brush", points: [[row, col]], name, suggested: true };
  const result = await (key === undefined ? edit("paint", mark) : edit("fill", { key, name }));
  if (result === undefined) return;
  stops[index].class = name;
  answered = index;
  choose(name);
  await onward();
});

// To undo an answer is also to go back to its stop.
export const undo = inTurn(async () => {
  const [at, walking] = [answered, stop !== null || state.blind];
  answered = null;
  await edit("undo");
  if (at === null || !walking) return;
  stops[at].class = null;
  visit(at);
});

const followSample = inTurn(async () => {
  const first = stops.length === 0;
  stops = await get("points");
  const done = stops.filter((point) => point.class !== null).length;
  $("progress").textContent = `${done} of ${stops.length} points have a class.`;
  $("next").firstChild.textContent = "Next point";
  $("hint").textContent = "Press a class's number to answer. Drag to pan, and scroll to zoom.";
  if (first) return nextOfSample();
  stop &&= stops[index] ?? null;
  ask();
});

export function start() {
  marker.addTo(map);
  $("next").onclick = $("skip").onclick = () => next();
  $("back").onclick = () => back();
  $("leave").onclick = leave;
  $("add").addEventListener("added", ({ detail: name }) => {
    if (!naming) return;
    $("new-class").blur();
    answer(name);
  });
  $("new-class").addEventListener("blur", () => (naming = false));
  map.on("mousedown", () => (answered = null));
  on("file", () => (state.blind ? followSample() : ask()));
}
