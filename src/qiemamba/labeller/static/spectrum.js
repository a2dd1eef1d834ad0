// The spectrum under the cursor, beside that of each class.

import { coalesced, get } from "./api.js";
import { $, rounded, svg } from "./dom.js";
import { leftBlank } from "./overlays.js";
import { colourOf, on, refresh, scene, state } from "./store.js";
import { firstView, map } from "./viewer.js";

const PLOT = { left: 36, right: 286, top: 6, bottom: 132 };
const GAP = 3; // bands this many times further apart than usual are not joined
const PAUSE_MS = 40;
const HAS_HEIGHTS = scene.looks.some(({ title }) => title === "Height");

let typical = {};
let pixel = null;
let cursor = null;
let stop = null;
let selected = null; // a pixel of the selected feature

function line(values, place, attributes) {
  const { x } = scene.axes;
  const usual = (x.at(-1) - x[0]) / x.length;
  const steps = values.map((value, band) => {
    const joined = band > 0 && x[band] - x[band - 1] < GAP * usual;
    return `${joined || (band > 0 && x.length < 20) ? "L" : "M"}${place(x[band], value)}`;
  });
  return svg("path", { d: steps.join(""), ...attributes });
}

function chart() {
  if (!scene.axes) return;
  const { x, unit, low } = scene.axes;
  const { left, right, top, bottom } = PLOT;
  const high = Math.max(scene.axes.high, ...(pixel?.spectrum ?? []));
  const place = (at, value) => [
    left + ((right - left) * (at - x[0])) / (x.at(-1) - x[0] || 1),
    bottom - ((bottom - top) * Math.max(value - low, 0)) / (high - low || 1),
  ];
  const text = (x, y, anchor, words) => svg("text", { x, y, "text-anchor": anchor }, words);
  const classes = Object.entries(typical).map(([name, values]) =>
    line(values, place, {
      stroke: colourOf(name),
      "stroke-width": name === state.chosen ? 2.5 : 1.2,
    }),
  );
  $("spectrum").replaceChildren(
    svg("path", { d: `M${left},${top}V${bottom}H${right}`, stroke: "#c4cec8" }),
    text(left - 4, top + 7, "end", rounded(high)),
    text(left - 4, bottom, "end", rounded(low)),
    text(left, bottom + 13, "start", Math.round(x[0])),
    text((left + right) / 2, bottom + 13, "middle", unit),
    text(right, bottom + 13, "end", Math.round(x.at(-1))),
    ...classes,
    pixel?.spectrum
      ? line(pixel.spectrum, place, { class: "cursor", stroke: "#111", "stroke-width": 1.5 })
      : "",
  );
}

function whyBlank({ spectrum, height, masked }) {
  const blank = leftBlank();
  if (scene.axes && !spectrum) return "Blank: the cube has no data here.";
  if (HAS_HEIGHTS && height === null) return "The LiDAR has no data here.";
  if (masked && blank.masked) return "Blank: outside the mask.";
  return blank.height && height < blank.height ? `Blank: lower than ${blank.height} m.` : "";
}

function readout() {
  if (!pixel) return "Point at the scene to see a pixel's spectrum and height.";
  const height = pixel.height === null ? [] : [`Height ${pixel.height.toFixed(1)} m`];
  const place = pixel.xy
    ? `x ${pixel.xy[0]}, y ${pixel.xy[1]}`
    : `row ${pixel.row}, column ${pixel.col}`;
  const file = scene.names.length > 1 ? scene.names[pixel.tile] : "";
  const label = pixel.class === null ? "" : `Labelled ${pixel.class}.`;
  const lines = [[...height, file].filter(Boolean).join(" in "), place, `${label} ${whyBlank(pixel)}`];
  return lines.join("\n").trim();
}

const probe = coalesced(async () => {
  const at = cursor ?? stop ?? selected;
  const found = at && (await get("pixel", { row: at.row, col: at.col }));
  pixel = found && { ...at, ...found, xy: found.xy?.map((value) => Number(value.toPrecision(9))) };
  $("readout").textContent = readout();
  chart();
  await new Promise((resume) => setTimeout(resume, PAUSE_MS));
});

const retype = coalesced(async () => {
  if (state.version === null) await refresh();
  typical = scene.axes && !state.blind ? await get("spectra") : {};
  chart();
});

export function start() {
  $("spectrum").toggleAttribute("hidden", !scene.axes);
  map.on("mousemove", ({ latlng }) => {
    cursor = { row: Math.floor(latlng.lat), col: Math.floor(latlng.lng) };
    probe();
  });
  map.on("mouseout stop", (event) => {
    cursor = null;
    if (event.type === "stop") stop = event.stop;
    probe();
  });
  map.on("feature", ({ feature }) => {
    selected = feature?.pixel ?? null;
    probe();
  });
  firstView.then(() => {
    retype();
    on("file", retype);
  });
  on("chosen", chart);
  probe();
}
