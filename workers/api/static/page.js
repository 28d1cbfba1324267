// The question, which lives in the address, and keeping its answer current.

import { Chart } from "./chart.js";
import { $, count, element, replaceContent } from "./elements.js";
import { setUpFinder } from "./finder.js";
import { results } from "./results.js";
import { Unavailable, call } from "./server.js";

const POLL_MILLISECONDS = 3000;
const SLOW_SECONDS = 4;
const STALE_SECONDS = 10;
const TYPING_MILLISECONDS = 150;
const LONGEST_TYPED = 300;
const PAGE = 10;
const MOST_RESULTS = 1000;

const open = (id) => ask({ id, text: undefined, typing: undefined });
const chart = new Chart(open);
let asking = null; // cancels the question under way
let typingPause;
let shown = null; // the answer on the screen, as JSON
let outdated = false; // the server failed, so ask again once it is back

// An id and the options go in the address, to be shared. A text stays out of it, in the tab's history.
function question() {
  const address = new URLSearchParams(location.hash.slice(1));
  const [id, by] = [address.get("id") ?? undefined, address.get("by") ?? "ranked"];
  const { text, typing, pages = 1 } = history.state ?? {};
  return { id, text: id === undefined ? text : undefined, typing, where: address.getAll("where"), by, pages };
}

function addressOf({ id, where, by }) {
  const pairs = [["id", id], ...where.map((each) => ["where", each]), ["by", by === "ranked" ? undefined : by]];
  return `#${new URLSearchParams(pairs.filter(([, value]) => value !== undefined))}`;
}

function ask(changes) {
  const [before, asked] = [question(), { ...question(), ...changes }];
  const same = addressOf(asked) === addressOf(before) && (before.typing || asked.text === before.text);
  history[same ? "replaceState" : "pushState"]({ text: asked.text, typing: asked.typing }, "", addressOf(asked));
  arrive({ reveal: "id" in changes && !asked.typing });
}

function arrive({ reveal }) {
  const { id, text, where, by } = question();
  if (reveal) clearTimeout(typingPause);
  if (reveal) [$("id").value, $("text").value] = ["", text ?? ""];
  $("by").value = by;
  const chips = where.map((condition, at) => {
    const onclick = () => (ask({ where: where.toSpliced(at, 1) }), $("where").focus());
    return element("li", "", element("button", { ariaLabel: `Remove the filter ${condition}`, onclick }, condition));
  });
  $("filters").replaceChildren(...chips);
  $("answer").ariaBusy = true;
  chart.map.highlight(null, []);
  shown = null;
  answer({ reveal: reveal && (id ?? text) !== undefined });
}

function more() {
  history.replaceState({ ...history.state, pages: question().pages + 1 }, "");
  answer();
}

async function answer({ reveal } = {}) {
  asking?.abort();
  const { signal } = (asking = new AbortController());
  const tooSlow = () => $("unlock").open || complain("the server is slow to answer", true);
  const slow = setTimeout(tooSlow, 1000 * SLOW_SECONDS);
  signal.onabort = () => clearTimeout(slow);
  const asked = question();
  let found;
  outdated = false;
  if (reveal) revealAnswer();
  try {
    found = await showAnswer(asked, signal);
    $("problem").replaceChildren();
  } catch (error) {
    if (signal.aborted) return;
    complain(error.message, (outdated = error instanceof Unavailable));
    $("answer").replaceChildren();
    chart.map.highlight(null, []);
    [shown, document.title] = [null, "nearkin"];
  }
  clearTimeout(slow);
  $("answer").ariaBusy = false;
  if (reveal) revealAnswer();
  // The answer stands without the map, whose trouble the header reports.
  if (found) await mark(asked, found, signal).catch(() => (outdated ||= !signal.aborted));
  if (!signal.aborted) asking = null;
}

async function showAnswer({ id, text, typing, where, by, pages }, signal) {
  if (id === undefined && text === undefined) {
    document.title = "nearkin";
    return $("answer").replaceChildren(element("p", "note", "Type a text or a title, or click a point on the map."));
  }
  // Page by page, as a larger `k` could reorder the results that are already there.
  const query = { id, text, typing, where, by, why: true, k: PAGE };
  const queries = Array.from({ length: pages }, (_, at) => ({ ...query, offset: at * PAGE }));
  const [asked, found] = await Promise.all([
    id === undefined ? { title: text.slice(0, 400) } : call("documents", { id }, { signal }),
    call("related", pages > 1 ? { queries } : queries[0], { post: true, signal }),
  ]);
  const answers = found.answers ?? [found];
  const whole = { ...answers[0], related: answers.flatMap((each) => each.related) };
  if (shown !== (shown = JSON.stringify([asked, whole, pages]))) {
    const actions = {
      linkTo: (id) => addressOf({ id, where, by }),
      pointAt: (id) => chart.map.pointAt(id),
      more: answers.at(-1).related.length === PAGE && pages * PAGE < MOST_RESULTS && more,
      pick: id !== undefined && ((picked) => pick(id, picked)),
    };
    replaceContent($("answer"), ...results(asked, whole, actions));
    document.title = `${(asked.title || id || "").slice(0, 80)} · nearkin`;
  }
  return whole;
}

