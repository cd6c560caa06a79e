// The heat map of one plate, its table, and the panel that shows one well.

const WELLS = rowsOf(TABLES.wells), WELLS_BY_PLATE = grouped(WELLS, well => well.plate);
const WELL_NUMBERS = new Map(WELLS.map((well, number) => [well, number]));
const MAPPED = "plates" in TABLES;
const placeOf = row => JSON.stringify([row.plate, row.well]);
const PREVIEWS = grouped(PICTURES, placeOf), NOTED_BY_WELL = grouped(NOTED_FIELDS, placeOf);
// A measure's colours run from 0 to at least `top`, so that noise does not look like an effect.
const MEASURES = {
  percent_inhibition: { name: "Inhibition (%)", top: 100 },
  percent_viability: { name: "Host viability (%)", top: 100 },
  b_score: { name: "B-score", top: 3, bottom: -8 },
  percent_infected: { name: "Infected cells (%)", top: 10 },
  infection_index: { name: "Infection index", top: 10 },
  parasites_per_infected: { name: "Parasites per infected cell", top: 2 },
  hosts: { name: "Host cells", top: 10 },
  extracellular_parasites: { name: "Free parasites", top: 10 },
};
const PLATE_SHAPES = [[2, 3], [3, 4], [4, 6], [6, 8], [8, 12], [16, 24], [32, 48]];
const ROW_NAMES = [..."ABCDEFGHIJKLMNOPQRSTUVWXYZ", "AA", "AB", "AC", "AD", "AE", "AF"];
const plateListeners = [];
let shownWell = null, wellTable = null;

const unitOf = row => (row.unit ?? "").replace(/^u(?=M$|g\/mL$)/, "µ");
const doseOf = well => (well.concentration > 0 ? `${figure(well.concentration)} ${unitOf(well)}`.trim() : null);
const isExcluded = well => well.excluded_fields > 0 && well.fields + well.failed_fields + well.blurred_fields === 0;
const contentOf = well => [well.role !== "sample" && well.role, well.compound, doseOf(well)].filter(Boolean).join(", ");
const describe = well => [`${well.plate} ${well.well ?? ""}`, contentOf(well)].filter(Boolean).map(plain).join("<br>");
const positionOf = well => [ROW_NAMES.indexOf(well.well.slice(0, -2)), Number(well.well.slice(-2)) - 1];
const shownWells = () => WELLS_BY_PLATE.get(byId("plate").value);

function markOf(well) {
  if (isExcluded(well)) return "×";
  const flag = NOTED_BY_WELL.has(placeOf(well)) ? "!" : "";
  return (well.role?.endsWith("control") ? well.role[0].toUpperCase() : well.toxic ? "†" : well.hit ? "★" : "") + flag;
}

function drawHeatMap() {
  const wells = shownWells().filter(well => well.well), key = byId("measure").value, measure = MEASURES[key];
  byId("heat-map").parentNode.hidden = !wells.length;
  if (!wells.length) return;
  const fits = ([rows, columns]) => wells.map(positionOf).every(([row, column]) => row < rows && column < columns);
  const [rows, columns] = PLATE_SHAPES.find(fits);
  const grid = (valueOf, absent = null) => {
    const cells = Array.from({ length: rows }, () => Array(columns).fill(absent));
    for (const well of wells) cells[positionOf(well)[0]][positionOf(well)[1]] = valueOf(well);
    return cells;
  };
  const values = wells.map(well => well[key]).filter(value => value != null), gap = columns > 24 ? 1 : 2;
  const tiles = {
    type: "heatmap", xgap: gap, ygap: gap, hoverinfo: "text", hoverongaps: false,
    texttemplate: "%{text}", textfont: { size: Math.min(16, 300 / columns) },
  };
  const hovertext = grid(well => `${describe(well)}<br>${measure.name}: ${fixed(well[key])}`);
  const [y, x] = shownWell?.well && shownWell.plate === wells[0].plate ? positionOf(shownWell) : [];
  plot("heat-map", [
    { ...tiles, z: grid(() => 0), hovertext, colorscale: [[0, "#d3d9df"], [1, "#d3d9df"]], showscale: false,
      text: grid(well => (well[key] == null ? markOf(well) : ""), "") },
    { ...tiles, z: grid(well => well[key]), hovertext, colorscale: "Viridis",
      zmin: measure.bottom ?? 0, zmax: key === "percent_inhibition" ? 100 : Math.max(measure.top, ...values),
      text: grid(well => (well[key] == null ? "" : markOf(well)), ""), colorbar: { thickness: 12, outlinewidth: 0, len: 0.9 } },
  ], {
    title: `${wells[0].plate}: ${measure.name}`,
    height: 510,
    margin: { l: 10, r: 10, t: 56, b: 4 },
    plot_bgcolor: "#f6f8f9",
    xaxis: { ...gridAxis([...Array(columns).keys()].map(n => n + 1)), range: [-0.5, columns - 0.5], side: "top" },
    yaxis: { ...gridAxis(ROW_NAMES.slice(0, rows)), range: [rows - 0.5, -0.5], scaleanchor: "x" },
    shapes: x == null ? [] : [{ type: "rect", x0: x - 0.5, x1: x + 0.5, y0: y - 0.5, y1: y + 0.5, line: { color: RED, width: 3 } }],
  }, point => showWell(shownWells().find(well => well.well && String(positionOf(well)) === String([point.y, point.x]))));
}

