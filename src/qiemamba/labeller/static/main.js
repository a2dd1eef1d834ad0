import * as classes from "./classes.js";
import * as dates from "./dates.js";
import { $, say } from "./dom.js";
import * as keys from "./keys.js";
import * as overlays from "./overlays.js";
import * as plots from "./plots.js";
import * as repeats from "./repeats.js";
import * as review from "./review.js";
import * as run from "./run.js";
import * as selection from "./selection.js";
import * as spectrum from "./spectrum.js";
import * as store from "./store.js";
import * as tools from "./tools.js";
import * as undoing from "./undoing.js";
import * as viewer from "./viewer.js";
import * as walk from "./walk.js";

const { scene, state } = store;
const ON_THE_MAP = [viewer, overlays, selection, plots, tools, dates, walk, review];

addEventListener("unhandledrejection", ({ reason }) => say(reason.message));
history.replaceState(null, "", location.pathname); // the cookie holds the token now
document.title = `${scene.file} · qiemamba`;
store.on("file", () => document.body.classList.toggle("is-blind", state.blind));

for (const part of [...ON_THE_MAP, classes, spectrum, run, undoing, keys, repeats]) part.start();
store.on("file", offerFirstStep, { once: true });
await store.start();

// As soon as the labels show: any later, and it could overrule what the user has chosen.
function offerFirstStep() {
  if (!state.classes.length) $("new-class").focus();
  else if (state.surveyed) tools.take("select");
}