function pick(id, picked) {
  const sent = call("documents", { id, picked: [picked] }, { post: true, optional: true });
  return sent.catch((error) => complain(`The pick was not saved: ${error.message}`));
}

async function mark({ id, text }, { related }, signal) {
  const ids = related.slice(0, 5 * PAGE).map((hit) => hit.id);
  const placed = await call("map", { ids: id === undefined ? ids : [id, ...ids], text }, { post: true, signal });
  const points = placed.points.map((point) => ({ ...point, rank: ids.indexOf(point.id) + 1 || undefined }));
  const asked = points.find((point) => point.id === id) ?? { place: placed.text };
  chart.map.highlight(asked, points.filter((point) => point.rank));
}

function complain(message, mayPass) {
  const retry = mayPass && element("button", { key: "retry", onclick: retryNow }, "Try again");
  replaceContent($("problem"), element("p", "error", message), retry);
}

function retryNow() {
  $("problem").replaceChildren(element("p", "note", "Asking again…"));
  answer();
}

// After a click on the map or on a result far down. The keyboard goes on from there too, unless it is in a form.
function revealAnswer() {
  const { top } = $("outcome").getBoundingClientRect();
  $("asking").scrollTop = 0;
  if (top < 0 || top > 0.6 * innerHeight) $("asking").scrollIntoView();
  if ($("outcome").getBoundingClientRect().top > 0.6 * innerHeight) $("outcome").scrollIntoView();
  if (!document.activeElement.form) $("outcome").focus({ preventScroll: true });
}

function showStatus({ replica, collection, problem }) {
  const facts = {
    collection: collection?.collection,
    documents: replica.ready && count(replica.documents),
    model: replica.ready && (replica.model ?? "none yet"),
    "events waiting": collection?.lag && count(collection.lag),
  };
  const known = Object.entries(facts).filter(([, value]) => value);
  const fact = ([name, value]) => element("div", "", element("dt", "", name), element("dd", "", value));
  $("facts").replaceChildren(...known.map(fact));
  const stale = replica.staleness > STALE_SECONDS && `answers are ${count(Math.round(replica.staleness))} s old`;
  $("warning").textContent = [problem, !replica.ready && "the index is loading", stale].filter(Boolean).join("; ");
  $("answer").classList.toggle("read-only", !collection && !problem); // as a scoped key is told
  const empty = replica.ready && !replica.documents;
  [$("empty").hidden, $("main").hidden] = [!empty, empty];
  const named = collection && collection.collection !== "default";
  $("which").textContent = named ? ` --collection ${collection.collection}` : "";
}

async function follow() {
  for (let seen, first = true; ; await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS))) {
    if (document.hidden && !first) continue;
    try {
      const status = await call("status", {}, { seconds: SLOW_SECONDS + 1 });
      showStatus(status);
      const { ready, model, revision } = status.replica;
      const now = ready && `${model} ${revision}`;
      if (ready && now !== seen) {
        chart.show(await call("map"));
        $("random").disabled = !chart.sample.points.length;
        outdated ||= !first;
      }
      if (ready && outdated && !asking) answer();
      [seen, first] = [now, false];
    } catch (error) {
      $("warning").textContent = error.message;
      [seen, first] = [undefined, false]; // a server that was restarted lays its map out anew
    }
  }
}

function onSubmit(form, changes) {
  form.onsubmit = (event) => {
    event.preventDefault();
    ask(changes());
  };
}

setUpFinder(open);
onSubmit($("by-text"), () => ({ id: undefined, text: $("text").value.toWellFormed(), typing: undefined }));
onSubmit($("options"), () => {
  const where = [...new Set([...question().where, $("where").value.toWellFormed().trim()])];
  $("where").value = "";
  return { where };
});
$("by").onchange = () => ask({ by: $("by").value });
$("text").oninput = () => {
  clearTimeout(typingPause);
  const text = $("text").value.toWellFormed();
  const changes = { id: undefined, text: text.trim() ? text : undefined, typing: true };
  if (text.length <= LONGEST_TYPED) typingPause = setTimeout(ask, TYPING_MILLISECONDS, changes);
};
$("text").onkeydown = (event) => {
  if (event.key === "Enter" && !event.shiftKey && !event.isComposing) {
    event.preventDefault();
    $("by-text").requestSubmit();
  }
};
$("random").onclick = () => open(chart.sample.points[Math.floor(Math.random() * chart.sample.points.length)].id);
addEventListener("popstate", () => arrive({ reveal: true }));
$("text").value = question().text ?? "";
arrive({ reveal: false });
follow();
