// An answer as elements.

import { commonFolder, count, element, naming } from "./elements.js";

const unfolded = new Set();
const picks = new Set();

// `actions` has `linkTo`, `pointAt` and, where they apply, `more` and `pick`.
export function results(asked, { related, copies = [], corrected = {} }, actions) {
  const folder = commonFolder([...(asked.id ? [asked] : []), ...related, ...copies]);
  const list = (hits, rankOf) => {
    const parts = (hit, at) => [link(hit, rankOf(at), folder, actions), details(hit), pickButton(asked, hit, actions)];
    return element("ol", "", ...hits.map((hit, at) => element("li", "result", ...parts(hit, at))));
  };
  const corrections = Object.entries(corrected).map(([typed, meant]) => `“${meant}” for “${typed}”`);
  return [
    element("h2", "", "Related to"),
    ...naming(asked, "asked"),
    details(asked),
    corrections.length > 0 && element("p", "note", `Searched with ${corrections.join(", ")}.`),
    related.length ? list(related, (at) => `${at + 1}`) : element("p", "note", "Nothing related was found."),
    actions.more && element("button", { id: "more", key: "more", onclick: actions.more }, "More results"),
    ...(copies.length ? [element("h2", "", "Copies of it"), list(copies, () => "=")] : []),
  ];
}

function link(hit, rank, folder, { linkTo, pointAt }) {
  const words = element("ul", "why", ...(hit.why ?? []).map((word) => element("li", "", word)));
  if (hit.by_meaning) words.append(element("li", "meaning", "close in meaning"));
  const copies = hit.copies && element("p", "id", `${count(hit.copies)} more ${hit.copies > 1 ? "copies" : "copy"}`);
  const made = element(
    "a",
    { className: "hit", href: linkTo(hit.id), key: `hit ${hit.id}` },
    element("span", "rank", rank),
    element("div", "", ...naming(hit, "title", folder), copies, words),
    element("span", "score", hit.score.toFixed(2)),
  );
  made.dataset.id = hit.id;
  made.onpointerenter = made.onfocus = () => pointAt(hit.id);
  made.onpointerleave = made.onblur = () => pointAt(undefined);
  return made;
}

function pickButton(asked, hit, { pick }) {
  if (!pick) return null;
  const key = JSON.stringify([asked.id, hit.id]);
  const button = element("button", { className: "pick", key, ariaPressed: picks.has(key) }, "Good pick");
  button.onclick = async () => {
    if (picks.has(key)) return;
    button.ariaPressed = picks.add(key).has(key);
    if (!(await pick(hit.id))) button.ariaPressed = !picks.delete(key);
  };
  return button;
}

// The label and the meta: one line until it is unfolded.
function details({ id, label, category, meta }) {
  const own = label ? [["label", label]] : category ? [["category", category]] : [];
  const fields = [...own, ...Object.entries(meta ?? {})].map(([name, value]) => [
    name,
    typeof value === "string" ? value : JSON.stringify(value),
  ]);
  if (!fields.length) return null;
  const line = fields.map((field) => field.join(": ")).join(" · ");
  const table = element("dl", "");
  const ontoggle = ({ target: { open } }) => {
    unfolded[open ? "add" : "delete"](id);
    if (table.children.length) return;
    for (const [name, value] of fields) table.append(element("dt", "", name), element("dd", { dir: "auto" }, value));
  };
  const summary = element("summary", { key: `meta ${id}` }, line.slice(0, 200));
  return element("details", { className: "meta", ontoggle, open: unfolded.has(id) }, summary, table);
}
