// The names of the scene's files on the map, and finding a plot or a feature by name.

import { coalesced, get } from "./api.js";
import { $, element } from "./dom.js";
import * as selection from "./selection.js";
import { on, scene, state } from "./store.js";
import { boundsOf, map, zoomTo } from "./viewer.js";

const NAMED_FROM = 64; // screen pixels across a plot
const MOST_LISTED = 300;

const named = scene.names.map((name, tile) => ({ name, place: scene.panels[tile] }));
const byName = new Intl.Collator("en", { numeric: true }).compare;
const plots = named.length > 1 ? named.sort((one, other) => byName(one.name, other.name)) : [];
const tags = L.layerGroup();

function tagPlots() {
  tags.clearLayers();
  for (const { name, place } of plots) {
    const [row, col, , cols] = place;
    const isWide = cols * 2 ** map.getZoom() >= NAMED_FROM;
    if (!isWide || !map.getBounds().intersects(boundsOf(place))) continue;
    const icon = L.divIcon({ html: element("span", {}, name), className: "plot", iconSize: null });
    L.marker([row, col], { icon, interactive: false, keyboard: false }).addTo(tags);
  }
}

function entry(text, kind, go) {
  const onclick = () => {
    document.activeElement.blur();
    return go();
  };
  const face = [element("span", {}, text), element("small", {}, kind)];
  return element("button", { type: "button", onclick }, ...face);
}

const find = coalesced(async () => {
  const text = $("find").value.trim();
  const features = text && !state.blind ? await get("search", { name: text }) : [];
  const entries = [
    ...plots
      .filter(({ name }) => name.toLowerCase().includes(text.toLowerCase()))
      .slice(0, MOST_LISTED)
      .map(({ name, place }) => entry(name, "plot", () => zoomTo(place))),
    ...features.map(({ key, text }) => entry(text, `feature ${key}`, () => selection.goTo(key))),
  ];
  const nothing = text ? "Nothing has that name." : "Type what one of its columns holds.";
  $("found").replaceChildren(...(entries.length ? entries : [element("small", {}, nothing)]));
});

function offer() {
  const kinds = [plots.length && "plot", state.surveyed && !state.blind && "feature"].filter(Boolean);
  $("finder").hidden = kinds.length === 0;
  $("find").placeholder = `Find a ${kinds.join(" or ")}`;
}

export function start() {
  tags.addTo(map);
  tagPlots();
  map.on("moveend", tagPlots);
  $("find").oninput = find;
  $("find").onfocus = () => {
    $("find").select();
    find();
  };
  $("finder").onsubmit = async (event) => {
    event.preventDefault();
    await find();
    $("found").querySelector("button")?.click();
  };
  $("found").onmousedown = (event) => event.preventDefault(); // the list shows while it has the focus
  on("file", offer);
}
