// The table of compounds, and the curves of the chosen one and its neighbours.

const COMPOUNDS = rowsOf(TABLES.compounds);
const TIMED = "time" in (TABLES.compounds ?? {});
const nameOf = row => TIMED && row.time != null ? `${row.compound}, t${row.time}` : row.compound;
const WELLS_BY_COMPOUND = grouped((TABLES.dosed ?? []).map(number => WELLS[number]), nameOf);
const PANELS = 3, DAYS = grouped(rowsOf(TABLES.potency), nameOf);
const DAY_SYMBOLS = ["circle", "diamond", "triangle-up", "star", "hexagram", "triangle-down"], DAY_DASHES = ["solid", "dash", "dot", "dashdot"];
const isSetAside = (compound, name, well) => `; ${compound[`${name}_set_aside`]}; `.includes(`; ${well.plate}:${well.well}; `);

// A value with its interval, a bound, or a range between two doses.
function stated(row, name, value = row[name]) {
  const [relation, low, high] = ["relation", "low", "high"].map(part => row[`${name}_${part}`]);
  if (relation === "=") return [figure(value), interval(low, high)];
  return [low != null ? `${figure(low)} to ${figure(high)}` : `${relation ?? ""} ${figure(value)}`.trim(), ""];
}

// By well, a position beside its replicates, since a well that lies under another cannot be clicked.
function spreadDoses(wells, decades, widthPx) {
  const byDose = grouped(wells, well => well.concentration), positions = new Map();
  for (const [dose, replicates] of byDose) {
    const step = Math.min(10 / (widthPx - 110), 0.7 / byDose.size / replicates.length) * decades;
    replicates.forEach((well, n) => positions.set(well, dose * 10 ** (step * (n - (replicates.length - 1) / 2))));
  }
  return positions;
}

// A dotted line at an exact midpoint, or a band over the range that holds it.
function midpointShapes(compound, name, color) {
  const span = { yref: "paper", y0: 0, y1: 1, layer: "below" }, low = compound[`${name}_low`];
  if (compound[`${name}_relation`] === "=") return [{ ...span, type: "line", x0: compound[name], x1: compound[name], line: { color, width: 1, dash: "dot" } }];
  return low == null ? [] : [{ ...span, type: "rect", x0: low, x1: compound[`${name}_high`], fillcolor: color, opacity: 0.12, line: { width: 0 } }];
}

function curveFacts(compound) {
  const figures = ["ec50", "cc50"].filter(name => compound[name] != null).map(name => {
    const [value, range] = stated(compound, name);
    return `${name.toUpperCase()} ${value} ${unitOf(compound)}`.trim() + range;
  });
  return [figures.join(", "), compound.ec50_quality && `Curve ${compound.ec50_quality}: ${compound.ec50_remark}`].filter(Boolean);
}

function fittedLine(compound, name, doses, color, shown, dash = "solid") {
  const [start, end, slope] = ["start", "end", "slope"].map(part => compound[`${name}_${part}`]);
  if (compound[`${name}_relation`] !== "=" || slope == null) return [];
  const low = Math.min(...doses), high = Math.max(...doses);
  const x = Array.from({ length: 101 }, (_, step) => low * (high / low) ** (step / 100));
  const y = x.map(dose => shown(start + (end - start) / (1 + (compound[name] / dose) ** slope)));
  return [{ type: "scatter", mode: "lines", x, y, line: { color, width: 2, dash }, hoverinfo: "skip", showlegend: false }];
}

