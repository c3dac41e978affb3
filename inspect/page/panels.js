// The lists on the left, and the details of what is chosen. A click on any row chooses the row's item.

const ROWS_AT_ONCE = 200;

function row(item, lead, text, figure = "", share = 0) {
  const node = element(
    "button",
    { className: "row", item },
    element("span", {}, lead || " "),
    text,
    element("span", {}, figure || " "),
  );
  node.title = text.textContent;
  node.style.setProperty("--share", `${100 * share}%`);
  return node;
}

/** The first of many rows, and a button for more. */
function rows(items, makeRow, from = 0) {
  const shown = items.slice(from, from + ROWS_AT_ONCE).flatMap(makeRow);
  const left = items.length - from - ROWS_AT_ONCE;
  const more = () => button.replaceWith(...rows(items, makeRow, from + ROWS_AT_ONCE));
  const button = element(
    "button",
    { className: "row", onclick: more },
    element("span"),
    element("span", { className: "faint" }, `${left} more\u2026`),
  );
  return left > 0 ? [...shown, button] : shown;
}

const code = (text) => element("code", {}, text);
const plain = (text) => element("span", {}, text);
const costText = (graph, cost) => (cost ? (graph.cost === "seconds" ? timeText : bytesText)(cost) : "");
const opRow = (op) => row(op, `%${op.id}`, code(op.expression), op.call === op.primitive ? "" : op.call);
const lineRow = (line) => Object.assign(row(line, placeOf(line), code(line.text)), { className: "row line" });
const kernelRow = (kernel) =>
  row(
    kernel,
    `${kernel.id}`,
    element("span", {}, kernel.title, element("span", { className: "faint" }, ` ${kernel.main.scope}`)),
    kernel.seconds ? timeText(kernel.seconds) : bytesText(kernel.bytes),
  );
const boundaryRow = (boundary) =>
  row(boundary, `%${boundary.op.id}`, plain(boundary.reason), bytesText(boundary.bytes));

/** Rows by falling cost, with a bar for it. */
function ranked(items, field, makeRow) {
  const sorted = [...items].sort((a, b) => (b[field] ?? 0) - (a[field] ?? 0));
  return rows(sorted, (item) => {
    const node = makeRow(item);
    node.style.setProperty("--share", `${(100 * item[field]) / sorted[0][field]}%`);
    return node;
  });
}

const byCallers = (a, b) => placeOf(a).localeCompare(placeOf(b), "en", { numeric: true });

/** Nodes come first, in the order in which they ran. */
function byPlace(a, b) {
  if (isNode(a) || isNode(b)) return isNode(b) - isNode(a);
  return a.file.localeCompare(b.file) || a.line - b.line || byCallers(a, b);
}
const groupOf = (line) => (isNode(line) ? "Nodes" : line.file);

const LISTS = {
  /** A kernel's cost goes to the line that does most of its work. Lines that only made inputs are left out. */
  lines(graph) {
    const lines = [...graph.lines.values()].filter((line) => line.ops.some(isWork)).sort(byPlace);
    const most = lines.reduce((cost, line) => Math.max(cost, total(line.made, graph.cost)), 0);
    const firsts = new Set(lines.filter((line, at) => at === 0 || groupOf(line) !== groupOf(lines[at - 1])));
    return rows(lines, (line) => {
      const cost = total(line.made, graph.cost);
      const text = line.text || distinct(line.ops.map((op) => op.call)).join(", ");
      const brief = (each) => (each.file === line.file ? each.line : shortPlaceOf(each));
      const place = chainOf(line).slice(0, 2).map(brief).join(" < ");
      const [lead, rest] = isNode(line) ? [text, line.file] : [place, text];
      const node = row(line, lead, code(rest), costText(graph, cost), cost / most);
      return firsts.has(line) ? [element("h3", {}, groupOf(line)), node] : node;
    });
  },
  kernels: (graph) => ranked(graph.kernels, graph.cost, kernelRow),
  boundaries: (graph) => ranked(graph.boundaries, "bytes", boundaryRow),
};

const heading = (text) => element("h2", {}, text);
const paragraph = (text) => element("p", {}, text);
const section = (title, items, makeRow) =>
  items.length ? [element("h3", {}, title), ...rows(items, makeRow)] : [];
const linesOf = (ops) => distinct(ops.map((op) => op.origin).filter(Boolean));

function facts(entries) {
  const known = Object.entries(entries).filter(([, value]) => value);
  return element(
    "dl",
    {},
    ...known.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]),
  );
}

function showSource(kernel) {
  const viewer = document.getElementById("viewer");
  viewer.querySelector("h2").textContent = `Kernel ${kernel.id}: ${kernel.title}`;
  viewer.querySelector("pre").textContent = kernel.source;
  viewer.showModal();
}

/** A trace need not hold schedules. */
function scheduleSection({ schedule }) {
  if (!schedule) return [];
  const bufferRow = ({ op, name, layout, access }) =>
    row(op, name, plain([`%${op.id}`, layout, access].filter(Boolean).join(", ")));
  return [
    element("h3", {}, "Schedule"),
    facts({
      Strategy: schedule.strategies.join(", "),
      "Loop order": schedule.loop_order.join(", "),
      "Vectorised along": schedule.vector_axes.join(", "),
    }),
    ...schedule.refused.map(({ strategy, reason }) => paragraph(`Not ${strategy}: ${reason}.`)),
    ...rows(schedule.buffers, bufferRow),
    schedule.loops && element("pre", { className: "loops" }, `${schedule.arguments}\n${schedule.loops}`.trim()),
  ];
}

