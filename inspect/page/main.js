// What is chosen and found, and the controls.

const byId = (id) => document.getElementById(id);
const graphs = linkGraphs(JSON.parse(byId("data").textContent));
const state = {
  graph: null,
  tab: "lines",
  chosen: new Set(),
  found: [],
  foundSet: new Set(),
  at: 0,
  zoom: 1,
};
const drawing = new Drawing(byId("drawing"), decorate);

function decorate(root) {
  for (const node of root.querySelectorAll("g[class], nav .row")) {
    const isAmong = (items) => items.has(node.item) || Boolean(node.ops?.some((op) => items.has(op)));
    node.classList.toggle("chosen", isAmong(state.chosen));
    node.classList.toggle("found", isAmong(state.foundSet));
  }
}

/** An item, with what lights up beside it. */
const RELATED = {
  line: (line) => [line, ...line.ops],
  call: (call) => [...call.ops, call.ops[0].origin, call.kernel],
  op: (op) => [op, op.origin, ...op.kernels],
  kernel: (kernel) => [kernel, ...linesOf(kernel.ops)],
  boundary: (boundary) => [boundary, boundary.op, boundary.op.origin],
};

function reveal(item) {
  if (item.is === "kernel") return drawing.reveal(item, item);
  if (item.is === "boundary") return drawing.reveal(item.writer, item);
  const ops =
    item.is === "op" ? [item] : [...item.ops.filter((op) => isWork(op) && !isView(op)), ...item.ops];
  const places = ops.flatMap((op) => [...op.kernels, ...op.readers].map((kernel) => [kernel, op]));
  const place = places.find(([kernel]) => drawing.has(kernel)) ?? places[0];
  if (place) drawing.reveal(...place);
}

/** With no item, the whole graph. */
function choose(item, { scroll = true } = {}) {
  state.item = item;
  state.chosen = new Set(item ? RELATED[item.is](item).filter(Boolean) : []);
  byId("details").replaceChildren(
    ...(item ? DETAILS[item.is](item) : DETAILS.graph(state.graph)).filter(Boolean),
  );
  byId("details").scrollTop = 0;
  if (item && scroll) reveal(item);
  decorate(document);
  const list = byId("list");
  const row = list.querySelector(".chosen")?.getBoundingClientRect();
  const view = list.getBoundingClientRect();
  if (row && (row.top < view.top || row.bottom > view.bottom))
    list.scrollTop += row.top - view.top - view.height / 2;
}

function showTab(tab) {
  state.tab = tab;
  for (const button of byId("tabs").children) button.classList.toggle("chosen", button.value === tab);
  byId("list").replaceChildren(...LISTS[tab](state.graph));
  byId("list").scrollTop = 0;
  decorate(document);
}

function showMatch(step) {
  const count = state.found.length;
  state.at = (state.at + step + count) % Math.max(count, 1);
  byId("matches").textContent = count
    ? `${state.at + 1} of ${count}`
    : byId("search").value.trim()
      ? "no match"
      : "";
  choose(state.found[state.at]);
}

function search() {
  const found = findOps(state.graph, byId("search").value);
  Object.assign(state, { found, foundSet: new Set(found), at: 0 });
  showMatch(0);
}

function showGraph(graph) {
  state.graph = graph;
  const ops = graph.ops.filter(isWork).length;
  byId("summary").textContent =
    `${counted(ops, "op")} in ${counted(graph.kernels.length, "kernel")} \u00b7 ${figuresOf(graph.kernels)}`;
  drawing.show(graph);
  showTab(state.tab);
  search();
}

function zoom(factor) {
  const host = byId("drawing");
  const middle = (host.scrollTop + host.clientHeight / 2) / host.scrollHeight;
  state.zoom = Math.min(2, Math.max(0.2, state.zoom * factor));
  host.style.setProperty("--zoom", state.zoom);
  host.scrollTop = middle * host.scrollHeight - host.clientHeight / 2;
}

function listen() {
  document.addEventListener("click", (event) => {
    const node = event.composedPath().find((each) => each.item?.is);
    if (node)
      choose(node.item, { scroll: !(node instanceof SVGElement) || node.classList.contains("passed") });
  });
  document.addEventListener("keydown", (event) => {
    if (byId("viewer").open) return;
    if (event.key === "Escape") {
      byId("search").value = "";
      search();
    } else if (event.key === "/" && event.target !== byId("search")) {
      event.preventDefault();
      byId("search").select();
    }
  });
  for (const button of byId("tabs").children) button.onclick = () => showTab(button.value);
  byId("search").oninput = search;
  byId("search").onkeydown = (event) => {
    if (event.key === "Enter") showMatch(event.shiftKey ? -1 : 1);
  };
  byId("detail").onchange = (event) => {
    drawing.detail = event.target.value;
    drawing.show(state.graph);
    choose(state.item);
  };
  byId("smaller").onclick = () => zoom(0.8);
  byId("larger").onclick = () => zoom(1.25);
  byId("graphs").onchange = (event) => showGraph(graphs[event.target.selectedIndex]);
}

function start() {
  if (graphs.length === 0)
    return document.body.replaceChildren(element("p", { style: "padding: 14px" }, "Nothing to compute."));
  for (const graph of graphs) {
    const name =
      graph.flush === undefined ? `stream ${graph.stream} on ${graph.target}` : `flush ${graph.flush}`;
    byId("graphs").append(
      element(
        "option",
        {},
        `${name}: ${counted(graph.kernels.length, "kernel")}, ${costText(graph, total(graph.kernels, graph.cost))}`,
      ),
    );
  }
  byId("graphs").hidden = graphs.length === 1;
  // The last of the largest is the likeliest to be a model's steady step.
  const most = graphs.reduce((count, graph) => Math.max(count, graph.ops.length), 0);
  const first = graphs.findLastIndex((graph) => graph.ops.length >= most / 2);
  byId("graphs").selectedIndex = first;
  listen();
  showGraph(graphs[first]);
}

start();
