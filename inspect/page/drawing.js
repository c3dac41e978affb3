// The graph. Kernels are cut into bands, and dagre lays a band out only when it comes near the screen, so a
// graph of any size opens at once. Inside a band each kernel's ops are laid out first, and then the kernels.

const BAND_KERNELS = 16;
const BAND_OPS = 120;
const LINK_BUDGET = 300;
const LINE_HEIGHT = 14;
const PADDING = 7;
const LONGEST_LABEL = 52;
const NOTE_WIDTH = 36;
const LETTER_WIDTH = (() => {
  const context = document.createElement("canvas").getContext("2d");
  context.font = `11px ${getComputedStyle(document.body).getPropertyValue("--mono")}`;
  return context.measureText("0123456789").width / 10;
})();

function shape(tag, attributes = {}, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function wrap(text, width) {
  const lines = [""];
  for (const word of text.split(" ")) {
    if (lines.at(-1) && lines.at(-1).length + word.length >= width) lines.push("");
    lines.push(`${lines.pop()} ${word}`.trim());
  }
  return lines;
}

/** A box with lines of text, each `[text, class]`, and under them an optional laid-out graph. */
function box(item, classes, lines, inside) {
  const shorten = (text) =>
    text.length > LONGEST_LABEL ? `${text.slice(0, LONGEST_LABEL - 1)}\u2026` : text;
  lines = lines.filter(([text]) => text).map(([text, style]) => [shorten(text), style ?? ""]);
  const textHeight = lines.length * LINE_HEIGHT + PADDING;
  const width =
    Math.max(...lines.map(([text]) => text.length * LETTER_WIDTH), inside?.width ?? 0) +
    2 * PADDING +
    (inside ? PADDING : 0);
  const height = textHeight + (inside?.height ? inside.height + 2 * PADDING : 0);
  const node = shape("g", { class: classes }, shape("rect", { width, height, rx: inside ? 9 : 5 }));
  lines.forEach(([text, style], at) =>
    node.append(shape("text", { x: inside ? 10 : PADDING, y: (at + 1) * LINE_HEIGHT, class: style }, text)),
  );
  if (inside)
    node.append(
      shape(
        "g",
        { transform: `translate(${(width - inside.width) / 2} ${textHeight + PADDING / 2})` },
        ...inside.nodes,
      ),
    );
  node.item = item;
  return { node, width, height };
}

function curve(points) {
  let path = `M${points[0].x},${points[0].y}`;
  for (let at = 1; at + 1 < points.length; ++at) {
    const [here, next] = [points[at], points[at + 1]];
    path += `Q${here.x},${here.y} ${(here.x + next.x) / 2},${(here.y + next.y) / 2}`;
  }
  return `${path}L${points.at(-1).x},${points.at(-1).y}`;
}

/** dagre's time grows with the rows that links pass, so past a budget the longest are left out. */
function affordable(boxes, links) {
  const places = new Map([...boxes.keys()].map((key, at) => [key, at]));
  const passed = ([from, to]) => Math.max(0, Math.abs(places.get(to) - places.get(from)) - 3);
  let spent = 0;
  return links
    .toSorted((a, b) => passed(a) - passed(b))
    .filter((link) => (spent += passed(link)) <= LINK_BUDGET);
}

/** Places `boxes`, a map in rough order, and joins them by `links`: each two keys, and whether it is hidden. */
function layOut(boxes, links, spacing, linkClass = "") {
  if (boxes.size === 0) return { nodes: [], width: 0, height: 0 };
  const graph = new dagre.graphlib.Graph().setGraph({
    nodesep: 10,
    edgesep: 10,
    marginx: 2,
    marginy: 2,
    ...spacing,
  });
  for (const [key, each] of boxes) graph.setNode(key, each);
  const wanted = links.filter(([from, to]) => from !== to && boxes.has(from) && boxes.has(to));
  const kept = new Set(affordable(boxes, wanted));
  for (const [from, to, hidden] of wanted.filter((link) => kept.has(link)))
    graph.setEdge(from, to, { hidden });
  dagre.layout(graph);
  const edges = graph
    .edges()
    .map((edge) => graph.edge(edge))
    .filter((edge) => !edge.hidden);
  const nodes = edges.map((edge) => shape("path", { d: curve(edge.points), class: linkClass }));
  for (const { node, x, y, width, height } of boxes.values()) {
    node.setAttribute("transform", `translate(${x - width / 2} ${y - height / 2})`);
    nodes.push(node);
  }
  // dagre's own size leaves out edges that bend round the boxes.
  const width = edges
    .flatMap((edge) => edge.points)
    .reduce((most, point) => Math.max(most, point.x + 4), graph.graph().width);
  return { nodes, width, height: graph.graph().height, leftOut: wanted.length - kept.size };
}

/** For one op, or for the several of a call. */
function workBox(item, kernel) {
  const ops = item.ops ?? [item];
  const last = ops.at(-1);
  const isWritten = ops.some((op) => kernel.writes.includes(op));
  const reduces = ops.some((op) => ["reduce", "contract", "scan"].includes(op.kind));
  const lines =
    item.is === "call"
      ? [
          [`${last.call || last.primitive} \u2192 %${last.id}`],
          [`${typeOf(last)}  ${counted(ops.length, "op")}`, "faint"],
        ]
      : [
          [`%${last.id} ${last.expression}`],
          [typeOf(last) + (last.call === last.primitive ? "" : `  ${last.call}`), "faint"],
        ];
  const drawn = box(item, `op${isWritten ? " written" : ""}${reduces ? " reduces" : ""}`, lines);
  drawn.node.ops = ops;
  return drawn;
}

function readBox(op, kernel) {
  const writer = kernel.writerOf.get(op);
  return box(op, `op read${writer ? " passed" : ""}`, [
    [`%${op.id} ${writer ? `from kernel ${writer.id}` : "input"}`],
    [typeOf(op), "faint"],
  ]);
}

function kernelBox(kernel, detail) {
  const boxes = new Map();
  const links = [];
  if (detail !== "kernels") {
    const items =
      detail === "calls"
        ? callsOf(kernel).map((call) => (call.ops.length === 1 ? call.ops[0] : call))
        : kernel.ops.filter((op) => isWork(op) || kernel.writes.includes(op));
    const keys = new Map();
    items.forEach((item, at) => {
      const ops = item.ops ?? [item];
      for (const { from, isRead } of kernel.edges.filter((edge) => edge.to.id <= ops.at(-1).id)) {
        if (isRead && !boxes.has(`read ${from.id}`)) boxes.set(`read ${from.id}`, readBox(from, kernel));
      }
      boxes.set(`work ${at}`, workBox(item, kernel));
      for (const op of ops) keys.set(op, `work ${at}`);
    });
    for (const { from, to, isRead } of kernel.edges) {
      const source = isRead ? `read ${from.id}` : keys.get(from);
      // A view that is not drawn stands for what it views.
      if (keys.has(to)) links.push([source, keys.get(to)]);
      else keys.set(to, source);
    }
  }
  const place = [kernel.main.scope, kernel.main.origin && placeOf(kernel.main.origin)]
    .filter(Boolean)
    .join(" \u00b7 ");
  const inside = layOut(boxes, links, { ranksep: 16 });
  const lines = [
    [`kernel ${kernel.id}: ${kernel.title}`, "strong"],
    [figuresOf([kernel]), "faint"],
    [place, "faint"],
    [inside.leftOut && `${counted(inside.leftOut, "long edge")} not drawn`, "faint"],
  ];
  const drawn = box(kernel, "kernel", lines, inside);
  drawn.node.append(
    shape("rect", {
      class: "share",
      x: 9,
      y: -1.5,
      width: kernel.share * (drawn.width - 18),
      height: 3,
      rx: 1.5,
    }),
  );
  if (detail === "kernels") drawn.node.ops = kernel.ops;
  return drawn;
}

function drawBand(kernels, detail) {
  const boxes = new Map();
  const links = [];
  for (const kernel of kernels) {
    const name = `kernel ${kernel.id}`;
    boxes.set(name, kernelBox(kernel, detail));
    for (const boundary of kernel.boundaries) {
      const key = `boundary ${kernel.id} ${boundary.op.id}`;
      const readers = boundary.readers.map((reader) => reader.id);
      const heading = `%${boundary.op.id} \u2192 kernel${readers.length > 1 ? "s" : ""} ${readers.join(", ")} \u00b7 ${bytesText(boundary.bytes)}`;
      boxes.set(
        key,
        box(boundary, "boundary", [
          [heading, "strong"],
          ...wrap(boundary.reason, NOTE_WIDTH).map((line) => [line]),
        ]),
      );
      links.push([name, key], ...readers.map((id) => [key, `kernel ${id}`]));
    }
    for (const [op, writer] of kernel.writerOf) {
      if (writer && !op.boundaries.some((boundary) => boundary.writer === writer))
        links.push([`kernel ${writer.id}`, name]);
    }
  }
  // Kernels go down the page in the order that they run, which also keeps the band narrow.
  const joined = new Set(links.map((link) => link.join()));
  for (let at = 1; at < kernels.length; ++at) {
    const [before, name] = [kernels[at - 1], `kernel ${kernels[at].id}`];
    const last = before.boundaries.length
      ? `boundary ${before.id} ${before.boundaries[0].op.id}`
      : `kernel ${before.id}`;
    if (!joined.has(`${last},${name}`)) links.push([last, name, true]);
  }
  const { nodes, width, height } = layOut(
    boxes,
    links,
    { ranksep: 22, nodesep: 24, edgesep: 14, marginy: 10 },
    "through-memory",
  );
  return shape("svg", { viewBox: `0 0 ${width} ${height}`, style: `--width: ${width}px` }, ...nodes);
}

class Drawing {
  /** `decorate(root)` marks what is chosen or found among newly drawn boxes. */
  constructor(host, decorate) {
    Object.assign(this, { host, decorate, detail: "calls", bandOf: new Map() });
    const drawNear = (entries) =>
      entries.filter((entry) => entry.isIntersecting).forEach((entry) => this.#fill(entry.target));
    this.watcher = new IntersectionObserver(drawNear, { root: host, rootMargin: "600px" });
    const marker = (id) =>
      shape(
        "marker",
        {
          id,
          viewBox: "0 0 8 8",
          refX: 8,
          refY: 4,
          markerWidth: 7,
          markerHeight: 7,
          markerUnits: "userSpaceOnUse",
          orient: "auto",
        },
        shape("polygon", { points: "0,0 8,4 0,8" }),
      );
    document.body.append(
      shape(
        "svg",
        { width: 0, height: 0, style: "position: absolute" },
        marker("arrow"),
        marker("memory-arrow"),
      ),
    );
  }

  show(graph) {
    this.watcher.disconnect();
    this.bandOf.clear();
    const parts = [];
    let next = 0;
    for (const repeat of graph.repeats) {
      parts.push(...this.#bands(graph.kernels.slice(next, repeat.first)), this.#frame(repeat));
      next = repeat.first + repeat.kernels.length;
    }
    this.host.replaceChildren(...parts, ...this.#bands(graph.kernels.slice(next)));
    this.host.scrollTop = 0;
    const first = this.host.querySelector(".band");
    if (first) this.#fill(first);
  }

  /** Whether a kernel is on the page, and not folded behind another that it repeats. */
  has(kernel) {
    return this.bandOf.get(kernel)?.isConnected ?? false;
  }

  /** Scrolls to an item's box in a kernel, or else to the kernel's own. */
  reveal(kernel, item) {
    if (!this.has(kernel))
      this.#turn(kernel.repeat, Math.floor((kernel.id - kernel.repeat.first) / kernel.repeat.period));
    const band = this.bandOf.get(kernel);
    const bands = [...this.host.querySelectorAll(".band")];
    for (let at = bands.indexOf(band), above = 0; at >= 0 && above < this.host.clientHeight; --at) {
      this.#fill(bands[at]);
      if (bands[at] !== band) above += bands[at].offsetHeight;
    }
    const find = (root, wanted) =>
      [...root.querySelectorAll("g[class]")].findLast(
        (node) => node.item === wanted || node.ops?.includes(wanted),
      );
    const own = find(band, kernel);
    const node = find(item.is === "boundary" ? band : own, item) ?? own;
    const [target, view] = [node.getBoundingClientRect(), this.host.getBoundingClientRect()];
    if (target.top < view.top + 40 || target.bottom > view.bottom) {
      this.host.scrollTop += target.top - view.top - Math.max(50, (view.height - target.height) / 2);
    }
    if (target.left < view.left || target.right > view.right) {
      this.host.scrollLeft += target.left - view.left - Math.max(0, (view.width - target.width) / 2);
    }
  }

  #bands(kernels) {
    const bands = [];
    for (const kernel of kernels) {
      let band = bands.at(-1);
      if (!band || band.kernels.length >= BAND_KERNELS || band.ops >= BAND_OPS) {
        bands.push((band = element("div", { className: "band", kernels: [], ops: 0 })));
        this.watcher.observe(band);
      }
      band.kernels.push(kernel);
      band.ops += kernel.ops.length;
      band.style.minHeight = `${150 * band.kernels.length + { kernels: 0, calls: 12, ops: 30 }[this.detail] * band.ops}px`;
      this.bandOf.set(kernel, band);
    }
    return bands;
  }

  #fill(band) {
    if (band.firstChild) return;
    this.watcher.unobserve(band);
    const [before, top] = [band.getBoundingClientRect(), this.host.scrollTop];
    band.append(drawBand(band.kernels, this.detail));
    band.style.minHeight = "";
    // Its height was a guess. What is being read must not move for that.
    if (before.top < this.host.getBoundingClientRect().top)
      this.host.scrollTop = top + band.offsetHeight - before.height;
    this.decorate(band);
  }

  #frame(repeat) {
    repeat.frame = element("section", { className: "repeat" });
    this.#turn(repeat, repeat.shown);
    return repeat.frame;
  }

  /** Shows one of a repeat's turns, or with `null` all of them. */
  #turn(repeat, shown) {
    const { period, count, frame } = Object.assign(repeat, { shown });
    const kernels =
      shown === null ? repeat.kernels : repeat.kernels.slice(shown * period, (shown + 1) * period);
    const button = (text, title, turn) =>
      element("button", { title, onclick: () => this.#turnInPlace(repeat, turn) }, text);
    const controls =
      shown === null
        ? [button("Fold", "Show it once", 0)]
        : [
            button("\u2039", "The one before", (shown + count - 1) % count),
            ` ${shown + 1} of ${count} `,
            button("\u203a", "The next", (shown + 1) % count),
            " ",
            button("Unfold", "Show them all", null),
          ];
    const title = element(
      "div",
      { className: "title" },
      element(
        "span",
        {},
        element("b", {}, `${count} \u00d7 ${counted(period, "kernel")}`),
        element("span", { className: "faint" }, ` \u00b7 in all ${figuresOf(repeat.kernels)}`),
      ),
      element("span", { style: "white-space: nowrap" }, ...controls),
    );
    frame.replaceChildren(title, ...this.#bands(kernels));
  }

  /** Keeps the frame where it is on the screen. */
  #turnInPlace(repeat, shown) {
    const top = this.host.scrollTop;
    const wasUnfolded = repeat.shown === null;
    this.#turn(repeat, shown);
    this.#fill(repeat.frame.querySelector(".band"));
    this.host.scrollTop = top;
    if (wasUnfolded)
      this.host.scrollTop += Math.min(
        0,
        repeat.frame.getBoundingClientRect().top - this.host.getBoundingClientRect().top,
      );
  }
}
