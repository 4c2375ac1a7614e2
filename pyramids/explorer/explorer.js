// The explorer's front end. Python holds the work (see widget.py); this holds the zoom, the tool and wet ink.
// Users' text only ever goes into text nodes and input values.

const TOOLS = { brush: ["Brush", "B"], eraser: ["Eraser", "E"], fill: ["Region", "R"], pan: ["Pan", "H"] };
const FACTORS = [0, 1 / 64, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1, 2, 4, 8, 16, 64];
const SIZES = [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192];
const PATIENCE_MS = 8000;
const KEYS =
  "1–9 class · B brush · E eraser · R region · H or Space pan · [ ] size · Z undo · Y redo · M mask · U uncertainty · " +
  "wheel or + − zoom · F fit · ← → image · ↑ ↓ plane · Ctrl+S save";

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}
const box = (className, ...children) => element("div", { className }, ...children);
const button = (text, title, onclick) => element("button", { type: "button", title, onclick }, text);
const slider = (max, value, oninput) => element("input", { type: "range", min: 0, max, value, oninput });
const label = (...children) => element("label", {}, ...children);
const number = (value, digits) => (value === null ? "∞" : value.toLocaleString("en", { maximumFractionDigits: digits }));
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** The canvas: layers from Python, strokes that Python has yet to confirm, and the zoom. */
class Easel {
  canvas = element("canvas");
  scratch = element("canvas");
  layers = {};
  wet = [];
  opacity = 0.45;
  cursor = null;
  size = [1, 1];
  isFitted = true;

  fit() {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    this.zoom = Math.min(width / this.size[0], height / this.size[1]) || 1;
    this.origin = [(width - this.zoom * this.size[0]) / 2, (height - this.zoom * this.size[1]) / 2];
    this.isFitted = true;
    this.redraw();
  }

  move(shift, factor = 1, about = [this.canvas.clientWidth / 2, this.canvas.clientHeight / 2]) {
    factor = clamp(this.zoom * factor, 50 / Math.max(...this.size), 64) / this.zoom;
    this.origin = this.origin.map((at, axis) => about[axis] + (at - about[axis]) * factor + shift[axis]);
    this.zoom *= factor;
    this.isFitted = false;
    this.redraw();
  }

  onCanvas(event) {
    const { left, top } = this.canvas.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  }

  /** [x, y] in the image, whose first pixel spans 0 to 1. */
  onImage(event) {
    return this.onCanvas(event).map((at, axis) => (at - this.origin[axis]) / this.zoom);
  }

  pixelAt([x, y]) {
    return x >= 0 && y >= 0 && x < this.size[0] && y < this.size[1] ? [Math.floor(y), Math.floor(x)] : null;
  }

  redraw() {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      if (this.origin) this.paint();
    });
  }

  cleared(canvas) {
    const ratio = window.devicePixelRatio;
    canvas.width = Math.max(1, Math.round(ratio * this.canvas.clientWidth));
    canvas.height = Math.max(1, Math.round(ratio * this.canvas.clientHeight));
    const pen = canvas.getContext("2d");
    pen.setTransform(...[this.zoom, 0, 0, this.zoom, ...this.origin].map((value) => value * ratio));
    pen.imageSmoothingEnabled = this.zoom < 1;
    return pen;
  }

  paint() {
    const pen = this.cleared(this.canvas);
    const strengths = { picture: 1, mask: this.opacity, doubt: Math.min(1, 2 * this.opacity), changes: 1, outlines: 1 };
    for (const [name, strength] of Object.entries(strengths)) {
      pen.globalAlpha = this.isBare && name !== "picture" ? 0 : strength;
      if (this.layers[name] && pen.globalAlpha) pen.drawImage(this.layers[name], 0, 0);
    }
    pen.globalAlpha = 1;
    pen.save();
    pen.resetTransform();
    pen.drawImage(this.inked(), 0, 0);
    pen.restore();
    for (const [colour, width] of this.cursor ? [["#000", 3], ["#fff", 1]] : []) {
      Object.assign(pen, { strokeStyle: colour, lineWidth: width / this.zoom });
      pen.beginPath();
      pen.arc(...this.cursor.at, Math.max(this.cursor.width / 2, 2 / this.zoom), 0, 2 * Math.PI);
      pen.stroke();
    }
  }

  /** On a canvas of its own, so that the eraser takes away ink alone. */
  inked() {
    const pen = this.cleared(this.scratch);
    pen.rect(0, 0, ...this.size);
    pen.clip();
    if (this.layers.ink) pen.drawImage(this.layers.ink, 0, 0);
    for (const { points, width, colour, place } of this.wet) {
      if (place !== this.place) continue;
      Object.assign(pen, { lineCap: "round", lineJoin: "round", lineWidth: width, strokeStyle: colour ?? "#000" });
      pen.globalCompositeOperation = colour ? "source-over" : "destination-out";
      pen.beginPath();
      pen.moveTo(points[0][0] + 1e-3, points[0][1]);
      for (const point of points) pen.lineTo(...point);
      pen.stroke();
    }
    return this.scratch;
  }
}

