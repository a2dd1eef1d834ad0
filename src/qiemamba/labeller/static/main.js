import * as classes from "./classes.js";
import { $, say } from "./dom.js";
import * as keys from "./keys.js";
import * as overlays from "./overlays.js";
import * as run from "./run.js";
import * as spectrum from "./spectrum.js";
import * as store from "./store.js";
import * as tools from "./tools.js";
import * as viewer from "./viewer.js";
import * as walk from "./walk.js";

const { scene, state } = store;

addEventListener("unhandledrejection", ({ reason }) => say(reason.message));
history.replaceState(null, "", location.pathname); // the cookie holds the token now
document.title = `${scene.file} · qiemamba`;
$("undo").onclick = () => walk.undo();
$("redo").onclick = () => store.edit("redo");
store.on("file", () => {
  document.body.classList.toggle("is-blind", state.blind);
  $("undo").disabled = !state.can_undo;
  $("redo").disabled = !state.can_redo;
});

for (const part of [viewer, overlays, classes, tools, walk, spectrum, run, keys]) part.start();
await store.start();
if (!state.classes.length) $("new-class").focus();
