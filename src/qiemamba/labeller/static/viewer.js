// The map and its imagery. Leaflet's latitude is the canvas's row, and its longitude the column.

import { address } from "./api.js";
import { $, element, press, rounded, swatch } from "./dom.js";
import { scene } from "./store.js";

const { backdrop } = scene;
const SHARPEST_ZOOM = -(backdrop?.finest ?? 0);
const CLOSEST_ZOOM = Math.max(6, SHARPEST_ZOOM + 2);
// One pixel of the scene is easy to see, fits in a stop's ring, and has the backdrop on it.
export const CLOSE_ZOOM = Math.max(3.5, Math.min(SHARPEST_ZOOM, 6.5), SHARPEST_ZOOM - 4);
const COARSEST_LEVEL = Math.log2(scene.coarsest);
const OPENING_PIXELS = 1.5e6; // a larger scene opens on a part, which is quick to read
const OPENING_PHOTOGRAPH = 2e7; // likewise, in the backdrop's pixels
const RETRY_MS = 250;
const LONGEST_RETRY_MS = 15_000;
const PADDING = { paddingTopLeft: [12, 52], paddingBottomRight: [12, 12] };

const crs = L.extend({}, L.CRS.Simple, { transformation: new L.Transformation(1, 0, 1, 0) });
export const boundsOf = ([row, col, rows, cols]) =>
  L.latLngBounds([row, col], [row + rows, col + cols]);
const whole = boundsOf([0, 0, scene.rows, scene.cols]);

export const map = L.map("map", {
  crs,
  minZoom: -20,
  maxZoom: CLOSEST_ZOOM,
  zoomSnap: 0.25,
  preferCanvas: true,
  fadeAnimation: false,
  keyboard: false,
  boxZoom: false,
  doubleClickZoom: false,
  zoomControl: false,
  attributionControl: false,
});

// A layer of pictures, from the `finest` level to the `coarsest`. One that fails is asked for again.
// To show others, make a new layer: Leaflet's own `redraw` asks for levels that are not whole.
export function tiles(name, query, { finest = 0, coarsest = COARSEST_LEVEL, ...options } = {}) {
  const layer = L.tileLayer(`${address(name, query)}&level={level}&row={y}&col={x}`, {
    level: ({ z }) => -z,
    bounds: whole,
    minZoom: -coarsest - 1,
    maxZoom: CLOSEST_ZOOM,
    minNativeZoom: -coarsest,
    maxNativeZoom: -finest,
    updateWhenZooming: false,
    ...options,
  });
  return layer.on("tileerror", ({ tile }) => {
    tile.failures = (tile.failures ?? 0) + 1;
    const retry = () => tile.isConnected && tile.setAttribute("src", tile.src);
    setTimeout(retry, Math.min(RETRY_MS * 2 ** tile.failures, LONGEST_RETRY_MS));
  });
}

export function backdropTiles() {
  const { finest, coarsest } = backdrop;
  return tiles("backdrop", {}, { finest, coarsest, zIndex: 2, className: "backdrop" });
}

// The backdrop lies over the scene's first look, which shows where it has nothing.
const looks = scene.looks.map((own, index) => ({ ...own, layers: [tiles("tile", { look: index })] }));
if (backdrop) {
  looks.unshift({ title: "Backdrop", span: [], layers: [...looks[0].layers, backdropTiles()] });
}
let [look, firstLook] = [0, 0];

// Once the first imagery is on the page, slower work may start.
export const firstView = new Promise((resolve) => looks[0].layers.at(-1).once("load", resolve));

// Where the backdrop is another date, it is no longer a way to look at the scene.
export function setBackdropAside() {
  firstLook = 1;
  showLook(firstLook);
}

export function showLook(index = (look + 1) % looks.length || firstLook) {
  const { title, span, ramp, layers } = looks[index];
  for (const layer of looks[look].layers) if (!layers.includes(layer)) layer.remove();
  for (const layer of layers) layer.addTo(map);
  look = index;
  press($("looks"), "look", look);
  const unit = title === "Height" ? " m" : "";
  const ends = span.map((value) => rounded(Math.abs(value) < 0.05 && unit ? 0 : value) + unit);
  showRamp("look", ramp && [ends[0], scene.ramp, ends[1]]);
  explainZoom();
}

