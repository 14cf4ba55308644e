// <scotopic-figures view="ID">: lays out and draws what painter.py sends, and asks for more when it is done.
import { drawCloud } from "./cloud.js";
import { drawCells, drawPicture } from "./picture.js";
import { drawPlot } from "./plot.js";

const DRAW = { Picture: drawPicture, Labels: drawPicture, Cells: drawCells, Plot: drawPlot, Cloud: drawCloud };
const ARRAYS = { uint8: Uint8ClampedArray, float32: Float32Array };
const RETRY_MS = 1000;

function unpack(buffer) {
  const start = 4 + new DataView(buffer).getUint32(0, true);
  return JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 4, start - 4)), (_, value) =>
    value?.dtype ? new ARRAYS[value.dtype](buffer, start + value.offset, value.length) : value,
  );
}

function add(parent, tag, className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { className }));
}

function setText(element, text = "") {
  if (element.textContent !== text) element.textContent = text;
}

class Panel {
  turn = { yaw: 0.7, pitch: 0.3 };
  size = [0, 0];

  constructor(key, send) {
    this.element = document.createElement("figure");
    this.element.dataset.key = key;
    const caption = add(this.element, "figcaption");
    [this.title, this.caption] = [add(caption, "b"), add(caption, "span")];
    this.area = add(this.element, "div", "area");
    [this.canvas, this.note] = [add(this.area, "canvas"), add(this.area, "p")];
    this.canvas.updates = 0;
    let place;
    // A quick hand moves many pixels between events, so each names the place of the one before.
    const pick = ({ offsetX, offsetY }, since) => {
      place = this.locate?.(offsetX, offsetY);
      if (place) send({ pick: [key, ...place], since });
    };
    this.canvas.onpointerdown = (event) => {
      this.canvas.setPointerCapture(event.pointerId);
      pick(event);
    };
    this.canvas.onpointermove = (event) => {
      if (!this.canvas.hasPointerCapture(event.pointerId)) return;
      if (this.figure?.kind !== "Cloud") return pick(event, place);
      this.turn.yaw -= event.movementX / 100;
      this.turn.pitch = Math.max(-1.5, Math.min(1.5, this.turn.pitch + event.movementY / 100));
      this.draw();
    };
  }

  show(figure) {
    this.figure = figure;
    Object.assign(this.element.dataset, { kind: figure.kind, tone: figure.tone });
    setText(this.title, figure.title);
    setText(this.caption, figure.caption);
    setText(this.note, figure.text);
    this.note.style.setProperty("--letters", this.note.textContent.length);
    this.canvas.updates++;
    this.draw();
  }

  resize() {
    this.size = [this.area.clientWidth, this.area.clientHeight];
    [this.canvas.width, this.canvas.height] = this.size.map((length) => Math.max(1, length * devicePixelRatio));
    this.draw();
  }

  draw() {
    const context = this.canvas.getContext("2d");
    const [width, height] = this.size;
    context.reset();
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = "13px system-ui, sans-serif";
    this.locate = width ? DRAW[this.figure?.kind]?.(context, width, height, this.figure, this.turn) : null;
  }
}

class Figures extends HTMLElement {
  panels = new Map();
  observer = new ResizeObserver(() => this.measure());

  connectedCallback() {
    const socket = new WebSocket(`${location.origin.replace("http", "ws")}/figures/${this.getAttribute("view")}`);
    this.socket = socket;
    socket.binaryType = "arraybuffer";
    socket.onopen = () => {
      this.classList.remove("cut-off");
      this.measure();
      this.send({ ready: true });
    };
    // A hidden tab gets no animation frames, so it asks for nothing.
    socket.onmessage = ({ data }) =>
      requestAnimationFrame(() => {
        this.send({ ready: true });
        this.show(unpack(data));
      });
    socket.onclose = () => {
      if (this.socket === socket) this.classList.add("cut-off");
      setTimeout(() => this.isConnected && this.socket === socket && this.connectedCallback(), RETRY_MS);
    };
  }

  disconnectedCallback() {
    this.socket.close();
  }

  send(message) {
    if (this.socket.readyState === WebSocket.OPEN) this.socket.send(JSON.stringify(message));
  }

  measure() {
    const sizes = {};
    for (const [key, panel] of this.panels) {
      panel.resize();
      sizes[key] = [panel.canvas.width, panel.canvas.height];
    }
    this.send({ sizes });
  }

  show({ layout, figures }) {
    if (JSON.stringify(layout) !== this.layout) this.arrange(layout);
    for (const [key, figure] of Object.entries(figures)) this.panels.get(key).show(figure);
  }

  arrange(layout) {
    const before = this.panels;
    [this.layout, this.panels] = [JSON.stringify(layout), new Map()];
    this.observer.disconnect();
    this.replaceChildren();
    for (const row of layout) {
      const line = add(this, "div", "figure-row");
      for (const [key, span] of row) {
        const panel = before.get(key) ?? new Panel(key, (message) => this.send(message));
        this.panels.set(key, panel);
        line.appendChild(panel.element).style.flexGrow = span;
        this.observer.observe(panel.area);
      }
    }
  }
}

customElements.define("scotopic-figures", Figures);