function drawCurves(id, compound) {
  byId(id).parentNode.hidden = !compound;
  if (!compound) return;
  const itsWells = WELLS_BY_COMPOUND.get(nameOf(compound)) ?? [], series = compound.doses > 1;
  const wells = itsWells.filter(well => (series ? well.concentration > 0 : well.concentration !== 0));
  const doses = some => some.map(well => well.concentration);
  const decades = Math.log10(Math.max(...doses(wells)) / Math.min(...doses(wells)));
  const positions = spreadDoses(wells, decades, byId(id).clientWidth);
  const points = (some, key, trace) => wellPoints(some, key, {
    x: some.map(well => (series ? positions.get(well) : plain(`${well.plate} ${well.well}`))), y: some.map(well => well[key]), ...trace,
  });
  const oddHosts = well => isSetAside(compound, "cc50", well), odd = well => oddHosts(well) || isSetAside(compound, "ec50", well);
  const viable = wells.filter(well => !oddHosts(well)), tolerated = wells.filter(well => !well.toxic && !odd(well));
  const values = wells.flatMap(well => [well.percent_inhibition ?? 0, well.percent_viability]);
  const days = compound.experiments > 1 ? DAYS.get(nameOf(compound)) ?? [compound] : [compound];
  const ofDay = (some, day) => some.filter(well => days.length === 1 || well.experiment === day.experiment);
  const crossed = { name: "Set aside", marker: { color: RED, size: 10, symbol: "x" } };
  plot(id, [
    ...days.flatMap((day, n) => [
      ...fittedLine(day, "cc50", doses(ofDay(viable, day)), ORANGE, loss => 100 - loss, DAY_DASHES[n % DAY_DASHES.length]),
      ...fittedLine(day, "ec50", doses(ofDay(tolerated, day)), BLUE, effect => effect, DAY_DASHES[n % DAY_DASHES.length]),
      points(ofDay(tolerated, day), "percent_inhibition", {
        name: days.length > 1 ? `${plain(day.experiment)}: EC50 ${stated(day, "ec50")[0]}` : "Inhibition", legendrank: 1,
        marker: { color: BLUE, size: 9, symbol: DAY_SYMBOLS[n % DAY_SYMBOLS.length] },
      }),
    ]),
    points(viable, "percent_viability", { name: "Host viability", marker: { color: ORANGE, size: 7, symbol: "square" } }),
    points(wells.filter(well => well.toxic && !odd(well)), "percent_inhibition", { name: "Toxic well", marker: { color: BLUE, size: 8, symbol: "circle-open" } }),
    points(wells.filter(odd), "percent_inhibition", crossed),
    points(wells.filter(oddHosts), "percent_viability", { ...crossed, name: "Viability set aside", marker: { ...crossed.marker, color: ORANGE } }),
  ], {
    title: nameOf(compound),
    subtitles: curveFacts(compound),
    height: 390,
    margin: { l: 10, r: 10, t: 36, b: 100 },
    showlegend: true,
    legend: { orientation: "h", x: 0, y: -0.26, yanchor: "top", font: { size: 12 } },
    xaxis: series
      ? { type: "log", title: `Concentration${compound.unit ? ` (${unitOf(compound)})` : ""}`, dtick: decades > 1.5 ? 1 : "D2", tickformat: "~g" }
      : { type: "category", title: wells.length ? doseOf(wells[0]) : "No well could be used" },
    yaxis: { title: "Percent", dtick: Math.max(...values.map(Math.abs)) < 200 ? 25 : null, range: [Math.min(0, ...values) - 8, Math.max(100, ...values) + 8] },
    shapes: [...midpointShapes(compound, "ec50", BLUE), ...midpointShapes(compound, "cc50", ORANGE)],
  }, goToWell);
}

// With one dose each there are no curves, so a compound is shown among the other wells of its plate.
function drawAmongOthers(compound) {
  const itsWells = WELLS_BY_COMPOUND.get(nameOf(compound)) ?? [], plate = (itsWells[0] ?? WELLS[0]).plate;
  const others = WELLS_BY_PLATE.get(plate).filter(well => well.role === "sample");
  const points = (wells, name, marker) => wellPoints(wells, "percent_inhibition", {
    name, marker, x: wells.map(well => well.percent_inhibition), y: wells.map(well => well.percent_viability),
  });
  const { min_inhibition: x, min_viability: y } = TABLES.criteria, limit = { type: "line", line: { color: GREY, width: 1, dash: "dot" } };
  plot("among-others", [
    points(others.filter(well => !well.hit && !well.toxic), "Inactive", { color: GREY }),
    points(others.filter(well => well.toxic), "Toxic", { color: ORANGE, symbol: "square" }),
    points(others.filter(well => well.hit), "Hit", { color: BLUE, symbol: "diamond", size: 8 }),
    points(itsWells, plain(compound.compound), { color: RED, symbol: "circle-open", size: 18, line: { width: 3 } }),
  ], {
    title: `${compound.compound} among the samples of ${plate}`,
    height: 340,
    xaxis: { title: MEASURES.percent_inhibition.name },
    yaxis: { title: MEASURES.percent_viability.name },
    shapes: [{ ...limit, x0: x, x1: x, yref: "paper", y0: 0, y1: 1 }, { ...limit, y0: y, y1: y, xref: "paper", x0: 0, x1: 1 }],
  }, goToWell);
}

