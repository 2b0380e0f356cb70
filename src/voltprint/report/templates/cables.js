// A transformer's cable tree, losses, loading and re-phasing plan.
const cables = once(() => {
  const { titles, ties, ...tables } = embedded("cables");
  const grouped = Object.entries(tables).map(([name, columns]) => [name, Map.groupBy(rowsOf(columns), (row) => row.transformer)]);
  return { titles, ties: new Map(Object.entries(ties)), ...Object.fromEntries(grouped) };
});

// Tied transformers share their rows, which stand under the first one's name.
const groupOf = (name) => cables().ties.get(name) ?? [name];
const together = (name) => (groupOf(name).length > 1 ? `${groupOf(name).join(" and ")} are tied, and are shown as one.` : "");

// Each meter gets a row of its own, and each junction sits between its branches, as far right as its resistance.
function layOut(segments) {
  const below = Map.groupBy(segments, (segment) => segment.from_node);
  const wires = { x: [], y: [] };
  const meters = [];
  function place(node, ohm) {
    const rows = below.get(node).map(({ meter, phase, feeder, r_ohm, to_node }) => {
      const x = ohm + r_ohm;
      const text = `${meter}, feeder ${feeder}: ${x.toFixed(3)} Ω`;
      const row = meter ? meters.push({ x, y: meters.length, phase, text }) - 1 : place(to_node, x);
      wires.x.push(ohm, x, null);
      wires.y.push(row, row, null);
      return row;
    });
    wires.x.push(ohm, ohm, null);
    wires.y.push(rows[0], rows.at(-1), null);
    return (rows[0] + rows.at(-1)) / 2;
  }
  place(segments[0].from_node, 0);
  return { wires, meters, reference: segments[0].from_node };
}

function showTree(name, space) {
  const segments = cables().segments.get(groupOf(name)[0]);
  if (!segments) return;
  const { wires, meters, reference } = layOut(segments);
  const cable = { ...wires, name: "Cable", mode: "lines", hoverinfo: "skip", line: { color: GREY, width: 1 } };
  const chart = figure(space, "Cable tree", `One row for each meter. ${together(name)}`, "high whole");
  return [chart, [cable, ...byPhase(meters)], { title: `Loop resistance from the ${label(reference)} (Ω)` }, { visible: false }];
}

const cableTable = (part, title) => (name, space) => {
  const rows = cables()[part].get(groupOf(name)[0]);
  if (!rows) return;
  const columns = cables().titles[part].filter(([column]) => column !== "tied_with" && rows.some((row) => (row[column] ?? "") !== ""));
  const line = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell?.toLocaleString("en") ?? "")));
  const table = element(
    "table",
    { id: `own-${part}`, className: "plain" },
    element("caption", {}, title, " ", element("span", { className: "quiet" }, together(name))),
    element("thead", {}, line("th", columns.map(([, heading]) => heading))),
    element("tbody", {}, ...rows.map((row) => line("td", columns.map(([column]) => row[column])))),
  );
  space.append(element("div", { className: "scroll whole" }, table));
};

panelParts.push(showTree, cableTable("losses", "Losses over the period"), cableTable("loading", "Loading"), cableTable("rephasing", "Re-phasing plan"));
