// The table of slides, their parasitaemia and stages, and the gallery of the chosen one.

const SLIDES = rowsOf(TABLES.slides), CROPS_BY_SLIDE = grouped(PICTURES, crop => crop.slide);
const STAGES = { ring: SKY, trophozoite: BLUE, schizont: ORANGE, gametocyte: PINK };
const SLIDES_IN_A_FIGURE = 24;
const count = (heading, key) => ({ heading, key, show: row => whole(row[key]) });
const slideTable = sortableTable(byId("slide-table"), [
  { heading: "Slide", key: "slide", text: true },
  {
    heading: "Parasitaemia (%, 95% interval)", key: "parasitaemia",
    show: row => withInterval(figure(row.parasitaemia), interval(row.parasitaemia_low, row.parasitaemia_high)),
  },
  { heading: "Call", key: "call", text: true, show: row => tag(row.call) },
  { heading: "Rules out (%)", key: "parasitaemia_ruled_out", show: row => figure(row.parasitaemia_ruled_out) },
  { heading: "Per µL", key: "parasites_per_ul", show: row => figure(row.parasites_per_ul) },
  { heading: "Species", key: "species", text: true },
  count("Fields", "fields"),
  count("Red cells", "red_cells"),
  count("Infected", "infected_red_cells"),
  ...Object.keys(STAGES).map(stage => count(`${stage[0].toUpperCase()}${stage.slice(1)}s`, `${stage}s`)),
], SLIDES, showSlide);

// Of many slides, the figures show those around the chosen one.
function drawFigures(chosen) {
  const first = SLIDES.indexOf(chosen) - (SLIDES.indexOf(chosen) % SLIDES_IN_A_FIGURE);
  const slides = SLIDES.slice(first, first + SLIDES_IN_A_FIGURE), y = [...slides.keys()], customdata = y.map(n => first + n);
  const part = SLIDES.length > slides.length ? `, slides ${first + 1}–${first + slides.length} of ${SLIDES.length}` : "";
  const short = name => plain(name.length > 24 ? `…${name.slice(-23)}` : name);
  const yaxis = { tickvals: y, ticktext: slides.map(row => short(row.slide)), range: [slides.length - 0.4, -0.6], showgrid: false };
  const frame = { height: 160 + 26 * slides.length, margin: { l: 10, r: 14, t: 58, b: 10 }, yaxis };
  const pick = point => showSlide(SLIDES[point.customdata]);
  plot("parasitaemia", [{
    type: "scatter", mode: "markers", y, customdata, x: slides.map(row => row.parasitaemia), cliponaxis: false,
    marker: { size: 10, color: slides.map(row => (row === chosen && SLIDES.length > 1 ? RED : BLUE)) },
    error_x: {
      array: slides.map(row => row.parasitaemia_high - row.parasitaemia),
      arrayminus: slides.map(row => row.parasitaemia - row.parasitaemia_low), color: GREY,
    },
    hoverinfo: "text", hovertext: slides.map(row => `${plain(row.slide)}<br>${figure(row.parasitaemia)}%`),
  }], { ...frame, title: `Parasitaemia${part}`, xaxis: { title: "Infected red cells (%)", rangemode: "tozero" } }, pick);
  plot("stages", Object.entries(STAGES).map(([stage, color]) => ({
    type: "bar", orientation: "h", name: stage, y, customdata, marker: { color }, width: 0.7, textposition: "inside", textangle: 0,
    x: slides.map(row => (row.parasites ? (100 * row[`${stage}s`]) / row.parasites : null)),
    text: slides.map(row => (row[`${stage}s`] ? whole(row[`${stage}s`]) : "")), insidetextanchor: "middle", hoverinfo: "name+text",
  })), {
    ...frame, title: `Stages${part}`, barmode: "stack", xaxis: { title: "Parasites (%)", range: [0, 100] },
    legend: { orientation: "h", traceorder: "normal", x: 1, xanchor: "right", y: 1, yanchor: "bottom" },
  }, pick);
}

