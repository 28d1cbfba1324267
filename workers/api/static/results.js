// An answer as elements.

import { commonFolder, count, element, naming } from "./elements.js";

const unfolded = new Set();

// `actions` has `linkTo`, `pointAt` and, if there may be more results, `more`.
export function results(asked, { related, copies = [] }, actions) {
  const folder = commonFolder([...(asked.id ? [asked] : []), ...related, ...copies]);
  const list = (hits, rankOf) => element("ol", "", ...hits.map((hit, at) => item(hit, rankOf(at), folder, actions)));
  return [
    element("h2", "", "Related to"),
    ...naming(asked, "asked"),
    details(asked),
    related.length ? list(related, (at) => `${at + 1}`) : element("p", "note", "Nothing related was found."),
    actions.more && element("button", { id: "more", key: "more", onclick: actions.more }, "More results"),
    ...(copies.length ? [element("h2", "", "Copies of it"), list(copies, () => "=")] : []),
  ];
}

function item(hit, rank, folder, { linkTo, pointAt }) {
  const words = element("ul", "why", ...(hit.why ?? []).map((word) => element("li", "", word)));
  const copies = hit.copies && element("p", "id", `${count(hit.copies)} more ${hit.copies > 1 ? "copies" : "copy"}`);
  const link = element(
    "a",
    { className: "hit", href: linkTo(hit.id), key: `hit ${hit.id}` },
    element("span", "rank", rank),
    element("div", "", ...naming(hit, "title", folder), copies, words),
    element("span", "score", hit.score.toFixed(2)),
  );
  link.dataset.id = hit.id;
  link.onpointerenter = link.onfocus = () => pointAt(hit.id);
  link.onpointerleave = link.onblur = () => pointAt(undefined);
  return element("li", "", link, details(hit));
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
