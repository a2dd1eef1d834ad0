// A sample of a change map is judged on both dates: the backdrop is then shown beside the scene.

import { $, say } from "./dom.js";
import { classNamed, on, scene, state } from "./store.js";
import { backdropTiles, map, setBackdropAside } from "./viewer.js";
import { ringAround, stop } from "./walk.js";

let isNoticed = false;

function showBoth() {
  document.body.classList.add("has-dates");
  setBackdropAside();
  map.invalidateSize();
  const earlier = L.map("earlier", { ...map.options, dragging: false, scrollWheelZoom: false });
  const marker = L.layerGroup();
  earlier.createPane("marks").style.zIndex = 450;
  const follow = () => earlier.setView(map.getCenter(), map.getZoom(), { animate: false });
  const mark = () => {
    marker.clearLayers();
    if (stop) for (const layer of ringAround(stop)) layer.addTo(marker);
  };
  follow();
  earlier.addLayer(backdropTiles()).addLayer(marker);
  mark();
  map.on({ move: follow, stop: mark });
  new ResizeObserver(() => earlier.invalidateSize() && follow()).observe($("earlier"));
}

export function start() {
  on("file", () => {
    if (isNoticed || !state.blind || !classNamed("No change")) return;
    isNoticed = true;
    if (scene.backdrop) showBoth();
    else say("To see both dates, start again with the earlier imagery as --backdrop.");
  });
}
