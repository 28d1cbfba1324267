// Users' text only ever becomes text nodes. The server's policy makes the browser refuse any HTML from a string.

const LONGEST_ID = 140;

export const $ = (id) => document.getElementById(id);
export const count = (number) => number.toLocaleString("en");

// `properties` may be just the class.
export function element(tag, properties, ...children) {
  const made = document.createElement(tag);
  Object.assign(made, typeof properties === "string" ? { className: properties } : properties);
  made.append(...children.filter(Boolean));
  return made;
}

// A document's title and id. Paths differ at their ends, so an id loses the `folder` that all share, then its middle.
export function naming({ id = "", title }, className, folder = "") {
  const rest = [...(folder && id.startsWith(folder) ? `…/${id.slice(folder.length)}` : id)];
  if (rest.length > LONGEST_ID) rest.splice(40, rest.length - LONGEST_ID, "…");
  const [own, short] = [title && title !== id, rest.join("")];
  const heading = element("p", { className, dir: "auto" }, own ? title : short);
  if (own) heading.classList.add("clamped");
  const parts = own && id ? [heading, element("p", "id", short)] : [heading];
  parts.at(-1).title = id;
  return parts;
}

// The folder that all these ids are in, if it is long enough to be in the way.
export function commonFolder(documents) {
  let folder = documents[0]?.id ?? "";
  const inside = ({ id }) => id.startsWith(folder) && id.length > folder.length;
  while (!documents.every(inside)) folder = folder.slice(0, -1).replace(/[^/\\]*$/, "");
  return folder.length > 12 ? folder : "";
}

// Whatever had the focus has it again afterwards, if something new has the same `key`.
export function replaceContent(parent, ...children) {
  const key = parent.contains(document.activeElement) ? document.activeElement.key : undefined;
  parent.replaceChildren(...children.filter(Boolean));
  if (key) [...parent.querySelectorAll("*")].find((each) => each.key === key)?.focus({ preventScroll: true });
}
