// The panel of one transformer. Other scripts add their parts to it.
const similarityOf = picturesOf("similarity");
const panelParts = [showPhases, showSimilarity];
const isListed = (name) => transformers.some(([own]) => own === name);

function showPhases(name, space, counts) {
  // All three phases are shown if any is in use, and so are all three pairs.
  const shown = [[0, 1, 2], [5, 3, 4]].filter((kind) => kind.some((i) => counts[i])).flat();
  if (!shown.length) return;
  const of = (values) => shown.map((i) => values[i]);
  const bars = { type: "bar", x: of(phases).map(label), y: of(counts), text: of(counts).map(String), textposition: "outside", cliponaxis: false, hoverinfo: "skip", marker: { color: of(COLOURS) } };
  return [figure(space, "Customers by phase"), [bars], { title: "Phase", type: "category" }, { title: "Channels (count)" }, { showlegend: false }];
}

function showSimilarity(name, space) {
  const picture = similarityOf(name);
  if (!picture) return;
  const { meters, sizes } = picture;
  const lower = unpacked(picture.lower);
  const cells = (cell) => meters.map((_, i) => meters.map((_, j) => cell(Math.max(i, j), Math.min(i, j))));
  const heat = {
    type: "heatmap",
    z: cells((i, j) => (i === j ? 1 : lower[(i * (i - 1)) / 2 + j])),
    text: cells((i, j) => label(`${meters[i]} and ${meters[j]}`)),
    hovertemplate: "%{text}: %{z:.2f}<extra></extra>",
    zmin: -1,
    zmax: 1,
    colorscale: [[0, "#b35806"], [0.5, "#ffffff"], [1, "#3b1f73"]],
    colorbar: { title: { text: "Correlation (no unit)", side: "right" }, thickness: 10 },
  };
  const blocks = sizes.flatMap((size, i) => (size ? [[sizes.slice(0, i).reduce((a, b) => a + b, 0) + (size - 1) / 2, label(phases[i])]] : []));
  const axis = { title: "Channels, by phase", tickvals: blocks.map(([at]) => at), ticktext: blocks.map(([, text]) => text), showgrid: false, constrain: "domain" };
  const sample = meters.length < picture.of ? `A sample of ${meters.length} of ${picture.of}.` : "";
  return [figure(space, "Similarity of voltage changes", sample), [heat], axis, { ...axis, autorange: "reversed", scaleanchor: "x" }, { showlegend: false }];
}

function showTransformer() {
  const [name, ...tally] = transformers[byId("transformer").selectedIndex];
  const [counts, [total, corrected, uncertain]] = [tally.slice(0, phases.length), tally.slice(phases.length)];
  const space = byId("panel");
  erase(space);
  space.replaceChildren();
  const summary = `: ${counted(total, "channel")}, of which ${corrected} corrected and ${uncertain} uncertain. `;
  byId("summary").replaceChildren(element("b", {}, name), summary, linkButton("Search for them", () => findChannels({ search: name })));
  // A part adds its figure and gives the arguments of `draw`, which waits until all have their final widths.
  for (const chart of panelParts.map((part) => part(name, space, counts))) if (chart) draw(...chart);
}

function goToTransformer(name) {
  byId("transformer").selectedIndex = transformers.findIndex(([own]) => own === name);
  showTransformer();
  byId("transformers").scrollIntoView();
  byId("transformer").focus({ preventScroll: true });
}

if (transformers.length) {
  byId("transformer").append(...transformers.map(([name]) => new Option(name)));
  byId("transformer").onchange = showTransformer;
  whenSeen(byId("panel"), () => byId("panel").hasChildNodes() || showTransformer());
}
