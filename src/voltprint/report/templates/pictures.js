// What the pictures of customers share.
const { phases, transformers } = embedded("town");
const UNNAMED = "unnamed "; // As UNNAMED_PHASE in data/spelling.py.
const channels = rowsOf(embedded("rows"));
const connection = (transformer, phase) => (transformer || phase ? `${transformer || "?"} / ${phase || "?"}` : "");

// Gives a function from a meter and channel, or a transformer, to its picture of this kind.
function picturesOf(kind) {
  const all = once(() => new Map(embedded(kind).map((picture) => [JSON.stringify(picture.key), picture])));
  return (...key) => all().get(JSON.stringify(key));
}

// The inverse of packed in data/pictures.py.
function unpacked(text, scale = 1) {
  const steps = Int8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  return Array.from(steps, (step) => (step === -128 ? null : (step * scale) / 127));
}

// One trace of markers for each phase or pair, and one for the other meters, from points with `x`, `y`, `phase` and `text`.
function byPhase(points, marker = () => ({})) {
  const groups = Map.groupBy(points, (point) => phases.indexOf(point.phase?.replace(UNNAMED, "")));
  return [...phases, ""].flatMap((phase, i) => {
    const own = groups.get(phase ? i : -1) ?? [];
    const style = { color: phase ? COLOURS[i] : INK, symbol: SHAPES[i], size: 8, ...marker(own) };
    return own.length ? [{ ...markers(own), name: phase ? `Phase ${label(own[0].phase)}` : "Three-phase", marker: style }] : [];
  });
}

const markers = (points) => ({
  mode: "markers",
  x: points.map((point) => point.x),
  y: points.map((point) => point.y),
  text: points.map((point) => label(point.text)),
  hoverinfo: "text",
});
