const view = document.getElementById("view");
const stage = document.getElementById("stage");
const [under, over] = stage.children;
const buttons = [...document.querySelectorAll(".layers button")];
const legends = [...document.querySelectorAll(".legend")];
let zoom = 1, x = 0, y = 0;

function show(index) {
  over.src = buttons[index].firstElementChild.src;
  buttons.forEach((button, i) => button.setAttribute("aria-pressed", i === index));
  legends.forEach((legend, i) => (legend.hidden = i !== index));
}

function place() {
  x = Math.min(0, Math.max(x, view.clientWidth * (1 - zoom)));
  y = Math.min(0, Math.max(y, view.clientHeight * (1 - zoom)));
  view.classList.toggle("zoomed", zoom > 1);
  stage.style.transform = `translate(${x}px, ${y}px) scale(${zoom})`;
}

function zoomBy(factor, atX = view.clientWidth / 2, atY = view.clientHeight / 2) {
  factor = Math.min(Math.max(zoom * factor, 1), 64) / zoom;
  [zoom, x, y] = [zoom * factor, atX - (atX - x) * factor, atY - (atY - y) * factor];
  place();
}

view.onwheel = (event) => {
  if (!event.ctrlKey && !event.metaKey) return; // the wheel alone scrolls the page
  event.preventDefault();
  const box = view.getBoundingClientRect();
  zoomBy(event.deltaY < 0 ? 1.25 : 0.8, event.clientX - box.left, event.clientY - box.top);
};
view.onpointerdown = (event) => view.setPointerCapture(event.pointerId);
view.onpointermove = (event) => {
  if (!event.buttons) return;
  x += event.movementX;
  y += event.movementY;
  place();
};
const printed = [...document.querySelectorAll(".paper img")];
buttons.forEach((button, index) => {
  button.firstElementChild.src = printed.find((image) => image.alt === button.dataset.layer).src;
  button.onclick = () => show(index);
});
document.getElementById("zoom-in").onclick = () => zoomBy(2);
document.getElementById("zoom-out").onclick = () => zoomBy(0.5);
document.getElementById("opacity").oninput = (event) => (over.style.opacity = event.target.value);
under.src = buttons[0].firstElementChild.src;
show(buttons.findIndex((button) => button.dataset.layer === "Map"));
