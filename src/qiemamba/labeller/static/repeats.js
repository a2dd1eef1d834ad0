// Presses of the pointer that are not meant as actions.

const PRESS = ["mousedown", "mouseup", "click", "dblclick"];

let onlyOnce = false; // the last single click was on something marked `data-once`
let leavingBox = false;
let ignoring = false;

// The second click of a double click would land on whatever the first has brought up: the next
// point's answer, or Cancel. And a click on the map to leave a text box is not meant to paint.
function isUnmeant({ detail, target }) {
  if (detail > 1) return onlyOnce;
  onlyOnce = Boolean(target.closest("[data-once]"));
  return leavingBox;
}

function screen(event) {
  if (event.type === "mousedown") ignoring = isUnmeant(event);
  const byKeyboard = event.type === "click" && event.detail === 0;
  if (!ignoring || byKeyboard) return;
  event.stopPropagation();
  event.preventDefault();
}

function leaveFocus({ target }) {
  const [focused, onMap] = [document.activeElement, Boolean(target.closest("#map"))];
  leavingBox = onMap && focused.matches(".rename, #find");
  if (onMap) focused.blur();
}

export function start() {
  addEventListener("pointerdown", leaveFocus, { capture: true });
  for (const type of PRESS) addEventListener(type, screen, { capture: true });
}
