// The button that trains and maps, and how that run is going.

import { post } from "./api.js";
import { $, element } from "./dom.js";
import { on, refresh, saved, state } from "./store.js";

const quiet = (text) => element("p", { className: "quiet" }, text);

function outcome(run) {
  if (!run) return [quiet("Trains the full model on these labels, and maps the whole scene.")];
  if (run.status === "running") return [quiet(`${run.step}…`)];
  if (run.status === "cancelled") return [quiet("The run was cancelled. Your labels are saved.")];
  if (run.status === "failed") return [element("p", { className: "fault" }, run.error)];
  const [score, ...remarks] = run.remarks;
  const link = element(
    "a",
    { href: "api/report", target: "_blank", rel: "noopener" },
    "Open the report",
  );
  return [
    element("p", {}, score),
    element("p", {}, link),
    ...remarks.map(quiet),
    quiet(`Map: ${run.map}`),
  ];
}

function show() {
  const running = state.run?.status === "running";
  $("train").hidden = running;
  $("running").hidden = !running;
  const bar = $("running").querySelector("progress");
  if (state.run?.share) bar.value = state.run.share;
  else bar.removeAttribute("value");
  $("outcome").replaceChildren(...outcome(state.run));
  if (state.run && !running) $("outcome").scrollIntoView({ block: "nearest" });
}

export function start() {
  $("train").onclick = () =>
    saved()
      .then(() => post("train"))
      .then(refresh);
  $("cancel").onclick = () => post("cancel").then(refresh);
  on("run", show);
  on("file", () => ($("train").disabled = state.classes.filter((item) => item.pixels).length < 2));
  show();
}
