// The list of classes: choosing, adding, renaming, recolouring, merging and deleting them.

import { $, counted, element, listOptions, reconcile } from "./dom.js";
import { choose, classNamed, edit, on, refresh, state } from "./store.js";

export const CLASS_KEYS = "1234567890";

let shownAsChosen = null;

async function restyle(old, changes) {
  const name = await edit("restyle_class", { old, ...changes });
  await refresh();
  choose(name ?? state.chosen);
}

function rename(old, label) {
  if (classNamed(old).fixed) return;
  const input = element("input", { className: "rename", value: old, maxLength: 100 });
  input.onkeydown = ({ key }) => {
    if (key === "Escape") input.value = old;
    if (key === "Escape" || key === "Enter") input.blur();
  };
  input.onblur = () => {
    input.onblur = null;
    const name = input.value.trim();
    input.replaceWith(label);
    if (name === old) return;
    if (classNamed(name)) offerRemoval(old, name);
    else restyle(old, { name });
  };
  label.replaceWith(input);
  input.focus();
  input.select();
}

function offerRemoval(name, into) {
  const others = state.classes.map((item) => item.name).filter((other) => other !== name);
  $("removal-title").textContent = `${name} has ${counted(classNamed(name).features, "feature")}`;
  listOptions($("merge-into"), others);
  $("merge-into").value = into ?? others[0];
  $("merging").hidden = others.length === 0;
  const remove = (target) => {
    $("removal").close();
    edit("remove_class", { name, into: target });
  };
  $("merge").onclick = () => remove($("merge-into").value);
  $("delete").onclick = () => remove(null);
  // The key that ended a rename must not also press one of its buttons.
  setTimeout(() => $("removal").showModal());
}

// A row is made once for its name, so that no redraw closes its rename box or its colour picker.
function makeRow({ name }) {
  const colour = element("input", { type: "color", title: "Change its colour" });
  colour.onchange = () => restyle(name, { colour: colour.value });
  const label = element("button", { className: "name", title: name }, name);
  label.onclick = () => choose(name);
  label.ondblclick = () => rename(name, label);
  const action = (text, onclick) => element("button", { className: "action", onclick }, text);
  const actions = [
    action("Rename", () => label.isConnected && rename(name, label)),
    action("Merge or delete", () => offerRemoval(name)),
  ];
  const parts = [element("kbd"), colour, label, ...actions, element("small")];
  return element("li", { className: "line" }, ...parts);
}

function updateRow(row, { name, colour, pixels, fixed }, index) {
  row.querySelector("kbd").textContent = CLASS_KEYS[index] ?? "";
  row.querySelector("small").textContent = pixels.toLocaleString("en");
  if (row.dataset.colour !== colour) row.querySelector("input").value = colour;
  row.dataset.colour = colour;
  row.classList.toggle("fixed", fixed);
  row.classList.toggle("chosen", name === state.chosen);
}

function list() {
  reconcile($("classes"), state.classes, makeRow, updateRow);
  $("welcome").hidden = state.classes.length > 0;
  const chosen = $("classes").querySelector(".chosen");
  if (chosen !== shownAsChosen) chosen?.scrollIntoView({ block: "nearest" });
  shownAsChosen = chosen;
}

async function add(event) {
  event.preventDefault();
  const typed = $("new-class").value;
  $("new-class").value = "";
  const name = await edit("add_class", { name: typed });
  if (name === undefined) return;
  await refresh();
  choose(name);
  $("add").dispatchEvent(new CustomEvent("added", { detail: name }));
}

export function start() {
  $("add").onsubmit = add;
  on("file", list);
  on("chosen", list);
}