class Explorer {
  id = Math.random();
  easel = new Easel();
  has = {};
  facts = {};
  drawn = {};
  tool = "brush";
  chosen = 0;
  wanted = 0;
  pointer = null;
  focus = [0, 0];

  constructor(model) {
    this.model = model;
    this.build();
    this.listen();
    this.chooseTool("brush");
  }

  // ---- Talking to Python

  act(kind, details = {}) {
    this.model.send({ do: kind, ...details });
    this.ask();
  }

  ask() {
    this.isDue = true;
    if (this.asked) return;
    this.isDue = false;
    this.asked = { confirms: this.easel.wet.filter((stroke) => stroke.isSent) };
    this.timers = [
      setTimeout(() => (this.busy.hidden = false), 400),
      setTimeout(() => this.say("Waiting for Python. The first run compiles for a while. After a restart, run the cell again."), PATIENCE_MS),
    ];
    this.root.dataset.busy = true;
    const level = +this.level.value;
    const shown = { level, doubt: this.doubt.checked, outlines: level > 0 || this.tool === "fill" };
    this.model.send({ do: "update", view: this.id, has: this.has, pointer: this.pointer, focus: this.focus, ...shown });
  }

  async receive(answer, buffers) {
    if (answer.kind === "changed") return this.ask();
    if (answer.view !== this.id) return;
    try {
      const bitmaps = await Promise.all(buffers.map((buffer) => createImageBitmap(new Blob([buffer]))));
      const layers = { ...answer.facts, ...Object.fromEntries(answer.pictures.map((name, at) => [name, bitmaps[at]])) };
      for (const [name, layer] of Object.entries(layers)) {
        this.easel.layers[name]?.close?.();
        this.easel.layers[name] = layer instanceof ImageBitmap ? layer : null;
      }
      Object.assign(this.facts, answer.facts);
      Object.assign(this.has, answer.keys);
      this.root.dataset.labels = this.has.mask; // for tests and benchmarks to watch
      if (answer.panel) {
        this.easel.wet = this.easel.wet.filter((stroke) => !this.asked.confirms.includes(stroke));
        this.show(answer.panel);
      }
      this.stop.hidden = !answer.hasJob;
      this.say(answer.message || this.hint(), answer.isError);
      this.easel.redraw();
    } finally {
      this.timers.forEach(clearTimeout);
      this.asked = null;
      if (this.isDue || answer.hasMore) this.ask();
      else [this.root.dataset.busy, this.busy.hidden] = [false, true];
    }
  }

  // ---- The controls

