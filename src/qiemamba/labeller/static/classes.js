// The list of classes: choosing, adding, renaming, recolouring and removing them.

import { $, element } from "./dom.js";
import { choose, edit, on, refresh, state } from "./store.js";

export const CLASS_KEYS = "1234567890";

async function restyle(item, changes) {
  const name = await edit("restyle_class", { ...item, old: item.name, ...changes });
  await refresh();
  choose(name ?? state.chosen);
}

function rename(item, label) {
  const input = element("input", { className: "rename", value: item.name, maxLength: 100 });
  input.onkeydown = ({ key }) => {
    if (key === "Escape") input.value = item.name;
    if (key === "Escape" || key === "Enter") input.blur();
  };
  input.onblur = () => {
    input.onblur = null;
    if (input.value !== item.name) restyle(item, { name: input.value });
    input.replaceWith(label);
  };
  label.replaceWith(input);
  input.focus();
  input.select();
}

function row(item, index) {
  const colour = element("input", {
    type: "color",
    value: item.colour,
    title: "Change its colour",
  });
  colour.onchange = () => restyle(item, { colour: colour.value });
  const label = element("button", { className: "name", title: item.name }, item.name);
  label.onclick = () => choose(item.name);
  label.ondblclick = () => rename(item, label);
  const action = (text, onclick) => element("button", { className: "action", onclick }, text);
  const actions = [action("Rename", () => rename(item, label))];
  if (!item.pixels) actions.push(action("Remove", () => edit("remove_class", { name: item.name })));
  const key = element("kbd", {}, CLASS_KEYS[index] ?? "");
  const count = element("small", {}, item.pixels.toLocaleString("en"));
  return element("li", { className: "line" }, key, colour, label, ...actions, count);
}

function markChosen() {
  state.classes.forEach(({ name }, index) => {
    $("classes").children[index].classList.toggle("chosen", name === state.chosen);
  });
}

function list() {
  $("classes").replaceChildren(...state.classes.map(row));
  $("welcome").hidden = state.classes.length > 0;
  markChosen();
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
  on("chosen", markChosen);
}
