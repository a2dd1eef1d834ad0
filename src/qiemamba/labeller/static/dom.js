// Making and finding elements. Text is only ever set as text, never as HTML.

const MESSAGE_MS = 6000;
let messageTimer;

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function svg(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

export function swatch(background) {
  const made = element("i");
  made.style.background = background;
  return made;
}

// Give `parent` one child for each of `items`, by name. A child that is still wanted stays in the
// page, and so keeps the focus, a half-made click and anything that was typed into it.
export function reconcile(parent, items, make, update = () => {}) {
  const wanted = new Set(items.map(({ name }) => name));
  const kept = new Map();
  for (const child of [...parent.children]) {
    if (wanted.has(child.dataset.name)) kept.set(child.dataset.name, child);
    else child.remove();
  }
  items.forEach((item, index) => {
    const child = kept.get(item.name) ?? make(item);
    child.dataset.name = item.name;
    if (parent.children[index] !== child) parent.insertBefore(child, parent.children[index] ?? null);
    update(child, item, index);
  });
}

export function listOptions(select, names, blank = "") {
  const items = names.map((name) => ({ name }));
  reconcile(select, items, ({ name }) => element("option", { value: name }, name || blank));
}

// Press the one button of a group whose data-`name` is `value`.
export function press(group, name, value) {
  for (const button of group.querySelectorAll("button")) {
    button.setAttribute("aria-pressed", button.dataset[name] === String(value));
  }
}

// The server's sentences put commands between backticks.
export function withCommands(text) {
  const parts = text.split(/`(qiemamba[^`]*)`/);
  return parts.map((part, index) => (index % 2 ? element("code", {}, part) : part));
}

export function say(text) {
  $("message").replaceChildren(...withCommands(text));
  $("message").hidden = false;
  clearTimeout(messageTimer);
  messageTimer = setTimeout(() => ($("message").hidden = true), MESSAGE_MS);
}

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const rounded = (value) => Number(value.toPrecision(3)).toLocaleString("en");
