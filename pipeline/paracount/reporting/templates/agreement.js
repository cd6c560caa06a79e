// A figure for each count, and the table of all pairs.

const PAIRS = rowsOf(JSON.parse(byId("pairs").textContent)), BY_COUNT = [...grouped(PAIRS, pair => pair.count)];
byId("panels").append(...BY_COUNT.map((_, n) => element("figure", {}, element("div", { id: `count-${n}` }))));
BY_COUNT.forEach(([count, pairs], n) => {
  const top = 1.06 * pairs.reduce((most, pair) => Math.max(most, pair.true, pair.found), 1);
  plot(`count-${n}`, [{
    type: "scatter", mode: "markers", x: pairs.map(pair => pair.true), y: pairs.map(pair => pair.found), cliponaxis: false,
    marker: { color: BLUE, size: 8, opacity: 0.7 }, hoverinfo: "text", hovertext: pairs.map(pair => plain(pair.place)),
  }], {
    title: count.replaceAll("_", " "), height: 380, xaxis: { title: "The other count", range: [0, top] }, yaxis: { title: "paracount", range: [0, top] },
    shapes: [{ type: "line", x0: 0, y0: 0, x1: top, y1: top, line: { color: GREY, width: 1, dash: "dot" } }],
  });
});
sortableTable(byId("pairs-table"), [
  { heading: "Field or well", key: "place", text: true },
  { heading: "Count", key: "count", text: true },
  { heading: "The other count", key: "true", show: pair => figure(pair.true) },
  { heading: "paracount", key: "found", show: pair => figure(pair.found) },
], PAIRS, () => {});
