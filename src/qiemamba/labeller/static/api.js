// Talking to the server.

import { say } from "./dom.js";

const STOPPED = "The server has stopped. Run `qiemamba label` again and open its new address.";

class Refusal extends Error {}

// Each request says which `label` opened this tab, so that a later one on the same port refuses it.
const always = {};
export const openedBy = (opening) => (always.opening = opening);
export const address = (name, query) => `api/${name}?${new URLSearchParams({ ...always, ...query })}`;

async function answer(url, options) {
  const response = await fetch(url, options).catch(() => {
    throw new Refusal(STOPPED);
  });
  if (!response.ok) throw new Refusal(await response.text());
  return response.json();
}

export const get = (name, query) => answer(address(name, query));

export function post(name, body = {}) {
  const headers = { "content-type": "application/json" };
  return answer(address(name), { method: "POST", headers, body: JSON.stringify(body) });
}

// What the server refuses is for the user to read. Any other error is a fault of the page's.
function sayRefusal(error) {
  if (!(error instanceof Refusal)) throw error;
  say(error.message);
}

// A function that runs `task`, but never twice at once: calls that come meanwhile become one more.
export function coalesced(task) {
  let running = null;
  let wanted = false;
  async function drain() {
    try {
      while (wanted) {
        wanted = false;
        await task().catch(sayRefusal);
      }
    } finally {
      running = null;
    }
  }
  return () => {
    wanted = true;
    return (running ??= drain());
  };
}
