// A field's pixels and marks, which Plotly pans and zooms. Only the tiles in view are fetched, at the screen's resolution.

const viewer = { place: null, gains: [], traces: [], height: 1, width: 1, onClick: null, onMove: null };
// A slide opens on its middle, since its whole would take long to read.
const WIDEST_FIRST_VIEW_PX = 6000;

// It is large, and the first page does not need it.
let plotlyLoaded = null;
const loadPlotly = () => (plotlyLoaded ??= new Promise(onload => document.head.append(element("script", { src: "plotly.js", onload }))));

function viewWindow() {
  const { xaxis, yaxis } = byId("viewer").layout;
  return [xaxis.range[0], yaxis.range[1], xaxis.range[1], yaxis.range[0]];
}

function tilesIn([left, top, right, bottom]) {
  const coarsest = Math.max(0, Math.ceil(Math.log2(Math.max(viewer.width, viewer.height) / RUN.tile_px)));
  const finest = Math.min(coarsest, Math.max(0, Math.floor(Math.log2((right - left) / byId("viewer").clientWidth / devicePixelRatio) + 0.3)));
  // A coarser level lies beneath, so that panning never shows a gap.
  return [...new Set([Math.min(finest + 2, coarsest, Math.max(finest, 3)), finest])].flatMap(level => {
    const side = RUN.tile_px * 2 ** level;
    const numbers = (from, to, end) => {
      const first = Math.max(0, Math.floor(from / side)), last = Math.min(Math.ceil(end / side), Math.ceil(to / side));
      return Array.from({ length: Math.max(last - first, 0) }, (_, n) => first + n);
    };
    return numbers(top, bottom, viewer.height).flatMap(row => numbers(left, right, viewer.width).map(column => ({
      source: new URL(addressOf("tile", viewer.place, { at: [level, row, column], gains: viewer.gains }), location).href,
      xref: "x", yref: "y", x: column * side - 0.5, y: row * side - 0.5, sizing: "stretch", layer: "below",
      sizex: Math.min(side, viewer.width - column * side), sizey: Math.min(side, viewer.height - row * side),
    })));
  });
}

async function drawViewer(view = viewWindow()) {
  const host = byId("viewer"), first = !host.data, axis = { visible: false };
  await Plotly.react(host, viewer.traces, {
    xaxis: { ...axis, range: [view[0], view[2]] },
    yaxis: { ...axis, range: [view[3], view[1]], scaleanchor: "x" },
    images: viewer.gains.length ? tilesIn(view) : [],
    margin: { l: 0, r: 0, t: 0, b: 0 }, dragmode: "pan", hovermode: false, showlegend: false, plot_bgcolor: "#111",
  }, { scrollZoom: true, displayModeBar: false, responsive: true, doubleClick: false, showTips: false });
  if (!first) return;
  host.on("plotly_relayout", () => viewer.onMove());
  // Plotly reports clicks only on points, and covers the page while the button is down.
  host.addEventListener("pointerdown", down => {
    addEventListener("pointerup", up => {
      if (down.button || Math.hypot(up.clientX - down.clientX, up.clientY - down.clientY) > 4) return;
      const box = host.getBoundingClientRect(), [left, top, right, bottom] = viewWindow(), perPixel = (right - left) / box.width;
      const x = left + (down.clientX - box.left) * perPixel, y = top + ((down.clientY - box.top) / box.height) * (bottom - top);
      if (x > -0.5 && y > -0.5 && x < viewer.width - 0.5 && y < viewer.height - 0.5) viewer.onClick({ x, y }, perPixel);
    }, { once: true, capture: true });
  }, true);
}

// About a point, or else the whole field.
function viewAround(point, sidePx) {
  const { clientWidth, clientHeight } = byId("viewer"), { x, y } = point ?? { x: viewer.width / 2, y: viewer.height / 2 };
  const whole = Math.min(Math.max(viewer.width / clientWidth, viewer.height / clientHeight), WIDEST_FIRST_VIEW_PX / clientWidth);
  const perPixel = point ? sidePx / clientHeight : whole;
  return [x - (perPixel * clientWidth) / 2, y - (perPixel * clientHeight) / 2, x + (perPixel * clientWidth) / 2, y + (perPixel * clientHeight) / 2];
}

// Many outlines as one line with gaps, which draws far faster than a marker each.
function outlines(paths, color, width = 1.3, dash = "solid") {
  const along = axis => paths.flatMap(path => [...path.map(point => point[axis]), null]);
  return { type: "scatter", mode: "lines", x: along(0), y: along(1), line: { color, width, dash, simplify: false }, hoverinfo: "skip" };
}

const circle = ({ x, y }, radius, sides = 12) => Array.from({ length: sides + 1 }, (_, n) => [
  x + radius * Math.cos((2 * Math.PI * n) / sides), y + radius * Math.sin((2 * Math.PI * n) / sides),
]);
const crossAt = ({ x, y }, size) => [[[x - size, y - size], [x + size, y + size]], [[x - size, y + size], [x + size, y - size]]];