  build() {
    const act = (kind) => () => this.act(kind);
    const save = (rest) => () => this.act("save", { output: this.output.value, rest });
    this.images = element("select", { ariaLabel: "Image", onchange: () => this.open(this.images.selectedIndex, 0) });
    this.steps = [button("◀", "Previous image (←)", () => this.step(-1, 0)), button("▶", "Next image (→)", () => this.step(1, 0))];
    this.rank = button("Least sure", "Go to the image or plane that most needs labels", act("rank"));
    this.plane = slider(0, 0, () => this.open(this.panel.image, +this.plane.value));
    this.planeRow = label("Plane", this.plane, (this.planeText = element("output")));
    this.planeRow.className = "gap";
    this.tools = Object.fromEntries(
      Object.entries(TOOLS).map(([tool, [text, key]]) => [tool, button(text, `${text} (${key})`, () => this.chooseTool(tool))]),
    );
    this.size = slider(SIZES.length - 1, 4, () => this.resize(0));
    this.undo = button("Undo", "Undo (Z)", act("undo"));
    this.redo = button("Redo", "Redo (Y)", act("redo"));
    this.add = button("Add class", "Add a class", () => {
      this.chosen = this.panel.classes.length;
      this.act("add");
    });
    this.opacity = slider(100, 45, () => {
      Object.assign(this.easel, { opacity: this.opacity.value / 100, isBare: false }).redraw();
    });
    this.doubt = element("input", { type: "checkbox", onchange: () => this.ask() });
    this.full = element("input", { type: "checkbox", onchange: () => this.act("size", { full: this.full.checked }) });
    this.level = slider(0, 0, () => this.ask());
    this.solver = element("select", { onchange: () => this.tune() });
    this.output = element("input", { type: "text", ariaLabel: "Folder", placeholder: "a folder to save in" });
    this.save = button("Save", "Save the strokes, the model and the painted images' masks (Ctrl+S)", save(false));
    this.rest = button("Label the rest", "Save, and label every image", save(true));
    this.stop = button("Stop", "Stop", act("stop"));
    this.busy = element("span", { className: "note", hidden: true }, "Working…");

    this.labelled = box(
      "stack",
      label("Overlay", this.opacity),
      label(this.doubt, "Show uncertainty"),
      label("Level", this.level, (this.levelText = element("output", { className: "level" }))),
      box("heading", "Why this label?"),
      (this.why = box("why")),
    );
    this.graph = element(
      "details",
      {},
      element("summary", {}, "Solver and weights"),
      box("row", label("Solver", this.solver), button("Reset", "Back to the model's own", () => this.act("tune", { solver: "", weights: {} }))),
      (this.energy = box("energy")),
      (this.weights = box("weights")),
    );
    this.root = box(
      "pyr",
      (this.navigation = box("row", this.steps[0], this.images, this.steps[1], this.rank, this.planeRow)),
      box(
        "row",
        ...Object.values(this.tools),
        label(" Size", this.size, (this.sizeText = element("output"))),
        this.undo,
        this.redo,
        button("Clear", "Erase all strokes on this image", act("clear")),
        button("Fit", "Show the whole image (F)", () => this.easel.fit()),
        button("?", "Show or hide the keys", () => (this.keys.hidden = !this.keys.hidden)),
      ),
      (this.keys = box("note", KEYS)),
      box(
        "body",
        this.easel.canvas,
        box("side", (this.classes = box("classes")), this.add, (this.fullRow = label(this.full, "Full resolution (slower)")), this.labelled, this.graph),
      ),
      box("row", this.output, this.save, this.rest, this.stop),
      box("foot", (this.status = box("status")), this.busy), // last, so that the canvas never moves under a brush
    );
    this.status.role = "status";
    this.root.tabIndex = 0;
    this.root.dataset.lmSuppressShortcuts = true; // or JupyterLab would take B, Z and the digits for its own
    for (const node of [this.keys, this.navigation, this.add, this.fullRow, this.labelled, this.graph, this.stop]) node.hidden = true;
    this.resize(0);
  }

  /** Whether a section's facts differ from those that it was last drawn from. */
  isNew(section, ...facts) {
    const [before, now] = [this.drawn[section], JSON.stringify(facts)];
    this.drawn[section] = now;
    return before !== now;
  }