function gridAxis(names) {
  const tickfont = { size: names.length > 24 ? 9 : 12 };
  return { tickvals: [...names.keys()], ticktext: names, tickangle: 0, ticklabelstandoff: 3, tickfont, ticks: "", showgrid: false, showline: false, constrain: "domain" };
}

function drawWellTable() {
  const ranged = key => well => withInterval(fixed(well[key]), interval(well[`${key}_low`], well[`${key}_high`], fixed));
  wellTable = sortableTable(byId("well-table"), [
    { heading: "Well", key: "well", text: true },
    ...(MAPPED ? [
      { heading: "Role", key: "role", text: true },
      { heading: "Compound", key: "compound", text: true },
      { heading: "Dose", key: "concentration", show: doseOf },
      { heading: "Inhibition (%)", key: "percent_inhibition", show: well => whole(well.percent_inhibition) },
      { heading: "Viability (%)", key: "percent_viability", show: well => whole(well.percent_viability) },
    ] : []),
    { heading: "Fields", key: "fields" },
    { heading: "Hosts", key: "hosts", show: well => whole(well.hosts) },
    { heading: "Parasites", key: "parasites", show: well => whole(well.parasites) },
    { heading: "Infected (%, 95% interval)", key: "percent_infected", show: ranged("percent_infected") },
    { heading: "Infection index (95% interval)", key: "infection_index", show: ranged("infection_index") },
  ], shownWells(), showWell);
}

function drawWellPanel(well) {
  const [preview] = PREVIEWS.get(placeOf(well)) ?? [], noted = NOTED_BY_WELL.get(placeOf(well)) ?? [];
  const others = ["failed", "flagged", "blurred", "excluded"].filter(kind => well[`${kind}_fields`]).map(kind => `${well[`${kind}_fields`]} ${kind}`);
  const facts = [
    ["Hosts", `${whole(well.hosts)} in ${well.fields} ${well.fields === 1 ? "field" : "fields"}${others.map(text => `, ${text}`).join("")}`],
    ["Infected", well.percent_infected == null ? null : `${fixed(well.percent_infected)}%, index ${fixed(well.infection_index)}`],
    ["Inhibition", well.percent_viability == null ? null : `${whole(well.percent_inhibition)}%, at ${whole(well.percent_viability)}% viability`],
    ...noted.slice(0, 9).map(({ field, counted, reason }) => [field, counted ? reason : `left out: ${reason}`]),
    ...(TABLES.map_columns ?? []).map(name => [name, well[name]]),
  ].filter(([, value]) => value != null);
  byId("well").replaceChildren(...[
    element("h3", {}, [well.well ?? well.plate, contentOf(well)].filter(Boolean).join(": "), " ", tag(well.toxic ? "toxic" : well.hit ? "hit" : "")),
    preview && jpeg(preview, `Overlay of ${preview.field}`),
    element("p", { className: "remark" }, preview
      ? `The middle of ${preview.field}. Uninfected hosts are blue. A parasite's ring has its host's colour, or is pink if it is free. Crossed hosts are too near the edge to count.`
      : "This page has no picture of this well."),
    element("dl", {}, ...facts.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)])),
    reviewButton("Open this well's fields", { plate: well.plate, well: well.well }),
  ].filter(Boolean));
}

function showWell(well) {
  if (!well) return;
  const newPlate = well.plate !== shownWell?.plate;
  shownWell = well;
  byId("plate").value = well.plate;
  if (newPlate) {
    drawWellTable();
    plateListeners.forEach(listener => listener(well.plate));
  }
  drawHeatMap();
  drawWellPanel(well);
  wellTable.mark(well);
}

function showPlate(plate) {
  const wells = WELLS_BY_PLATE.get(plate), pictured = wells.filter(well => PREVIEWS.has(placeOf(well)));
  showWell(pictured.find(well => well.role === "infected control") ?? pictured[0] ?? wells[0]);
}

// A trace whose points describe their wells, and lead to them through `goToWell`.
function wellPoints(wells, key, trace) {
  return {
    type: "scatter", mode: "markers", customdata: wells.map(well => WELL_NUMBERS.get(well)),
    hoverinfo: "text", hovertext: wells.map(well => `${describe(well)}<br>${MEASURES[key].name}: ${fixed(well[key])}`), ...trace,
  };
}

function goToWell(point) {
  showWell(WELLS[point.customdata]);
  byId("wells").scrollIntoView();
}

fillChoices(byId("plate"), [...WELLS_BY_PLATE.keys()].map(plate => [plate, plate]), () => showPlate(byId("plate").value));
fillChoices(
  byId("measure"),
  Object.entries(MEASURES).filter(([key]) => key === "hosts" || TABLES.wells[key]?.some(value => value != null)).map(([key, { name }]) => [key, name]),
  drawHeatMap,
);
// By then the other sections are listening for the plate.
addEventListener("DOMContentLoaded", () => showPlate(WELLS[0].plate));
