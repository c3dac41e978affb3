// The report's data, linked up, and the words for it. Users' text is only ever set as text, never as markup.

function scaled(amount, units) {
  let unit = 0;
  for (; amount >= 999.5 && unit + 1 < units.length; ++unit) amount /= 1000;
  return `${Number(amount.toPrecision(3))} ${units[unit]}`;
}
const bytesText = (bytes) => scaled(bytes, ["B", "kB", "MB", "GB", "TB"]);
const workText = (operations) => scaled(operations, ["op", "kop", "Mop", "Gop", "Top"]);
const timeText = (seconds) => scaled(seconds * 1e9, ["ns", "\u00b5s", "ms", "s"]);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const total = (items, field) => items.reduce((sum, item) => sum + (item[field] ?? 0), 0);
const distinct = (items) => [...new Set(items)];
const typeOf = (op) => `${op.dtype}[${op.shape.join(", ")}]`;
const isView = (op) => op.kind === "view" || op.kind === "reshape";
const isWork = (op) => op.kind !== "input" && op.kind !== "constant";
/** A line or an op, and then its callers. */
const chainOf = (line) => [line, ...(line.callers ?? [])];
/** A model's node stands in for a line. Its `file` is its name. */
const isNode = (line) => line.line < 0;
const keyOf = (line) => (isNode(line) ? line.file : `${line.file}:${line.line}`);
const shortPlaceOf = (line) => (isNode(line) ? line.file : `${line.file.split("/").pop()}:${line.line}`);
const placeOf = (line) => chainOf(line).map(shortPlaceOf).join(" < ");

/** The bytes, work and time of some kernels. */
function figuresOf(kernels) {
  const figures = [bytesText(total(kernels, "bytes")), workText(total(kernels, "operations"))];
  if (total(kernels, "seconds") > 0) figures.push(timeText(total(kernels, "seconds")));
  return figures.join(" \u00b7 ");
}

/** A kernel's ops, in runs that one tensor call recorded. A run that only makes views is no step of its own. */
function callsOf(kernel) {
  const calls = [];
  for (const op of kernel.ops.filter((each) => isWork(each) || kernel.writes.includes(each))) {
    const last = calls.at(-1)?.ops[0];
    if (last && last.origin === op.origin && last.call === op.call && last.scope === op.scope)
      calls.at(-1).ops.push(op);
    else calls.push({ is: "call", kernel, ops: [op] });
  }
  return calls.filter((call) => call.ops.some((op) => !isView(op) || kernel.writes.includes(op)));
}

