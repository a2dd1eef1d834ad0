// Going from stop to stop: a sample's points, the file's blank points, and then suggestions.

import { get, post } from "./api.js";
import { CLASS_KEYS } from "./classes.js";
import { $, counted, element, reconcile, say, swatch } from "./dom.js";
import { choose, edit, on, saved, scene, state } from "./store.js";
import { boundsOf, casing, CLOSE_ZOOM, map } from "./viewer.js";

export const RING = 64; // screen pixels around a stop
const DOT_REACH = 10; // screen pixels
const MOST_NUMBERS = 12;

const marker = L.layerGroup();
let stops = []; // each has a row and a col; the file's points have a key, and a sample's a number
let unseen = []; // a sample's points that lie off the imagery
let index = -1;
let namingFor = null; // the stop that the next new class will answer
let ended = false; // a sample has been walked to its end
let travel = Promise.resolve();
export let stop = null;

// Steps may be asked for faster than the server answers. Each waits for the one before.
export function inTurn(step) {
  return (...given) => {
    travel = travel.then(() => step(...given)).catch((error) => say(error.message));
  };
}

// An answer is for the stop that was in view when it was given, and never for the one after it.
function forThisStop(step) {
  const take = inTurn((asked, name) => isSame(asked, stop) && step(name));
  return (name) => take(stop, name);
}

function isSame(one, other) {
  if (!one || !other) return false;
  return "key" in one ? one.key === other.key : one.row === other.row && one.col === other.col;
}

const classAt = async ({ row, col }) => (await get("pixel", { row, col }))?.class ?? null;

export const ringAround = ({ row, col }) =>
  casing().flatMap((style) => [
    L.rectangle(boundsOf([row, col, 1, 1]), style),
    L.circleMarker([row + 0.5, col + 0.5], { ...style, radius: RING }),
  ]);

async function visit(at) {
  if (!state.blind) stops[at].class = await classAt(stops[at]);
  [index, stop, ended] = [at, stops[at], false];
  const centre = [stop.row + 0.5, stop.col + 0.5];
  marker.clearLayers();
  for (const layer of ringAround(stop)) layer.addTo(marker);
  expectName(false);
  ask();
  // In the middle of what the card leaves free.
  const zoom = Math.max(map.getZoom(), CLOSE_ZOOM);
  const lift = $("stop").offsetHeight / 2 / 2 ** zoom;
  map.fire("stop", { stop });
  map.setView([centre[0] + lift, centre[1]], zoom, { animate: false });
}

export function leave() {
  [stop, ended] = [null, false];
  marker.clearLayers();
  expectName(false);
  ask();
  map.fire("stop", { stop });
}

function makeAnswer({ name }) {
  const face = [element("kbd"), swatch(""), element("span", {}, name)];
  return element("button", { onclick: () => answer(name), title: name }, ...face);
}

function updateAnswer(button, { name, colour }, at) {
  button.querySelector("kbd").textContent = CLASS_KEYS[at] ?? "";
  button.querySelector("i").style.background = colour;
  button.setAttribute("aria-pressed", name === stop.class);
}

function ask() {
  $("stop").hidden = stop === null;
  $("ending").hidden = !ended;
  if (stop === null) return;
  const total = stops.length + unseen.length;
  const place = state.blind ? `Point ${stop.number} of ${total}` : `Suggestion ${index + 1}`;
  $("stop-title").textContent = `${place}: what is this pixel?`;
  $("back").disabled = index === 0;
  $("unanswer").hidden = !state.blind || stop.class === null;
  reconcile($("answers"), state.classes, makeAnswer, updateAnswer);
}

function expectName(isAnswer) {
  namingFor = isAnswer ? stop : null;
  $("new-class").placeholder = namingFor ? "New class, as the answer" : "New class";
}

// At a stop, the class that is then added is also the answer.
export function nameClass() {
  expectName(true);
  $("new-class").focus();
}

function answerWithNew({ detail: added }) {
  if (!isSame(namingFor, stop)) return;
  document.activeElement.blur();
  answer(added);
}

async function moreStops() {
  const blank = (await get("points")).filter((point) => !stops.some((own) => isSame(point, own)));
  return blank.length ? blank : post("suggest");
}

async function isOpen(place) {
  if ("key" in place) return (await get("points")).some(({ key }) => key === place.key);
  return (await classAt(place)) === null;
}

// A stop that has been labelled in some other way since it was offered is dropped.
async function nextSuggestion() {
  await saved();
  const at = index + 1;
  for (;;) {
    if (at === stops.length) {
      $("next").disabled = true;
      stops.push(...(await moreStops().finally(() => ($("next").disabled = false))));
    }
    if (at === stops.length) break;
    if (stops[at].answered || (await isOpen(stops[at]))) return visit(at);
    stops.splice(at, 1);
  }
  leave();
  say("There is no ground left to suggest.");
}