  show(panel) {
    const { easel, facts } = this;
    const [planes, rows, columns] = [1, ...panel.shape].slice(-3);
    if (panel.image !== this.panel?.image && !this.isDue) this.wanted = panel.image;
    this.panel = panel;
    easel.place = `${panel.image} ${panel.plane}`;
    if (this.isNew("size", panel.image, rows, columns)) {
      easel.size = [columns, rows];
      easel.fit();
    }
    if (this.isNew("brush", rows, columns)) {
      this.size.value = SIZES.findIndex((size) => size >= Math.min(Math.max(rows, columns) / 90, 96));
      this.resize(0);
    }
    if (this.isNew("images", this.has.images, facts.painted)) {
      const options = facts.images.map((name, at) => element("option", {}, name + (facts.painted.includes(at) ? " ✓" : "")));
      this.images.replaceChildren(...options);
    }
    if (!this.isDue) [this.images.selectedIndex, this.plane.max, this.plane.value] = [panel.image, planes - 1, panel.plane];
    this.planeText.value = panel.plane;
    this.planeRow.hidden = planes === 1;
    this.navigation.hidden = planes === 1 && facts.images.length === 1;
    for (const node of [...this.steps, this.rest]) node.hidden = facts.images.length === 1;
    for (const node of [this.rank, this.rest, this.tools.fill]) node.disabled = !panel.canLabel;
    [this.undo.disabled, this.redo.disabled] = [!panel.canUndo, !panel.canRedo];
    [this.add.hidden, this.labelled.hidden, this.graph.hidden] = [!panel.canAdd, !panel.canLabel, !panel.canLabel];
    this.fullRow.hidden = panel.fullSize === null;
    if (!this.isDue) this.full.checked = panel.fullSize;
    if (this.isNew("output", panel.output)) this.output.value = panel.output ?? "";
    if (!panel.canLabel && this.tool === "fill") this.chooseTool("brush");
    this.showClasses();
    this.showWhy(panel.why);
    if (facts.graph) this.showGraph(facts.graph);
  }

  showClasses() {
    const { classes } = this.panel;
    if (!this.isDue) this.chosen = Math.min(this.chosen, classes.length - 1);
    for (let at = this.classes.children.length; at < classes.length; at++) {
      const name = element("input", { type: "text", ariaLabel: `Name of class ${at + 1}` });
      name.onchange = () => this.act("rename", { class: at, name: name.value });
      const row = box("class", button(at < 9 ? at + 1 : "", "Paint this class"), name);
      row.onclick = () => this.chooseClass(at);
      this.classes.append(row);
      if (at === this.chosen) this.classes.scrollTop = at && this.classes.scrollHeight;
    }
    classes.forEach(([text, colour], at) => {
      const row = this.classes.children[at];
      const [swatch, name] = row.children;
      row.classList.toggle("chosen", at === this.chosen);
      swatch.style.background = colour;
      if (!name.matches(":focus") && !this.isDue) name.value = text;
    });
  }

  showWhy(why) {
    if (!this.isNew("why", why, this.panel.classes)) return;
    if (!why) return this.why.replaceChildren(box("note", "Point at the image."));
    const heads = why.classes.map((index) => {
      const [name, colour] = this.panel.classes[index];
      const head = element("th", { title: name }, name);
      head.style.borderColor = colour;
      return head;
    });
    const rows = why.rows.map(([group, ...costs]) =>
      element("tr", {}, element("td", {}, group), ...costs.map((cost) => element("td", {}, number(cost, cost < 100 ? 2 : 0)))),
    );
    this.why.replaceChildren(
      box("verdict", why.verdict),
      element("table", {}, element("tr", {}, element("th", {}, why.pixel.join(", ")), ...heads), ...rows),
      box("note", "The lowest total cost wins."),
    );
  }

  showGraph(graph) {
    this.level.max = graph.regions.length - 1;
    this.levelText.value = `${this.level.value}: ${number(graph.regions[this.level.value], 0)} regions`;
    this.level.title = this.level.value < graph.labelledLevels ? "The picture shows this level's labels" : "The picture shows the mask";
    if (this.isNew("solvers", graph.solvers)) {
      const options = ["", ...graph.solvers].map((value) => element("option", { value }, value || "the model's"));
      this.solver.replaceChildren(...options);
    }
    if (this.isNew("groups", graph.weights.map(([name]) => name))) {
      const rows = graph.weights.map(([name]) => {
        const [input, text] = [slider(FACTORS.length - 1, FACTORS.indexOf(1), () => (text.value = `×${number(FACTORS[input.value], 3)}`)), element("output")];
        Object.assign(input, { name, onchange: () => this.tune() });
        return label(element("span", {}, name), input, text);
      });
      this.weights.replaceChildren(...rows);
      delete this.drawn.tuning;
    }
    if (!this.isDue && this.isNew("tuning", this.has.graph, this.tunings)) {
      this.solver.value = graph.solver;
      graph.weights.forEach(([, weight, factor], at) => {
        const [name, input, text] = this.weights.children[at].children;
        name.title = `The model's own weight is ${number(weight, 3)}`;
        input.value = FACTORS.findIndex((each) => each >= Math.min(factor, FACTORS.at(-1)));
        text.value = `×${number(factor, 3)}`;
      });
    }
    const bound = graph.bound === null ? "this solver gives no bound" : `lower bound ${number(graph.bound, 2)}`;
    const changed =
      graph.changed === null
        ? ""
        : ` ${number(graph.changed, 0)} pixels changed${graph.changed ? " (hatched)" : ""}. The model's own labels have energy ${number(graph.ownEnergy, 2)} here.`;
    this.energy.textContent = `${graph.isTile ? "In this tile: energy" : "Energy"} ${number(graph.energy, 2)}; ${bound}.${changed}`;
  }

