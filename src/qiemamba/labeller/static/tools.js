// Labelling with the pointer.

import { $, counted, press, say } from "./dom.js";
import * as selection from "./selection.js";
import { colourOf, edit, state } from "./store.js";
import { map } from "./viewer.js";

const HINTS = {
  select: "Click a feature to see its columns, then press a class's number to change its class.",
  click: "Click a pixel to label it. Drag to pan, and scroll to zoom.",
  brush: "Drag to paint. Hold Space to pan.",
  polygon: "Click each corner. To close it, click the first again, double-click or press Enter.",
  grow: "Click a pixel to label all that is like it nearby. If it spills, undo and lower the tolerance.",
  erase: "Drag over labels of the chosen class to remove them. Hold Space to pan.",
};
const SAME_CORNER = 8; // screen pixels
const SAME_CLICK = 3;

const sketch = L.polyline([], { interactive: false });
const tip = L.circle([0, 0], {
  radius: 1,
  color: "#fff",
  weight: 1,
  fill: false,
  interactive: false,
});
let points = []; // of the stroke or polygon that is being drawn
let panning = false;
export let tool = "click";

const drags = () => ["brush", "erase"].includes(tool) && !panning;
const setting = () => $(tool === "grow" ? "tolerance" : "width");

export function take(name) {
  if (state.blind) return;
  tool = name;
  abandon();
  press($("tools"), "tool", tool);
  $("hint").textContent = HINTS[tool];
  $("width-setting").hidden = !["brush", "erase"].includes(tool);
  $("tolerance-setting").hidden = tool !== "grow";
  $("every-class-setting").hidden = tool !== "erase";
  $("cut-any-setting").hidden = tool === "select" || !state.surveyed;
  $("cut-any").checked = false; // it is asked for anew with each tool
  $("map").classList.toggle("selecting", tool === "select");
  if (tool !== "select") selection.deselect();
  pan(false);
}

export function pan(held) {
  panning = held;
  $("map").classList.toggle("panning", panning);
  if (drags()) return map.dragging.disable();
  map.dragging.enable();
  tip.remove();
}

export function adjust(steps) {
  setting().stepUp(steps);
  showSettings();
}

function showSettings() {
  $("width").nextElementSibling.value = `${$("width").value} px`;
  $("tolerance").nextElementSibling.value = $("tolerance").value;
  tip.setRadius($("width").value / 2);
}

// Whether there was anything to give up.
export function abandon() {
  sketch.remove();
  return points.splice(0).length > 0;
}

// Whether there was a corner to take back.
export function dropCorner() {
  if (tool !== "polygon" || !points.pop()) return false;
  trace(points);
  return true;
}

export function closePolygon() {
  if (tool === "polygon" && points.length > 2) save("polygon");
}

function trace(places) {
  const weight = tool === "polygon" ? 2 : $("width").value * 2 ** map.getZoom();
  const color = tool === "erase" ? "#fff" : colourOf(state.chosen);
  sketch.setStyle({ weight, color, opacity: 0.75, fill: tool === "polygon" });
  sketch.setLatLngs(places).addTo(map);
}

async function save(shape, width = 1) {
  const erasing = tool === "erase";
  const name = erasing && $("every-class").checked ? null : state.chosen;
  const saving = edit(erasing ? "erase" : "paint", {
    tool: shape,
    points: points.map((place) => [place.lat, place.lng]),
    name,
    width,
    tolerance: $("tolerance").value / 100,
    cut_any: $("cut-any").checked,
  });
  abandon();
  const { spared, missed } = (await saving) ?? {};
  if (spared) {
    $("cut-any-setting").hidden = false;
    say(
      `Left ${counted(spared, "feature")} untouched that this page did not draw. ` +
        "To change or clear one's class, use Select (S).",
    );
  } else if (missed && name !== null) {
    say(`There is no ${name} there. To erase another class, choose it or tick Every class.`);
  }
}

function hasClass() {
  if (state.chosen !== null || tool === "erase") return true;
  say("Name a class first.");
  $("new-class").focus();
  return false;
}

function isNear(place, other, reach) {
  return other && map.project(place).distanceTo(map.project(other)) < reach;
}

function click({ latlng, originalEvent }) {
  if (state.blind || panning || drags()) return;
  if (tool === "select") return selection.selectAt(latlng);
  if (!hasClass()) return;
  if (tool !== "polygon") {
    points = [latlng];
    return save(tool === "grow" ? "grow" : "brush");
  }
  const isDouble = originalEvent.detail > 1 && isNear(latlng, points.at(-1), SAME_CLICK);
  if (isDouble || (points.length > 2 && isNear(latlng, points[0], SAME_CORNER))) return closePolygon();
  if (originalEvent.detail > 1 && !points.length) return; // the first click has closed one
  points.push(latlng);
  trace(points);
}

const centred = ({ lat, lng }) => L.latLng(Math.floor(lat) + 0.5, Math.floor(lng) + 0.5);

function down({ latlng, originalEvent }) {
  if (!drags() || originalEvent.button !== 0 || !hasClass()) return;
  points = [centred(latlng)];
  trace([...points, ...points]);
}

function move({ latlng }) {
  if (tool === "polygon" && points.length) trace([...points, latlng]);
  if (!drags()) return;
  const place = centred(latlng);
  tip.setLatLng(place).addTo(map);
  if (points.length && !place.equals(points.at(-1))) {
    points.push(place);
    trace(points);
  }
}

function up() {
  if (["brush", "erase"].includes(tool) && points.length) save("brush", Number($("width").value));
}

export function start() {
  map.on({ click, mousedown: down, mousemove: move, mouseout: () => tip.remove() });
  addEventListener("mouseup", up);
  addEventListener("blur", () => pan(false));
  for (const button of $("tools").children) button.onclick = () => take(button.dataset.tool);
  $("width").oninput = $("tolerance").oninput = showSettings;
  showSettings();
  take("click");
}
