// Okabe and Ito's colours, which stay apart for colour-blind readers. The first three, with a shape each, are the phases.
const COLOURS = ["#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#56b4e9", "#1c2430", "#8a93a0"];
const SHAPES = ["circle", "square", "diamond", "cross", "x", "star", "triangle-right"];
const [INK, GREY] = COLOURS.slice(-2);
// Plotly reads a little HTML in its labels.
const label = (text) => text.replace(/[&<>%]/g, (mark) => `&#${mark.charCodeAt(0)};`);

// The library is inert text until the first chart, so that the page opens at once.
const plotly = once(() => {
  document.head.append(element("script", { textContent: byId("plotly-source").textContent }));
  return Plotly;
});

function draw(target, traces, x, y, layout = {}) {
  const axis = (options) => ({ automargin: true, zeroline: false, gridcolor: "#e8ecf0", ...options, title: { text: options.title, standoff: 8 } });
  plotly().react(
    target,
    traces,
    {
      xaxis: axis(x),
      yaxis: axis(y),
      colorway: COLOURS,
      font: { family: "system-ui, sans-serif", size: 12, color: INK },
      margin: { l: 60, r: 10, t: 36, b: 40 },
      legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom" },
      showlegend: true,
      ...layout,
    },
    { displayModeBar: false, responsive: true, showTips: false },
  );
}

function erase(container) {
  for (const chart of container.querySelectorAll(".js-plotly-plot")) plotly().purge(chart);
}

// Adds a captioned figure to the container, and gives the element to draw in.
function figure(container, title, remark = "", size = "") {
  const chart = element("div", { className: `chart ${size}`, role: "img", ariaLabel: title });
  const caption = element("figcaption", {}, element("b", {}, title), " ", element("span", { className: "quiet" }, remark));
  container.append(element("figure", {}, caption, chart));
  return chart;
}
