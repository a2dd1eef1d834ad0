// The button that trains and maps, how that is going, and the last run that finished.

import { post } from "./api.js";
import { $, element, swatch, withCommands } from "./dom.js";
import { on, refresh, saved, state } from "./store.js";

const paragraph = (className, text, ...more) =>
  element("p", { className }, ...withCommands(text), ...more);
const STALE = "The labels have changed since this run. Its score and map are of the earlier ones.";

let shownRun;

function describeAttempt({ attempt }) {
  if (attempt?.status === "running") return paragraph("quiet", attempt.step);
  return attempt?.ending ? paragraph(attempt.status === "failed" ? "fault" : "", attempt.ending) : "";
}

function describeRun({ verdict: [headline, ...rest], map, stale, gone }) {
  const link = element("a", { href: "api/report", target: "_blank", rel: "noopener" });
  link.textContent = "Open the report";
  const key = gone.flatMap(([name, colour]) => [" ", swatch(colour), ` ${name}`]);
  return [
    stale ? paragraph("stale", STALE) : "",
    gone.length ? paragraph("quiet", "Its map also has:", ...key) : "",
    paragraph("headline", headline),
    ...rest.map((line) => paragraph("quiet", line)),
    paragraph("", "", link),
    paragraph("quiet", `Map: ${map}`),
  ];
}

function show() {
  const wasRunning = !$("running").hidden;
  const running = state.attempt?.status === "running";
  $("train").disabled = running || state.classes.filter((item) => item.pixels).length < 2;
  $("running").hidden = !running;
  $("attempt").replaceChildren(describeAttempt(state));
  if (JSON.stringify(state.run) !== shownRun) {
    $("outcome").replaceChildren(...(state.run ? describeRun(state.run) : []));
  }
  shownRun = JSON.stringify(state.run);
  if (wasRunning && !running) $(state.attempt.ending ? "attempt" : "last-run").scrollIntoView();
}

export function start() {
  $("train").onclick = () =>
    saved()
      .then(() => post("train"))
      .then(refresh);
  $("cancel").onclick = () => post("cancel").then(refresh);
  on("run", show);
  on("file", show);
  show();
}