function drawGallery() {
  const slide = SLIDES[byId("slide").value], stage = byId("stage").value;
  const crops = (CROPS_BY_SLIDE.get(slide.slide) ?? []).filter(crop => !stage || crop.stage === stage).sort((a, b) => b.score - a.score);
  const card = crop => {
    const title = `${crop.field} at x ${whole(crop.x)}, y ${whole(crop.y)}`;
    return element("figure", { title }, jpeg(crop, title, { plate: crop.slide, field: crop.field, x: crop.x, y: crop.y }), element("figcaption", {}, [crop.stage, fixed(crop.score, 1)].filter(Boolean).join(" · ")));
  };
  const fill = (id, shown, heading, remark) => byId(id).replaceChildren(
    element("h3", {}, heading), element("p", { className: "remark" }, remark), element("div", { className: "crops" }, ...shown.map(card)),
  );
  const found = crops.filter(crop => !crop.doubtful && !crop.left_out), doubtful = crops.filter(crop => crop.doubtful);
  const total = stage ? slide[`${stage}s`] : slide.parasites;
  fill("found", found, "Counted as parasites", total
    ? `Showing ${whole(found.length)} of ${whole(total)}${found.length < total ? ": the surest of each stage, and a random sample of the rest" : ""}. Each has its stage and score.` : "None.");
  fill("doubtful", doubtful, "Doubtful, and not counted", doubtful.length ? "These scored just below the threshold, or were removed." : "None.");
  const uncounted = crops.filter(crop => crop.left_out);
  fill("uncounted", uncounted, "In fields that were left out", "These are in no figure above.");
  byId("uncounted").hidden = !uncounted.length;
}

const REGION_KINDS = { monolayer: GREEN, "too thick": RED, blurred: ORANGE, sparse: SKY, "no cells": GREY, bare: "#f6f8f9" };
const REGIONS_BY_SLIDE = grouped(rowsOf(TABLES.regions), region => region.slide);

function drawRegions(slide, field) {
  const regions = REGIONS_BY_SLIDE.get(slide.slide).filter(region => region.field === field), kinds = Object.keys(REGION_KINDS);
  const along = (some, key) => some.map(region => region[key]), infected = regions.filter(region => region.kind === "monolayer" && region.parasites);
  plot("region-map", [{
    type: "heatmap", x: along(regions, "x"), y: along(regions, "y"), z: regions.map(region => kinds.indexOf(region.kind)), zmin: -0.5, zmax: kinds.length - 0.5,
    colorscale: kinds.flatMap((kind, n) => [[n / kinds.length, REGION_KINDS[kind]], [(n + 1) / kinds.length, REGION_KINDS[kind]]]),
    colorbar: { tickvals: [...kinds.keys()], ticktext: kinds, thickness: 14, outlinewidth: 0 },
    hoverinfo: "text", text: regions.map(region => `${region.kind}: ${whole(region.red_cells)} red cells, ${whole(region.parasites)} parasites`),
  }, {
    type: "scatter", mode: "markers", x: along(infected, "x"), y: along(infected, "y"), marker: { color: "#1c2530", size: 4 }, hoverinfo: "skip",
  }], {
    title: `${slide.slide}: ${field}`, height: 460, xaxis: { title: "x (pixels)", showgrid: false, constrain: "domain" },
    yaxis: { title: "y (pixels)", autorange: "reversed", scaleanchor: "x", showgrid: false, constrain: "domain" },
  }, ({ x, y }) => IN_REVIEW && parent.postMessage({ plate: SLIDES[byId("slide").value].slide, field: byId("scan").value, x, y }, location.origin));
}

function showSlide(slide) {
  const scans = [...new Set((REGIONS_BY_SLIDE.get(slide.slide) ?? []).map(region => region.field))];
  byId("regions").hidden = !scans.length;
  fillChoices(byId("scan"), scans.map(field => [field, field]), () => drawRegions(slide, byId("scan").value));
  if (scans.length) drawRegions(slide, scans[0]);
  byId("slide").value = SLIDES.indexOf(slide);
  slideTable.mark(slide);
  drawFigures(slide);
  drawGallery();
  byId("open-slide").replaceChildren(reviewButton("Open this slide's fields", { plate: slide.slide }) ?? "");
}

fillChoices(byId("slide"), SLIDES.map((row, n) => [n, row.slide]), () => showSlide(SLIDES[byId("slide").value]));
fillChoices(byId("stage"), [["", "All"], ...Object.keys(STAGES).map(stage => [stage, stage])], drawGallery);
if (SLIDES.length) showSlide(SLIDES.find(row => row.parasites) ?? SLIDES[0]);