  hint() {
    if (!this.panel) return "";
    if (!this.panel.canLabel) return "Paint strokes of two classes, and the mask appears.";
    return this.panel.output ? `Each stroke is kept in ${this.panel.output}` : "Nothing is kept until you save.";
  }

  say(text, isError = false) {
    this.status.textContent = text;
    this.status.classList.toggle("error", isError);
  }

  chooseTool(tool) {
    if (this.tools[tool].disabled) return;
    const regions = this.facts.graph?.regions;
    if (tool === "fill" && regions && +this.level.value === 0) {
      this.level.value = Math.max(0, regions.findIndex((count) => count < 500)); // the finest are too small to hit
    }
    this.tool = tool;
    for (const [name, node] of Object.entries(this.tools)) node.ariaPressed = name === tool;
    this.easel.canvas.style.cursor = { fill: "cell", pan: "grab" }[tool] ?? "crosshair";
    if (this.panel) this.ask();
  }

  chooseClass(index) {
    if (!this.panel?.classes[index]) return;
    this.chosen = index;
    if (this.tool !== "fill") this.chooseTool("brush");
    this.showClasses();
  }

  resize(steps) {
    this.size.value = +this.size.value + steps;
    this.sizeText.value = this.width = SIZES[this.size.value];
    if (this.easel.cursor) this.easel.cursor.width = this.width;
    this.easel.redraw();
  }

  open(image, plane) {
    [this.images.selectedIndex, this.plane.value, this.wanted] = [image, plane, image];
    this.act("open", { image, plane });
  }

  step(images, planes) {
    const from = images ? this.wanted : this.images.selectedIndex; // so that an unreadable file can be passed
    const image = clamp(from + images, 0, this.images.length - 1);
    if (images && image === from) return;
    this.open(image, images ? 0 : clamp(+this.plane.value + planes, 0, +this.plane.max));
  }

  tune() {
    const inputs = [...this.weights.querySelectorAll("input")];
    const weights = Object.fromEntries(inputs.map((input) => [input.name, FACTORS[input.value]]));
    this.tunings = (this.tunings ?? 0) + 1; // so that the controls are put back if Python refuses
    this.act("tune", { solver: this.solver.value, weights });
  }

  // ---- The mouse and the keys

  listen() {
    const { canvas } = this.easel;
    canvas.onpointerdown = (event) => this.press(event);
    canvas.onpointermove = (event) => this.drag(event);
    canvas.onpointerup = canvas.onpointercancel = () => this.release();
    canvas.onpointerleave = () => Object.assign(this.easel, { cursor: null }).redraw();
    canvas.onmousedown = canvas.oncontextmenu = (event) => (event.preventDefault(), event.stopPropagation());
    canvas.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
    this.root.onclick = this.root.onchange = (event) => {
      // After the mouse has used a control, the keys belong to the canvas again.
      const isDone = event.type === "click" ? event.detail && event.target.matches("button, summary") : this.isMouse;
      if (isDone && event.target.type !== "text") this.root.focus({ preventScroll: true });
    };
    this.root.onpointerdown = () => (this.isMouse = true);
    this.root.onkeydown = (event) => this.key(event);
    this.root.onkeyup = this.root.onblur = () => (this.isSpaceDown = false);
    this.observer = new ResizeObserver(() => (this.easel.isFitted ? this.easel.fit() : this.easel.redraw()));
    this.observer.observe(canvas);
  }

  /** A point or a pixel of the plane in view, as Python counts it. */
  inVolume(point) {
    return this.panel.shape.length === 3 ? [this.panel.plane, ...point] : point;
  }