// After the last point comes the ending, and after that the skipped points come round again.
function nextOfSample() {
  const blank = [...stops.keys()].filter((at) => stops[at].class === null);
  const at = stop ? blank.find((other) => other > index) : blank[0];
  if (at !== undefined) return visit(at);
  leave();
  ended = true;
  ask();
}

const onward = () => (state.blind ? nextOfSample() : nextSuggestion());

export const next = inTurn(() => {
  const reviewing = state.blind && stop?.class && index + 1 < stops.length;
  return reviewing ? visit(index + 1) : onward();
});

export const back = inTurn(() => stops.length && visit(Math.max(stop ? index - 1 : index, 0)));

export const answer = forThisStop(async (given) => {
  const { key, row, col } = stop;
  const mark = { tool: "brush", points: [[row, col]], name: given, suggested: true };
  const result = await (key === undefined ? edit("paint", mark) : edit("fill", { key, name: given }));
  if (result === undefined) return;
  if (result?.spared) return say("A feature labels that pixel. Select it (S) to change its class.");
  Object.assign(stops[index], { class: given, answered: true });
  choose(given);
  if (state.blind) showProgress();
  await onward();
});

export const unanswer = forThisStop(() => state.blind && edit("fill", { key: stop.key, name: null }));

// Go back to the stop that an undone edit had answered. False if it was about no stop.
export async function returnTo(about) {
  if (state.blind) await readSample();
  let at = stops.findIndex((own) => isSame(about, own));
  if (at < 0 && "key" in about) return false;
  if (at < 0) stops.splice((at = index + 1), 0, about); // it was answered before a reload
  await visit(at);
  return true;
}

const goToNumber = inTurn((number) => {
  const at = stops.findIndex((point) => point.number === number);
  if (at >= 0) return visit(at);
  const isOff = unseen.some((point) => point.number === number);
  say(isOff ? `Point ${number} lies off this imagery.` : `There is no point ${number}.`);
});

const goToDot = inTurn((clicked) => {
  const far = ({ row, col }) => map.project([row + 0.5, col + 0.5]).distanceTo(map.project(clicked));
  const distances = stops.map(far);
  const least = distances.reduce((one, other) => Math.min(one, other), DOT_REACH);
  if (least < DOT_REACH) return visit(distances.indexOf(least));
});

function numbersOf(points) {
  const shown = points.slice(0, MOST_NUMBERS).map(({ number }) => number);
  return shown.join(", ") + (points.length > MOST_NUMBERS ? ", …" : "");
}

function showProgress() {
  const [skipped, off] = [stops, unseen].map((own) => own.filter((point) => point.class === null));
  const total = stops.length + unseen.length;
  const done = `${total - skipped.length - off.length} of ${total} points have a class.`;
  const elsewhere = off.length
    ? `This imagery does not show ${counted(off.length, "point")} (${numbersOf(off)}). ` +
      "Run qiemamba label on the imagery that does."
    : "";
  const blank = skipped.length ? `Still blank: ${numbersOf(skipped)}. Press N to see them.` : "";
  $("progress").textContent = `${done} ${elsewhere}`.trim();
  $("ending-title").textContent = done;
  $("ending-left").textContent = `${blank} ${elsewhere}`.trim();
  $("ending-command").textContent = `qiemamba evaluate MAP --labels ${scene.file}`;
}

async function readSample() {
  const points = await get("points");
  stops = points.filter(({ row }) => row !== null);
  unseen = points.filter(({ row }) => row === null);
  showProgress();
  if (stop === null) return;
  index = stops.findIndex((point) => isSame(point, stop));
  if (index < 0) leave();
  else stop = stops[index];
}

const followFile = inTurn(async () => {
  if (state.blind) {
    const isFirst = stops.length + unseen.length === 0;
    await readSample();
    $("next").firstChild.textContent = "Next point";
    $("hint").textContent = "Press a class's number to answer. Click a dot to go to its point.";
    if (isFirst) return nextOfSample();
  } else if (stop) {
    stops[index].class = await classAt(stop);
  }
  ask();
});

export function start() {
  marker.addTo(map);
  $("next").onclick = $("skip").onclick = () => next();
  $("back").onclick = $("reopen").onclick = () => back();
  $("leave").onclick = $("close-ending").onclick = leave;
  $("unanswer").onclick = () => unanswer();
  $("other-class").onclick = nameClass;
  $("go-to").onsubmit = (event) => {
    event.preventDefault();
    goToNumber($("point-number").valueAsNumber);
    event.target.reset();
    document.activeElement.blur();
  };
  $("add").addEventListener("added", answerWithNew);
  $("new-class").addEventListener("keydown", ({ key }) => key === "Escape" && expectName(false));
  map.on({ select: leave, click: ({ latlng }) => state.blind && goToDot(latlng) });
  on("file", followFile);
}
