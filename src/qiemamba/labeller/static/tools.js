// Labelling with the pointer.

import { $, press, say } from "./dom.js";
import { colourOf, edit, on, state } from "./store.js";
import { map } from "./viewer.js";
import { atSuggestion } from "./walk.js";

const HINTS = {
  click: "Click a pixel to label it. Drag to pan, and scroll to zoom.",
  brush: "Drag to paint. Hold Space to pan.",
  polygon: "Click each corner. Click the first again, or press Enter, to close it.",
  grow: "Click a pixel to label all that is like it nearby. If it spills, undo and lower the tolerance.",
  erase: "Drag over labels to remove them. Hold Space to pan.",
};
const SAME_CORNER = 8; // screen pixels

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

export function dropCorner() {
  points.pop();
  trace(points);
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

function save(shape, width = 1) {
  edit("paint", {
    tool: shape,
    points: points.map((place) => [place.lat, place.lng]),
    name: tool === "erase" ? null : state.chosen,
    width,
    tolerance: $("tolerance").value / 100,
    suggested: atSuggestion(),
  });
  abandon();
}

function hasClass() {
  if (state.chosen !== null || tool === "erase") return true;
  say("Name a class first.");
  $("new-class").focus();
  return false;
}

function isNear(place, other) {
  return other && map.project(place).distanceTo(map.project(other)) < SAME_CORNER;
}

function click({ latlng }) {
  if (state.blind || panning || drags() || !hasClass()) return;
  if (tool !== "polygon") {
    points = [latlng];
    return save(tool === "grow" ? "grow" : "brush");
  }
  if (isNear(latlng, points[0]) || isNear(latlng, points.at(-1))) return closePolygon();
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
  on("chosen", () => tool === "erase" && take("brush"));
  showSettings();
  take("click");
}