/** Turns the numbers by which the data's items name each other into references. */
function linkGraphs(data) {
  const texts = new Map(data.lines.map((line) => [keyOf(line), line.text]));
  const quoted = ({ file, line }) => ({ file, line, text: texts.get(keyOf({ file, line })) ?? "" });
  const graphs = data.graphs.map((graph) => ({
    ...graph,
    ops: [],
    kernels: [],
    boundaries: [],
    repeats: [],
    lines: new Map(),
  }));
  for (const op of data.ops) {
    const { ops, lines } = graphs[op.graph];
    Object.assign(op, {
      is: "op",
      operands: op.operands.map((id) => ops[id]),
      users: [],
      kernels: [],
      readers: [],
      boundaries: [],
    });
    for (const operand of distinct(op.operands)) operand.users.push(op);
    ops.push(op);
    if (op.line === 0 || op.kind === "constant") continue;
    const key = chainOf(op).map(keyOf).join(" < ");
    if (!lines.has(key))
      lines.set(key, {
        is: "line",
        ...quoted(op),
        callers: (op.callers ?? []).map(quoted),
        ops: [],
        made: [],
      });
    op.origin = lines.get(key);
    op.origin.ops.push(op);
  }
  for (const kernel of data.kernels) {
    const { ops, kernels } = graphs[kernel.graph];
    for (const field of ["ops", "reads", "writes", "copies"])
      kernel[field] = kernel[field].map((id) => ops[id]);
    Object.assign(kernel, {
      is: "kernel",
      main: ops[kernel.main_op],
      source: data.sources[kernel.source],
      boundaries: [],
    });
    kernel.schedule?.buffers.forEach((buffer, slot) =>
      Object.assign(buffer, { name: `b${slot}`, op: ops[buffer.op] }),
    );
    kernel.edges = kernel.edges.map(([from, to, isRead]) => ({ from: ops[from], to: ops[to], isRead }));
    kernel.writerOf = new Map(kernel.reads.map((op) => [op, op.writer]));
    for (const op of kernel.ops) op.kernels.push(kernel);
    for (const op of kernel.reads) op.readers.push(kernel);
    for (const op of kernel.writes) op.writer = kernel;
    kernel.main.origin?.made.push(kernel);
    kernels.push(kernel);
  }
  for (const boundary of data.boundaries) {
    const { ops, kernels, boundaries } = graphs[boundary.graph];
    Object.assign(boundary, {
      is: "boundary",
      op: ops[boundary.op],
      writer: kernels[boundary.writer],
      readers: boundary.readers.map((id) => kernels[id]),
    });
    for (const list of [boundaries, boundary.op.boundaries, boundary.writer.boundaries]) list.push(boundary);
  }
  for (const repeat of data.repeats) {
    graphs[repeat.graph].repeats.push(Object.assign(repeat, { shown: 0 }));
    const end = repeat.first + repeat.period * repeat.count;
    repeat.kernels = graphs[repeat.graph].kernels.slice(repeat.first, end);
    for (const kernel of repeat.kernels) kernel.repeat = repeat;
  }
  for (const graph of graphs) {
    graph.cost = total(graph.kernels, "seconds") > 0 ? "seconds" : "bytes";
    const most = graph.kernels.reduce((cost, kernel) => Math.max(cost, kernel[graph.cost] ?? 0), 0);
    for (const kernel of graph.kernels) kernel.share = (kernel[graph.cost] ?? 0) / most || 0;
  }
  return graphs;
}

/** The ops that have every word in their expression, type, call, place, scope or line of source. */
function findOps(graph, query) {
  const scopes = distinct(graph.ops.map((op) => op.scope.toLowerCase()));
  const words = [];
  for (const word of query.toLowerCase().split(/\s+/).filter(Boolean)) {
    // In "layer 1 exp", the number belongs to the scope, and is not to match a size.
    const isInScope = words.length > 0 && scopes.some((scope) => scope.includes(`${words.at(-1)} ${word}`));
    words.push(isInScope ? `${words.pop()} ${word}` : word);
  }
  if (words.length === 0) return [];
  // A number matches only whole, so that "layer 1" leaves out layer 10.
  const pattern = (word) =>
    new RegExp(
      `${/^\d/.test(word) ? "(?<![\\w%])" : ""}${word.replace(/\W/g, "\\$&")}${/\d$/.test(word) ? "(?!\\d)" : ""}`,
    );
  const patterns = words.map(pattern);
  const matching = (withSource) =>
    graph.ops.filter((op) => {
      if (op.kind === "constant") return false;
      const text =
        `%${op.id} ${op.primitive} ${typeOf(op)} ${op.call} ${chainOf(op).map(keyOf).join(" < ")} ${op.scope} ${withSource ? (op.origin?.text ?? "") : ""}`.toLowerCase();
      return patterns.every((pattern) => pattern.test(text));
    });
  // Parts of a scope are the best match. A line's text would match all its ops, so it comes last.
  const phrase = `/${words.join("/").replaceAll(" ", "/")}/`;
  const scoped = graph.ops.filter(
    (op) => isWork(op) && `/${op.scope}/`.toLowerCase().replaceAll(" ", "/").includes(phrase),
  );
  const found = [scoped, matching(false), matching(true)].find((ops) => ops.length > 0) ?? [];
  // Inputs and views are what was meant only if nothing else matches.
  const computing = found.filter((op) => isWork(op) && !isView(op));
  return computing.length > 0 ? computing : found;
}

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child));
  return node;
}
