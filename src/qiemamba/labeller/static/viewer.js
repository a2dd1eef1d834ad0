// The map and its imagery. Leaflet's latitude is the canvas's row, and its longitude the column.

import { $, element, press, rounded, swatch } from "./dom.js";
import { scene } from "./store.js";

const CLOSEST_ZOOM = 6;
const COARSEST_ZOOM = -Math.log2(scene.coarsest);
const OPENING_PIXELS = 1.5e6; // a larger scene opens on a part, which is quick to read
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

export function tiles(name, query, options) {
  return L.tileLayer(`api/${name}?${query}&level={level}&row={y}&col={x}`, {
    level: ({ z }) => -z,
    bounds: whole,
    minZoom: COARSEST_ZOOM - 1,
    minNativeZoom: COARSEST_ZOOM,
    maxNativeZoom: 0,
    updateWhenZooming: false,
    ...options,
  });
}

let look = 0;
export const imagery = tiles("tile", "look={look}", { look: () => look });

export function showLook(index = (look + 1) % scene.looks.length) {
  look = index;
  imagery.redraw();
  press($("looks"), "look", look);
  const { title, span, ramp } = scene.looks[look];
  const unit = title === "Height" ? " m" : "";
  const ends = span.map((value) => rounded(Math.abs(value) < 0.05 && unit ? 0 : value) + unit);
  showRamp("look", ramp && [ends[0], scene.ramp, ends[1]]);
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

export function start() {
  fit();
  map.setMinZoom(map.getZoom() - 2);
  if (scene.rows * scene.cols > OPENING_PIXELS) {
    const middle = scene.panels[Math.floor(scene.panels.length / 2)];
    map.setView(boundsOf(middle).getCenter(), Math.max(map.getZoom(), 0), { animate: false });
  }
  scene.looks.forEach(({ title }, index) => {
    const button = element("button", { onclick: () => showLook(index) }, title);
    button.dataset.look = index;
    $("looks").append(button);
  });
  showLook(0);
  imagery.addTo(map);
  outlineTiles();
  addScale();
  L.control.zoom({ position: "bottomright" }).addTo(map);
  new ResizeObserver(() => map.invalidateSize()).observe($("map"));
  $("fit").onclick = fit;
}