function explainZoom() {
  const hidden = looks[look].layers.findIndex(({ options }) => map.getZoom() < options.minZoom);
  showNote("zoom", hidden >= 0 && `Zoom in to see the ${hidden ? "backdrop" : "imagery"}`);
}

// A line of text in the corner of the map, or none.
export function showNote(id, text) {
  $(`note-${id}`)?.remove();
  if (text) $("ramps").append(element("div", { id: `note-${id}` }, text));
}

// A key to a layer's colours, or none.
export function showRamp(id, key) {
  $(`ramp-${id}`)?.remove();
  if (!key) return;
  const [low, colours, high] = key;
  const bar = swatch(`linear-gradient(to right, ${colours})`);
  $("ramps").append(element("div", { id: `ramp-${id}`, className: "line" }, low, bar, high));
}

// The canvas's pixels that are in view.
export function inView() {
  const bounds = map.getBounds();
  const [row, col] = [Math.floor(bounds.getSouth()), Math.floor(bounds.getWest())];
  return {
    row,
    col,
    rows: Math.ceil(bounds.getNorth()) - row,
    cols: Math.ceil(bounds.getEast()) - col,
  };
}

export const fit = () => map.fitBounds(whole, PADDING);

export function zoomTo(place) {
  const bounds = boundsOf(place);
  const zoom = Math.min(map.getBoundsZoom(bounds.pad(0.1)), CLOSE_ZOOM + 1);
  map.setView(bounds.getCenter(), zoom, { animate: false });
}

// Styles for a line that shows on any ground: a dark one, and a white one to lie on it.
const line = (color, weight) => ({ color, weight, fill: false, interactive: false, pane: "marks" });
export const casing = (weight = 2) => [line("#000", weight + 2), line("#fff", weight)];

function outlineTiles() {
  map.createPane("outlines").style.zIndex = 150; // beneath the imagery
  const style = {
    renderer: L.canvas({ pane: "outlines" }),
    color: "#66726c",
    weight: 1,
    interactive: false,
  };
  for (const panel of scene.panels) L.rectangle(boundsOf(panel), style).addTo(map);
}

function addScale() {
  if (!scene.pixel_m) return;
  crs.distance = (from, to) => Math.hypot(from.lat - to.lat, from.lng - to.lng) * scene.pixel_m;
  L.control.scale({ imperial: false }).addTo(map);
}

// The whole scene if that is quick to read, or else a part at about the imagery's own resolution.
function open() {
  fit();
  map.setMinZoom(map.getZoom() - 2);
  const openOn = (places, zoom) => {
    const middle = boundsOf(places[Math.floor(places.length / 2)]).getCenter();
    map.setView(middle, Math.max(map.getZoom(), zoom), { animate: false });
  };
  if (backdrop) {
    const covered = backdrop.places.reduce((sum, [, , rows, cols]) => sum + rows * cols, 0);
    const isLarge = covered / 4 ** backdrop.finest > OPENING_PHOTOGRAPH;
    const isHidden = map.getZoom() < -backdrop.coarsest - 1;
    if (isLarge || isHidden) return openOn(backdrop.places, -backdrop.finest - 1);
  }
  if (scene.rows * scene.cols > OPENING_PIXELS) openOn(backdrop?.places ?? scene.panels, 0);
}

export function start() {
  map.createPane("marks").style.zIndex = 450; // over the labels
  open();
  looks.forEach(({ title }, index) => {
    const button = element("button", { onclick: () => showLook(index) }, title);
    button.dataset.look = index;
    $("looks").append(button);
  });
  showLook(0);
  map.on("zoomend", explainZoom);
  outlineTiles();
  addScale();
  L.control.zoom({ position: "bottomright" }).addTo(map);
  new ResizeObserver(() => map.invalidateSize()).observe($("map"));
  $("fit").onclick = fit;
}
