// The collection on a canvas: every point of the sample, and above them the query and its neighbours.

const MARGIN = 32;
const REACH = 12;
const MOST_ZOOM = 40;
const BADGE = 8;

// Chosen to lie as far apart as twenty colours can (in OKLab) and still show on a light and on a dark ground.
const COLOURS = "25d 6e8 c20 e7f 060 098 f71 70a 0df ebd 29f a8a 1b1 970 f48 95e db0 257 742 b18".split(" ");

export const topicColour = (topic = 0) => `#${COLOURS[topic % COLOURS.length]}`;

export class CollectionMap {
  #canvas;
  #points = [];
  #asked = null;
  #neighbours = [];
  #badges = new Map();
  #pointed = null;
  #topic;
  #view = { zoom: 1, x: 0, y: 0 };

  // onPoint gets the point under the pointer, or null, and where it is. onPick gets a point that was clicked.
  constructor(canvas, { onPoint, onPick }) {
    this.#canvas = canvas;
    new ResizeObserver(() => this.#draw()).observe(canvas);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.#draw());
    let dragged = 0;
    canvas.addEventListener("pointerdown", () => (dragged = 0));
    canvas.addEventListener("pointermove", (event) => {
      if (event.buttons) {
        dragged += Math.hypot(event.movementX, event.movementY);
        this.#move(this.#view.zoom, this.#view.x + event.movementX, this.#view.y + event.movementY);
      }
      const point = event.buttons ? null : this.#nearest(event);
      canvas.style.cursor = point ? "pointer" : "";
      this.pointAt(point?.id);
      onPoint(point, event.offsetX, event.offsetY);
    });
    canvas.addEventListener("pointerleave", () => {
      this.pointAt(undefined);
      onPoint(null);
    });
    canvas.addEventListener("click", (event) => {
      const point = this.#nearest(event);
      if (point && dragged < 5) onPick(point);
    });
    canvas.addEventListener("wheel", (event) => this.#zoom(event), { passive: false });
  }

  show(points) {
    this.#points = points.filter((point) => point.place);
    this.#draw();
  }

  // A neighbour has a `rank`. `asked` has no id if it is a text.
  highlight(asked, neighbours) {
    this.#asked = asked?.place ? asked : null;
    this.#neighbours = neighbours.filter((point) => point.place);
    this.#draw();
  }

  // The other topics fade. `undefined` shows them all again.
  pickOut(topic) {
    this.#topic = topic;
    this.#draw();
  }

  pointAt(id) {
    const point = this.#pickable().find((each) => each.id === id) ?? null;
    if (point === this.#pointed) return;
    this.#pointed = point;
    this.#draw();
  }

  #pickable() {
    return [...(this.#asked?.id ? [this.#asked] : []), ...this.#neighbours, ...this.#pickedOut()];
  }

  #pickedOut() {
    return this.#topic === undefined ? this.#points : this.#points.filter((point) => point.topic === this.#topic);
  }

  #nearest({ offsetX, offsetY }) {
    let [best, least] = [null, REACH];
    for (const point of this.#pickable()) {
      const [x, y] = this.#badges.get(point) ?? this.#onScreen(point);
      const distance = Math.hypot(x - offsetX, y - offsetY) - (point.rank ? BADGE : 0);
      if (distance < least) [best, least] = [point, distance];
    }
    return best;
  }

  #onScreen({ place: [x, y] }) {
    const { clientWidth: width, clientHeight: height } = this.#canvas;
    const view = this.#view;
    return [
      view.x + view.zoom * (MARGIN + x * (width - 2 * MARGIN)),
      view.y + view.zoom * (MARGIN + y * (height - 2 * MARGIN)),
    ];
  }

  // Neighbours lie close, so each one's badge steps away from the query until it covers no other.
  #placeBadges() {
    this.#badges.clear();
    const taken = this.#asked ? [this.#onScreen(this.#asked)] : [];
    for (const point of this.#neighbours) {
      const [x, y] = this.#onScreen(point);
      const [fromX, fromY] = taken[0] ?? [x, y];
      const away = Math.atan2(y - fromY, x - fromX);
      let spot = [x, y];
      const covers = ([otherX, otherY], at) => Math.hypot(otherX - spot[0], otherY - spot[1]) < BADGE * (at ? 2.3 : 4);
      for (let step = 1; taken.some(covers); step++) {
        const angle = away + 0.7 * ((step % 5) - 2);
        spot = [x + step * Math.cos(angle), y + step * Math.sin(angle)];
      }
      taken.push(spot);
      this.#badges.set(point, spot);
    }
  }

  #zoom(event) {
    event.preventDefault();
    const { zoom, x, y } = this.#view;
    const factor = Math.min(MOST_ZOOM, Math.max(1, zoom * Math.exp(-event.deltaY / 400))) / zoom;
    this.#move(zoom * factor, event.offsetX - (event.offsetX - x) * factor, event.offsetY - (event.offsetY - y) * factor);
  }

  #move(zoom, x, y) {
    const within = (offset, size) => Math.min(0, Math.max(size * (1 - zoom), offset));
    this.#view = { zoom, x: within(x, this.#canvas.clientWidth), y: within(y, this.#canvas.clientHeight) };
    this.#draw();
  }

  #draw() {
    const canvas = this.#canvas;
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    const { color: ink, outlineColor: paper, caretColor: accent } = getComputedStyle(canvas);
    const disc = (spot, radius, fill, edge) => {
      pen.beginPath();
      pen.arc(...spot, radius, 0, 2 * Math.PI);
      [pen.fillStyle, pen.strokeStyle] = [fill, edge];
      pen.fill();
      if (edge) pen.stroke();
    };

    const radius = Math.min(6, (this.#points.length > 500 ? 2.6 : 4.5) * this.#view.zoom ** 0.3);
    pen.globalAlpha = 0.08;
    for (const point of this.#topic === undefined ? [] : this.#points) disc(this.#onScreen(point), radius, ink);
    pen.globalAlpha = 0.9;
    for (const point of this.#pickedOut()) disc(this.#onScreen(point), radius, topicColour(point.topic));

    this.#placeBadges();
    const origin = this.#asked && this.#onScreen(this.#asked);
    [pen.globalAlpha, pen.strokeStyle, pen.lineWidth] = [0.7, accent, 1.2];
    for (const [point, spot] of this.#badges) {
      pen.beginPath();
      for (const corner of [origin ?? spot, this.#onScreen(point), spot]) pen.lineTo(...corner);
      pen.stroke();
    }
    [pen.globalAlpha, pen.font, pen.textAlign, pen.textBaseline] = [1, "10px system-ui", "center", "middle"];
    const badge = (point, size) => {
      const spot = this.#badges.get(point) ?? this.#onScreen(point);
      disc(spot, size, ink, paper);
      pen.fillStyle = paper;
      pen.fillText(point.rank ?? "", ...spot);
    };
    for (const point of this.#neighbours) badge(point, BADGE);
    if (origin) disc(origin, BADGE, accent, paper);
    if (this.#pointed) badge(this.#pointed, BADGE * (this.#pointed.rank ? 1.5 : 0.7));
  }
}
