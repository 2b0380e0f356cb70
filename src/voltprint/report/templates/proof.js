// How the error is spread over the channels, with and without the changes.
{
  const { shares, errors } = embedded("spreads");
  const colour = (name) => COLOURS[name === "With the changes" ? 0 : 1];
  const curves = Object.entries(errors).map(([name, y]) => ({ name, x: shares, y, mode: "lines", line: { color: colour(name) } }));
  const chart = figure(byId("spread"), "Each channel's mean error", "Lower is better.", "low");
  whenSeen(chart, () => draw(chart, curves, { title: "Channels, from best to worst (%)" }, { title: "Error (V)", rangemode: "tozero" }));
}
