// Undo and redo. To undo an edit is also to go back to what it was about.

import { $ } from "./dom.js";
import * as selection from "./selection.js";
import { edit, on, state } from "./store.js";
import * as tools from "./tools.js";
import * as walk from "./walk.js";

const undoEdit = walk.inTurn(async () => {
  const about = await edit("undo");
  if (!about || (await walk.returnTo(about)) || state.blind) return;
  await selection.goTo(about.key, { mayStay: true });
});

// In an unfinished polygon, the last thing that was done is its last corner.
export const undo = () => tools.dropCorner() || undoEdit();
export const redo = walk.inTurn(() => edit("redo"));

export function start() {
  $("undo").onclick = undo;
  $("redo").onclick = () => redo();
  on("file", () => {
    $("undo").disabled = !state.can_undo;
    $("redo").disabled = !state.can_redo;
  });
}
