// The box that suggests documents by a part of their title or id.

import { $, commonFolder, element, naming } from "./elements.js";
import { call } from "./server.js";

const PAUSE_MILLISECONDS = 100;

export function setUpFinder(open) {
  const [input, list] = [$("id"), $("suggestions")];
  let [found, active, pause, asking] = [[], -1];

  function show(documents, note) {
    [found, active] = [documents, -1];
    const folder = commonFolder(documents);
    const options = documents.map((each, place) => {
      const properties = { id: `option${place}`, role: "option", onclick: () => pick(each.id) };
      return element("li", properties, ...naming(each, "title", folder));
    });
    list.replaceChildren(...options, ...(note ? [element("li", "id", note)] : []));
    list.hidden = !list.children.length;
    input.ariaExpanded = !list.hidden;
    input.removeAttribute("aria-activedescendant");
  }

  function close() {
    clearTimeout(pause);
    asking?.abort();
    show([]);
  }

  function pick(id) {
    close();
    open(id);
  }

  async function suggest() {
    asking?.abort();
    const { signal } = (asking = new AbortController());
    try {
      const documents = await call("titles", { part: input.value.toWellFormed() }, { signal, seconds: 5 });
      show(documents, !documents.length && "No title or id has that.");
    } catch (error) {
      if (!signal.aborted) show([], error.message);
    }
    return !signal.aborted;
  }

  input.oninput = () => {
    clearTimeout(pause);
    if (input.value.trim()) pause = setTimeout(suggest, PAUSE_MILLISECONDS);
    else close();
  };
  input.onkeydown = (event) => {
    if (event.key === "Escape") close();
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step || !found.length || event.isComposing) return;
    event.preventDefault();
    active = (Math.max(active, -(step > 0)) + step + found.length) % found.length;
    for (const [place, option] of [...list.children].entries()) option.ariaSelected = place === active;
    input.setAttribute("aria-activedescendant", list.children[active].id);
    list.children[active].scrollIntoView({ block: "nearest" });
  };
  input.onblur = close;
  list.onmousedown = (event) => event.preventDefault(); // or the box would lose the focus before the click
  $("by-id").onsubmit = async (event) => {
    event.preventDefault();
    if (active >= 0) return pick(found[active].id);
    const typed = input.value;
    input.focus();
    clearTimeout(pause);
    if (!(await suggest())) return;
    const titled = found.filter((each) => each.title?.toLowerCase() === typed.trim().toLowerCase());
    const meant = found[0]?.id === typed ? [found[0]] : titled.length ? titled : found;
    if (meant.length < 2) pick(meant[0]?.id ?? typed);
  };
}
