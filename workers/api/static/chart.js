// The map with its legend, caption and tooltip.

import { $, count, element, naming, replaceContent } from "./elements.js";
import { CollectionMap, topicColour } from "./map.js";

export class Chart {
  sample = { points: [] };
  #topic;

  constructor(open) {
    this.map = new CollectionMap($("map"), { onPoint: this.#showTooltip, onPick: (point) => open(point.id) });
  }

  show(sample) {
    if (sample.model !== this.sample.model) this.#topic = undefined;
    const { model, documents, points } = (this.sample = sample);
    this.map.show(points);
    this.#showLegend();
    const drawn = points.filter((point) => point.place).length;
    const share = drawn < documents ? `${count(drawn)} of ${count(documents)}` : `All ${count(documents)}`;
    $("caption").textContent = model
      ? `${share} documents, placed by their vectors. Click one to open it, or a topic to pick it out; scroll to zoom.`
      : "The map appears with the first model. Until then, documents are related by their words alone.";
    $("plot").classList.toggle("blank", !drawn);
  }

  #showLegend() {
    const entries = (this.sample.topics ?? []).map(({ topic, name }) => {
      const dot = element("i", "");
      dot.style.background = topicColour(topic);
      const onclick = () => {
        this.#topic = topic === this.#topic ? undefined : topic;
        this.#showLegend();
      };
      const properties = { key: `topic ${topic}`, ariaPressed: topic === this.#topic, onclick };
      return element("li", "", element("button", properties, dot, name));
    });
    replaceContent($("legend"), ...entries);
    this.map.pickOut(this.#topic);
  }

  #showTooltip = (point, x, y) => {
    const tooltip = $("tooltip");
    tooltip.hidden = !point;
    for (const hit of document.querySelectorAll(".hit")) hit.classList.toggle("pointed", hit.dataset.id === point?.id);
    if (!point) return;
    const topic = this.sample.topics?.find((each) => each.topic === point.topic);
    tooltip.replaceChildren(...naming(point, "title"), element("p", "id", topic?.name));
    const beside = (at, size, room) => `${Math.max(0, at + 14 + size > room ? at - 14 - size : at + 14)}px`;
    tooltip.style.left = beside(x, tooltip.offsetWidth, $("plot").clientWidth);
    tooltip.style.top = beside(y, tooltip.offsetHeight, $("plot").clientHeight);
  };
}