function drawCompounds() {
  const units = new Set(COMPOUNDS.map(unitOf).filter(Boolean)), inUnit = units.size === 1 ? ` (${[...units][0]})` : "";
  const estimate = name => ({ heading: name.toUpperCase() + inUnit, key: name, show: row => withInterval(...stated(row, name)) });
  const table = sortableTable(byId("compound-table"), [
    { heading: "Compound", key: "compound", text: true },
    ...(TIMED ? [{ heading: "Time point", key: "time" }] : []),
    { heading: "Call", key: "call", text: true, show: row => tag(row.call) },
    ...(COMPOUNDS.some(row => row.ec50_quality) ? [
      { heading: "Curve", key: "ec50_quality", text: true, show: row => element("span", { title: row.ec50_remark ?? "" }, row.ec50_quality ?? "–") },
      estimate("ec50"), estimate("ec90"), estimate("cc50"),
      ...(COMPOUNDS.some(row => row.experiments > 1) ? [
        { heading: "pEC50 ± SD", key: "pec50", show: row => withInterval(fixed(row.pec50, 2), row.pec50_sd == null ? "" : ` ± ${fixed(row.pec50_sd, 2)}`) },
        { heading: "n", key: "experiments" },
      ] : []),
      ...(COMPOUNDS.some(row => row.shift != null) ? [{ heading: "Fold shift", key: "shift", show: row => withInterval(...stated(row, "shift")) }] : []),
      ...(units.size > 1 ? [{ heading: "Unit", key: "unit", text: true, show: unitOf }] : []),
      { heading: "Selectivity", key: "selectivity_index", show: row => withInterval(...stated(row, "selectivity", row.selectivity_index)) },
    ] : [{ heading: "Wells", key: "wells" }]),
    { heading: "Best inhibition", key: "max_inhibition", show: row => percent(row.max_inhibition) },
    { heading: "Lowest viability", key: "min_viability", show: row => percent(row.min_viability) },
  ], COMPOUNDS, choose, 3 * PANELS, choose);

  function choose(compound) {
    table.mark(compound);
    if (byId("among-others")) return drawAmongOthers(compound);
    const neighbours = table.groupOf(compound, PANELS);
    for (let panel = 0; panel < PANELS; panel++) drawCurves(`curve-${panel}`, neighbours[panel]);
  }

  choose(COMPOUNDS[0]);
}

function drawReferenceDrug() {
  const symbols = { "=": "circle", ">": "triangle-up", "<": "triangle-down" }, rows = rowsOf(TABLES.reference_drug);
  plot("reference-drug", [...grouped(rows, row => row.compound)].map(([name, plates]) => {
    const bar = (end, sign) => plates.map(row => (row.ec50_relation === "=" ? sign * (row[end] - row.ec50) : null));
    return {
      type: "scatter", mode: "markers", name: plain(name), x: plates.map(row => plain(row.plate)), y: plates.map(row => row.ec50),
      marker: { size: 9, symbol: plates.map(row => symbols[row.ec50_relation]) }, error_y: { array: bar("ec50_high", 1), arrayminus: bar("ec50_low", -1), thickness: 1 },
    };
  }), { title: "The reference drug from plate to plate", height: 300, showlegend: true, xaxis: { type: "category" }, yaxis: { type: "log", title: `EC50 ${unitOf(rows[0])}` } });
}

if (byId("compounds")) drawCompounds();
if (byId("reference-drug")) drawReferenceDrug();
