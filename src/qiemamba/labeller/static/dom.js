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

// Press the one button of a group whose data-`name` is `value`.
export function press(group, name, value) {
  for (const button of group.querySelectorAll("button")) {
    button.setAttribute("aria-pressed", button.dataset[name] === String(value));
  }
}

export function say(text) {
  $("message").textContent = text;
  $("message").hidden = false;
  clearTimeout(messageTimer);
  messageTimer = setTimeout(() => ($("message").hidden = true), MESSAGE_MS);
}

export const rounded = (value) => Number(value.toPrecision(3)).toLocaleString("en");