function costFacts(kernels) {
  const [bytes, operations, seconds] = ["bytes", "operations", "seconds"].map((field) =>
    total(kernels, field),
  );
  const rate = (amount, unit) =>
    seconds && amount ? `, at ${(amount / seconds / 1e9).toFixed(1)} ${unit}` : "";
  return {
    Time: seconds && timeText(seconds),
    Moved: bytesText(bytes) + rate(bytes, "GB/s"),
    Work: workText(operations) + rate(operations, "GFLOP/s"),
  };
}

const DETAILS = {
  graph(graph) {
    const reasons = new Map();
    for (const boundary of graph.boundaries) {
      if (!reasons.has(boundary.reason)) reasons.set(boundary.reason, []);
      reasons.get(boundary.reason).push(boundary);
    }
    const reasonRow = (boundaries) =>
      row(
        boundaries[0],
        `${boundaries.length}\u00d7`,
        plain(boundaries[0].reason),
        bytesText(total(boundaries, "bytes")),
      );
    return [
      heading(`Stream ${graph.stream} on ${graph.target}`),
      graph.cause && paragraph(`Flush ${graph.flush} ran because ${graph.cause}.`),
      facts({
        Fusion: graph.fused ? "" : "off",
        ...costFacts(graph.kernels),
        Boundaries: `${graph.boundaries.length}, which cost ${bytesText(total(graph.boundaries, "bytes"))}`,
      }),
      ...section(
        "Why kernels end",
        [...reasons.values()].sort((a, b) => total(b, "bytes") - total(a, "bytes")),
        reasonRow,
      ),
      element("h3", {}, "How to read it"),
      paragraph(
        "A blue box is one kernel, round the ops that it fuses; the bar on top is its cost beside the dearest one's. Dashed ops are read from memory, heavy ones are written to it, and green ones are reductions. An orange note is a value that goes through memory, with the reason.",
      ),
      paragraph("Click a line, an op, a kernel or a note. Esc comes back here."),
    ];
  },
  line: (line) => [
    heading(placeOf(line)),
    line.text && element("pre", {}, line.text),
    facts({ File: !isNode(line) && line.file, ...(line.made.length ? costFacts(line.made) : {}) }),
    ...line.callers.flatMap((caller) => [
      paragraph(`Called from ${keyOf(caller)}`),
      caller.text && element("pre", {}, caller.text),
    ]),
    ...section("In kernels", distinct(line.ops.flatMap((op) => op.kernels)), kernelRow),
    ...section("Ops", line.ops, opRow),
  ],
  call: ({ ops, kernel }) => [
    heading(ops[0].call),
    facts({ Gives: typeOf(ops.at(-1)), Scope: ops[0].scope }),
    ...section("Line", linesOf(ops), lineRow),
    ...section("Kernel", [kernel], kernelRow),
    ...section(
      "Goes through memory",
      ops.flatMap((op) => op.boundaries),
      boundaryRow,
    ),
    ...section("Its ops in this kernel", ops, opRow),
  ],
  op: (op) => [
    heading(`%${op.id} ${op.expression}`),
    facts({
      Type: typeOf(op),
      Call: op.call,
      Scope: op.scope,
      Stored:
        op.kind === "input"
          ? "before this flush"
          : op.output
            ? "as a result"
            : op.writer
              ? "for other kernels"
              : "never",
    }),
    ...section("Line", linesOf([op]), lineRow),
    ...section(op.kernels.length > 1 ? "Computed in each of" : "Kernel", op.kernels, kernelRow),
    ...section("Goes through memory", op.boundaries, boundaryRow),
    ...section("Read by", op.readers, kernelRow),
    ...section(
      "Operands",
      op.operands.filter((operand) => operand.kind !== "constant"),
      opRow,
    ),
    ...section("Used by", op.users, opRow),
  ],
  kernel: (kernel) => [
    heading(`Kernel ${kernel.id}: ${kernel.title}`),
    facts({ ...costFacts([kernel]), Scope: kernel.main.scope }),
    ...kernel.copies.map((op) =>
      paragraph(`%${op.id} first copies all of %${op.operands[0].id}, whose old value is still needed.`),
    ),
    kernel.source &&
      element("button", { id: "show-source", onclick: () => showSource(kernel) }, "Show its code"),
    ...section("Lines", linesOf(kernel.ops), lineRow),
    ...section("Why it ends", kernel.boundaries, boundaryRow),
    ...scheduleSection(kernel),
    ...section("Reads", kernel.reads, opRow),
    ...section("Ops", kernel.ops.filter(isWork), opRow),
  ],
  boundary: (boundary) => [
    heading(`%${boundary.op.id} goes through memory`),
    paragraph(`Why: ${boundary.reason}.`),
    facts({ Type: typeOf(boundary.op), Costs: `${bytesText(boundary.bytes)} written and read` }),
    ...section("Op", [boundary.op], opRow),
    ...section("Line", linesOf([boundary.op]), lineRow),
    ...section("Written by", [boundary.writer], kernelRow),
    ...section("Read by", boundary.readers, kernelRow),
  ],
};
