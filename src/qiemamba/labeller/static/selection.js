// One selected feature: its outline and columns, and changing its class.

import { coalesced, get } from "./api.js";
import { $, element, listOptions, say } from "./dom.js";
import { edit, on, state } from "./store.js";
import { boundsOf, casing, map, zoomTo } from "./viewer.js";

const REACH = 6; // screen pixels

const outline = L.layerGroup();
let pile = []; // the keys of all the features where the user clicked
export let key = null;

export function select(chosen, among = [chosen]) {
  [key, pile] = [chosen, among];
  if (key !== null) map.fire("select");
  return show();
}

export const deselect = () => select(null);

// Another click on the same features goes on to the next of them.
export async function selectAt({ lat, lng }) {
  const keys = await get("under", { row: lat, col: lng, reach: REACH / 2 ** map.getZoom() });
  if (keys.length > 1 && String(keys) === String(pile)) return nextInPile();
  return select(keys[0] ?? null, keys);
}

const nextInPile = () => select(pile[(pile.indexOf(key) + 1) % pile.length], pile);

export async function goTo(wanted, { mayStay = false } = {}) {
  const feature = await get("feature", { key: wanted });
  if (!feature) return say("That feature does not lie on this imagery.");
  const [left, top, right, bottom] = feature.bounds;
  const place = [top, left, bottom - top, right - left];
  if (!(mayStay && map.getBounds().contains(boundsOf(place)))) zoomTo(place);
  return select(wanted);
}

async function change(action, changes) {
  const changed = key;
  if (changed === null) return;
  const isMade = (await edit(action, { key, ...changes })) !== undefined;
  await show();
  if (isMade) map.fire("answered", { key: changed });
}

export const assign = (name) => change("fill", { name });

const show = coalesced(async () => {
  const asked = key;
  const feature = asked === null ? null : await get("feature", { key: asked });
  if (key !== asked) return; // this runs again for the new one
  outline.clearLayers();
  $("feature").hidden = !feature;
  if (!feature) key = null;
  map.fire("feature", { feature });
  if (!feature) return;
  for (const style of casing(4)) {
    const pointToLayer = (_, place) => L.circleMarker(place, { ...style, radius: 8 });
    L.geoJSON(feature.geometry, { style, pointToLayer, interactive: false }).addTo(outline);
  }
  listOptions($("feature-class"), ["", ...state.classes.map(({ name }) => name)], "No class");
  $("feature-class").value = feature.class ?? "";
  $("clear-feature").disabled = feature.class === null;
  $("next-feature").hidden = pile.length < 2;
  $("next-feature").textContent = `${pile.indexOf(key) + 1} of ${pile.length} here`;
  const cells = feature.columns.map(([name, text]) => [
    element("dt", {}, name),
    element("dd", {}, text),
  ]);
  $("columns").replaceChildren(...cells.flat());
  const usual = feature.mismatches.map(([name, text]) => `${name} “${text}”`).join(" and ");
  $("mismatch").hidden = !usual;
  $("mismatch").firstElementChild.textContent = `Other ${feature.class} features have ${usual}.`;
});

export function start() {
  outline.addTo(map);
  $("feature-class").onchange = ({ target }) => {
    assign(target.value || null);
    target.blur();
  };
  $("clear-feature").onclick = () => assign(null);
  $("match-columns").onclick = () => change("match_columns");
  $("next-feature").onclick = nextInPile;
  $("deselect").onclick = deselect;
  map.on("stop", ({ stop }) => stop && deselect());
  on("file", show);
}
