// The space under an opened channel: its voltage beside two groups', and its moves.
const evidenceOf = picturesOf("evidence");
const moves = once(() => rowsOf(embedded("moves")));
const RIVALS = { recorded: "On record", earlier: "Before the move", closest: "Closest other group" };
const UPSTREAM = "This is what is left of the voltage once the meter's own level, and what all meters share, are taken out.";
// For each signal that can decide an answer: the axis, the name of the group's line, and what the signal is.
const SIGNALS = {
  local: ["Local voltage (V)", "Its closest matches in this group", "Local voltage is what is left once the meter's own level, and all that comes from the MV side, are taken out."],
  load: ["Drop from others' load (V)", "Drop that its closest matches cause themselves", "The meter's line is its local voltage less the effect of its own load. It follows the load of those on its transformer and phase."],
  phase: ["Voltage of the MV phase (V)", "Its closest matches on other transformers", `${UPSTREAM} It shows how the MV phase moves.`],
  energy: ["Change of load (kW)", "What the other customers leave of the head's load", "Both lines are power less its usual daily shape. A meter's load shows in the head that feeds it."],
  supply: ["Voltage of the supply (V)", "Its closest matches in this group", `${UPSTREAM} It shows how the MV feeder moves.`],
};

function correlation(a, b) {
  const pairs = a.map((value, i) => [value, b[i]]).filter((pair) => !pair.includes(null));
  const mean = (term) => pairs.reduce((sum, pair) => sum + term(pair), 0) / pairs.length;
  const covariance = (i, j) => mean((pair) => pair[i] * pair[j]) - mean((pair) => pair[i]) * mean((pair) => pair[j]);
  return covariance(0, 1) / Math.sqrt(covariance(0, 0) * covariance(1, 1));
}

function agreement(own, group, moved) {
  const between = (from, to) => {
    const r = correlation(own.slice(from, to), group.slice(from, to));
    return Number.isFinite(r) ? r.toFixed(2) : "unknown";
  };
  if (group.every((value) => value === null)) return "· no other meter of this group has readings then";
  return moved === null ? `· correlation ${between(0)} in these hours` : `· correlation ${between(0, moved)} before, ${between(moved)} after`;
}

function drawEvidence(row, picture, space) {
  const values = unpacked(picture.series, picture.scale);
  const length = values.length / 3;
  const [own, found, rival] = [0, 1, 2].map((i) => values.slice(i * length, (i + 1) * length));
  const clock = (i) => new Date(Date.parse(`${picture.start}Z`) + i * picture.minutes * 60_000).toISOString().slice(0, 19);
  const x = own.map((_, i) => clock(i));
  const [axis, matches] = SIGNALS[picture.signal];
  const name = (transformer, phase) => (picture.signal === "phase" ? `phase ${phase}` : connection(transformer, phase));
  const groups = [[`${row.status === "uncertain" ? "Best guess" : "Found"}: ${name(row.transformer, row.phase)}`, found, COLOURS[5]]];
  if (picture.rival) {
    const [role, transformer, phase] = picture.rival;
    groups.unshift([`${RIVALS[role]}: ${name(transformer, phase === null ? "" : (row.phase.startsWith(UNNAMED) ? UNNAMED : "") + phases[phase])}`, rival, COLOURS[3]]);
  }
  const at = picture.moved === null ? null : clock(picture.moved);
  const move = () => ({
    shapes: [{ type: "line", yref: "paper", y0: 0, y1: 1, x0: at, x1: at, line: { dash: "dash", width: 1 } }],
    annotations: [{ text: "Move", x: at, yref: "paper", y: 0, xanchor: "left", showarrow: false, bgcolor: "#fff" }],
  });
  const charts = groups.map(([title, group]) => figure(space, title, agreement(own, group, picture.moved), "low"));
  groups.forEach(([, group, color], i) => {
    const line = (name, y, style) => ({ name, x, y, mode: "lines", line: style, yhoverformat: ".2f" });
    const traces = [line(matches, group, { color, width: 3.5 }), line(label(row.meter), own, { color: INK, width: 1.2 })];
    draw(charts[i], traces, { title: "Time" }, { title: axis, range: [-picture.scale, picture.scale] }, at ? move() : {});
  });
}

function showEvidence(row, space) {
  const say = (className, ...parts) => space.append(element("p", { className }, ...parts));
  for (const move of moves().filter((move) => move.meter === row.meter && move.channel === row.channel)) {
    const [before, after] = [connection(move.transformer_before, move.phase_before), connection(move.transformer_after, move.phase_after)];
    say("", element("b", {}, `Moved from ${before} to ${after}`), ` at ${move.changed_at}.`);
  }
  say("", row.evidence, " ", ...(isListed(row.transformer) ? [linkButton(`Show transformer ${row.transformer}`, () => goToTransformer(row.transformer))] : []));
  const picture = evidenceOf(row.meter, row.channel);
  if (picture) {
    drawEvidence(row, picture, space.appendChild(element("div", { className: "pair" })));
    say("quiet", `${SIGNALS[picture.signal][2]} The answer rests on the whole period.`);
    if (row.status === "corrected" && picture.rival?.[0] !== "recorded") say("quiet", "No meter that it was compared with is on the recorded connection.");
  } else if (row.status !== "unknown") {
    say("quiet", row.status === "confirmed" ? "Readings are drawn only where a record is in question or a meter moved." : "Nothing is drawn for it: the page keeps the most urgent readings, and none of a replaced meter or of a load that shows in no head.");
  }
}
