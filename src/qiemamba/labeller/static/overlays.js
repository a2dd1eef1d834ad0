// What lies over the imagery: the draft map, its doubt or the trained map, and the labels.

import { coalesced, get } from "./api.js";
import { $, element, press } from "./dom.js";
import * as selection from "./selection.js";
import { colourOf, on, refresh, scene, state } from "./store.js";
import { boundsOf, firstView, inView, map, showNote, showRamp, tiles } from "./viewer.js";
import { RING, stop } from "./walk.js";

const DOUBT_KEY = ["Sure", ["#ffd16600", "#ffd16640", "#f3722cd0", "#d90470"], "In doubt"];
const SMALLEST_SHAPE = 7; // screen pixels; a smaller label is drawn as a dot
const LARGE_SHAPE = 30; // a larger one lets the imagery through
const NAMED_SHAPE = 70;

const picture = L.imageOverlay("", boundsOf([0, 0, 1, 1]), {
  pane: "tilePane",
  zIndex: 5,
  className: "draft",
});
const labels = L.layerGroup();
let trained = null; // the layer of the last run's map
let editions = 0; // of that layer; each has its own address, or the browser would reuse pictures
let overlay = scene.backdrop ? null : "classes";
let draft = null;

export function toggle(name) {
  if (name === "mapped" && !state.run) return;
  show(overlay === name ? null : name);
}

export const hide = () => show(null);

function show(name) {
  overlay = name;
  paint();
  redraft();
}

// What the map that is shown leaves blank: ground below `height`, and perhaps outside the mask.
export function leftBlank() {
  if (overlay === "mapped") return { height: state.run.min_height, masked: scene.masked };
  return { height: draft?.[overlay] ? scene.min_height : 0, masked: false };
}

function paint() {
  const opacity = $("opacity").value / 100;
  const { height, masked } = leftBlank();
  const blanks = [height && `lower than ${height} m`, masked && "outside the mask"].filter(Boolean);
  showNote("blank", blanks.length && `Left blank: ground ${blanks.join(", or ")}`);
  press($("overlays"), "overlay", overlay);
  showRamp("doubt", overlay === "doubt" && draft && DOUBT_KEY);
  if (overlay === "mapped") trained.setOpacity(opacity).addTo(map);
  else trained?.remove();
  if (!draft?.[overlay]) return picture.remove();
  picture.setUrl(`data:image/png;base64,${draft[overlay]}`).setBounds(boundsOf(draft.window));
  picture.setOpacity(overlay === "doubt" ? Math.sqrt(opacity) : opacity).addTo(map);
  picture.getElement().style.maskImage = stop ? hole(stop, draft.window) : "";
}

// The ground that is being asked about shows through the draft.
function hole({ row, col }, [top, left, rows, cols]) {
  const centre = `${(100 * (col + 0.5 - left)) / cols}% ${(100 * (row + 0.5 - top)) / rows}%`;
  return `radial-gradient(circle at ${centre}, #0000 ${RING}px, #000 ${RING}px)`;
}

const redraft = coalesced(async () => {
  const note = $("draft-note");
  note.textContent = "";
  if (state.version === null) await refresh(); // until then, the file may be a sample
  if (state.blind || !["classes", "doubt"].includes(overlay)) return;
  const enough = state.classes.filter((item) => item.pixels).length > 1;
  note.textContent = enough ? "Redrawing…" : "A draft map appears once two classes have labels.";
  try {
    draft = await get("draft", inView());
  } catch (error) {
    note.textContent = error.message;
    return;
  }
  paint();
  if (!enough) return;
  if (!draft) note.textContent = "Zoom in on the scene to see the draft.";
  else note.textContent = draft.step > 1 ? "The draft is coarse. Zoom in for every pixel." : "";
});

function drawn({ class: name, surveyed, geometry, bounds: [left, top, right, bottom] }) {
  const style = {
    color: "#fff",
    weight: 1.5,
    fillColor: colourOf(name),
    fillOpacity: name ? 1 : 0,
    interactive: false,
  };
  const size = Math.max(right - left, bottom - top) * 2 ** map.getZoom();
  const middle = [(top + bottom) / 2, (left + right) / 2];
  if (size < SMALLEST_SHAPE) return L.circleMarker(middle, { ...style, radius: 4 });
  const pointToLayer = (_, place) => L.circleMarker(place, { radius: 4 });
  if (name === null) style.dashArray = "4 4";
  else if (size <= LARGE_SHAPE) style.fillOpacity = surveyed ? 0.5 : 0.9;
  else if (surveyed) return outlined(geometry, name, size >= NAMED_SHAPE && middle);
  else style.fillOpacity = 0.5;
  return L.geoJSON(geometry, { style, pointToLayer, interactive: false });
}

// The user's own features let the ground show. A white edge keeps a green one clear of the canopy.
function outlined(geometry, name, namedAt) {
  const line = (color, weight) =>
    L.geoJSON(geometry, { style: { color, weight, fill: false }, interactive: false });
  const group = L.layerGroup([line("#fffa", 4), line(colourOf(name), 2.5)]);
  if (!namedAt) return group;
  const icon = L.divIcon({ html: element("span", {}, name), className: "tag", iconSize: null });
  return group.addLayer(L.marker(namedAt, { icon, interactive: false, keyboard: false }));
}

// The feature that is selected or asked about is left out, since it would hide its ground.
const relabel = coalesced(async () => {
  const shapes = await get("shapes", inView());
  labels.clearLayers();
  const bare = [stop?.key, selection.key];
  for (const shape of shapes) if (!bare.includes(shape.key)) labels.addLayer(drawn(shape));
});

export function toggleLabels() {
  if (map.hasLayer(labels)) labels.remove();
  else labels.addTo(map);
  $("show-labels").setAttribute("aria-pressed", map.hasLayer(labels));
}

// The trained map is drawn in today's colours. It comes up when it is new, and goes when it is stale.
function followRun() {
  const { run } = state;
  const before = trained?.options ?? {};
  const colours = String(state.classes.map(({ name, colour }) => [name, colour]));
  $("overlays").querySelector("[data-overlay=mapped]").hidden = !run;
  if (!run || (before.map === run.map && before.colours === colours && before.stale === run.stale)) {
    return;
  }
  trained?.remove();
  editions += 1;
  const facts = { map: run.map, stale: run.stale, colours };
  trained = tiles("mapped", { edition: editions }, { zIndex: 5, className: "trained", ...facts });
  if (before.map !== run.map && !run.stale) show("mapped");
  else if (overlay === "mapped" && run.stale && !before.stale) show("classes");
  else paint();
}

export function start() {
  labels.addTo(map);
  paint();
  for (const button of $("overlays").querySelectorAll("button")) {
    button.onclick = () => toggle(button.dataset.overlay);
  }
  $("opacity").oninput = paint;
  $("show-labels").onclick = toggleLabels;
  on("file", relabel);
  on("file", followRun);
  on("run", followRun);
  map.on("moveend stop feature", relabel).on("stop", paint);
  // The learner is slow to load, so the imagery goes first.
  firstView.then(() => {
    redraft();
    map.on("moveend", redraft);
    on("file", redraft);
  });
}