  press(event) {
    const { easel, panel } = this;
    this.root.focus({ preventScroll: true });
    if (!panel || this.stroke) return;
    easel.canvas.setPointerCapture(event.pointerId);
    const at = easel.onImage(event);
    if (event.button !== 0 || this.tool === "pan" || this.isSpaceDown) {
      this.grip = easel.onCanvas(event);
    } else if (this.tool === "fill") {
      const pixel = easel.pixelAt(at);
      if (!pixel) return;
      this.focus = pixel;
      this.act("fill", { image: panel.image, pixel: this.inVolume(pixel), class: this.chosen, level: +this.level.value });
    } else {
      const erases = this.tool === "eraser";
      const colour = erases ? null : (panel.classes[this.chosen]?.[1] ?? "#888");
      const action = { image: panel.image, class: erases ? null : this.chosen, width: this.width };
      this.stroke = { points: [at], width: this.width, colour, place: easel.place, action, plane: this.inVolume([]) };
      easel.wet.push(this.stroke);
      easel.redraw();
    }
  }

  drag(event) {
    const { easel } = this;
    if (!this.panel) return;
    const at = easel.onImage(event);
    easel.cursor = ["brush", "eraser"].includes(this.tool) ? { at, width: this.width } : null;
    easel.redraw();
    if (this.grip) {
      const [before, now] = [this.grip, (this.grip = easel.onCanvas(event))];
      easel.move([now[0] - before[0], now[1] - before[1]]);
    } else if (this.stroke) {
      this.stroke.points.push(at);
    } else if (this.panel.canLabel && easel.pixelAt(at) && this.isNew("pointer", easel.pixelAt(at))) {
      this.pointer = easel.pixelAt(at);
      this.ask();
    }
  }

  release() {
    const { stroke } = this;
    this.grip = this.stroke = null;
    if (!stroke) return;
    const points = stroke.points.map(([x, y]) => [y - 0.5, x - 0.5]);
    [stroke.isSent, this.focus] = [true, points.at(-1)];
    this.act("draw", { ...stroke.action, points: points.map((point) => [...stroke.plane, ...point]) });
  }

  wheel(event) {
    if (!event.ctrlKey && !this.root.matches(":focus-within")) return; // let the notebook scroll past
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
    this.easel.move([0, 0], Math.exp(-clamp(pixels, -100, 100) / 400), this.easel.onCanvas(event));
  }

  key(event) {
    const { easel } = this;
    const key = event.key.toLowerCase();
    this.isMouse = false;
    const isTyping = event.target.type === "text";
    if (isTyping && key === "enter") this.root.focus({ preventScroll: true });
    if (isTyping || (event.target.matches("input, select, button, summary") && /^(arrow.*| |enter)$/.test(key))) {
      return event.stopPropagation();
    }
    const history = { z: () => this.act(event.shiftKey ? "redo" : "undo"), y: () => this.act("redo") };
    const plain = {
      ...Object.fromEntries(Object.entries(TOOLS).map(([tool, [, letter]]) => [letter.toLowerCase(), () => this.chooseTool(tool)])),
      ...Object.fromEntries([..."123456789"].map((digit) => [digit, () => this.chooseClass(digit - 1)])),
      "[": () => this.resize(-1),
      "]": () => this.resize(1),
      "+": () => easel.move([0, 0], 1.25),
      "=": () => easel.move([0, 0], 1.25),
      "-": () => easel.move([0, 0], 0.8),
      " ": () => (this.isSpaceDown = true),
      f: () => easel.fit(),
      m: () => Object.assign(easel, { isBare: !easel.isBare }).redraw(),
      u: () => this.doubt.click(),
      arrowleft: () => this.step(-1, 0),
      arrowright: () => this.step(1, 0),
      arrowup: () => this.step(0, 1),
      arrowdown: () => this.step(0, -1),
    };
    const isCommand = (event.ctrlKey || event.metaKey) && !event.altKey;
    const command = { ...history, ...(isCommand ? { s: () => this.save.click() } : plain) }[key];
    if (!command || !this.panel) return;
    event.preventDefault();
    event.stopPropagation();
    command();
  }
}

export default {
  render({ model, el }) {
    const explorer = new Explorer(model);
    const receive = (answer, buffers) => explorer.receive(answer, buffers);
    model.on("msg:custom", receive);
    el.append(explorer.root);
    explorer.ask();
    return () => {
      model.off("msg:custom", receive);
      explorer.observer.disconnect();
    };
  },
};
