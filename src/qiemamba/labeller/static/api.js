// Talking to the server.

const STOPPED = "The server has stopped. Run `qiemamba label` again and open its new address.";

async function answer(path, options) {
  const response = await fetch(`api/${path}`, options).catch(() => {
    throw new Error(STOPPED);
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

export const get = (name, query = {}) => answer(`${name}?${new URLSearchParams(query)}`);

export function post(name, body = {}) {
  const headers = { "content-type": "application/json" };
  return answer(name, { method: "POST", headers, body: JSON.stringify(body) });
}

// A function that runs `task`, but never twice at once: calls that come meanwhile become one more.
export function coalesced(task) {
  let running = null;
  let wanted = false;
  async function drain() {
    try {
      while (wanted) {
        wanted = false;
        await task();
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
