// Calls to the server, with its key if it needs one.

import { $ } from "./elements.js";

const PATIENCE_SECONDS = 30;

let unlocking = null;

// Asking again later may work.
export class Unavailable extends Error {}

// `asked` is the parameters of a GET, or with `post` the body. Only an `optional` call gives up without a key.
export async function call(path, asked = {}, { post, signal, optional, seconds = PATIENCE_SECONDS } = {}) {
  for (;;) {
    const key = sessionStorage.getItem("key");
    const headers = { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) };
    const limit = AbortSignal.timeout(1000 * seconds);
    const request = { headers, signal: signal ? AbortSignal.any([signal, limit]) : limit };
    let response, found;
    try {
      if (post) response = await fetch(path, { ...request, method: "POST", body: JSON.stringify(asked) });
      else response = await fetch(`${path}?${new URLSearchParams(asked)}`.replace(/\?$/, ""), request);
      found = JSON.parse(await response.text(), exactly);
    } catch {
      const cause = response ? `answered ${response.status}` : "cannot be reached";
      throw new Unavailable(`the server ${limit.aborted ? "does not answer" : cause}`);
    }
    if (response.ok) return found;
    if (response.status !== 401) throw new (response.status < 500 ? Error : Unavailable)(found.message);
    if (key === sessionStorage.getItem("key")) await (unlocking ??= askForKey(key !== null));
    if (optional && key === sessionStorage.getItem("key")) throw new Error(found.message);
  }
}

// A whole number past 2^53 would be shown with other digits.
function exactly(_, value, context) {
  return context && Number.isInteger(value) && !Number.isSafeInteger(value) ? JSON.rawJSON(context.source) : value;
}

function askForKey(wasWrong) {
  $("unlock-reason").textContent = wasWrong ? "That key is wrong." : "It is kept in this tab until you close it.";
  $("unlock").showModal();
  return new Promise((resolve) => {
    $("unlock").onsubmit = (event) => {
      event.preventDefault();
      sessionStorage.setItem("key", $("key").value.trim());
      $("key").value = "";
      $("unlock").close();
    };
    $("unlock").onclose = () => resolve((unlocking = null));
  });
}
