// The table of compounds, and the curves of the chosen one and its neighbours.

const COMPOUNDS = rowsOf(TABLES.compounds);
const WELLS_BY_COMPOUND = grouped((TABLES.dosed ?? []).map(number => WELLS[number]), well => well.compound);
const PANELS = 3;
const bounded = (value, relation) => (relation && relation !== "=" ? `${relation} ` : "") + figure(value);

function wellPoints(wells, valueOf, trace) {
  return {
    type: "scatter", mode: "markers", hoverinfo: "text", y: wells.map(valueOf), customdata: wells.map(well => WELL_NUMBERS.get(well)),
    hovertext: wells.map(well => `${describe(well)}<br>${fixed(valueOf(well))}`), ...trace,
  };
}

function fittedLine(compound, name, doses, color, shown) {
  const [start, end, slope] = ["start", "end", "slope"].map(part => compound[`${name}_${part}`]);
  if (compound[`${name}_relation`] !== "=" || slope == null) return [];
  const low = Math.min(...doses), high = Math.max(...doses);
  const x = Array.from({ length: 101 }, (_, step) => low * (high / low) ** (step / 100));
  const y = x.map(dose => shown(start + (end - start) / (1 + (compound[name] / dose) ** slope)));
  return [{ type: "scatter", mode: "lines", x, y, line: { color, width: 2 }, hoverinfo: "skip", showlegend: false }];
}

function drawCurves(id, compound) {
  byId(id).parentNode.hidden = !compound;
  if (!compound) return;
  const own = WELLS_BY_COMPOUND.get(compound.compound) ?? [], series = compound.doses > 1;
  const wells = own.filter(well => (series ? well.concentration > 0 : well.concentration !== 0));
  const doses = some => some.map(well => well.concentration);
  const x = series ? doses(wells) : wells.map(well => plain(`${well.plate} ${well.well}`));
  const values = wells.flatMap(well => [well.percent_inhibition ?? 0, well.percent_viability]);
  const midpoints = [["ec50", BLUE], ["cc50", ORANGE]].filter(([name]) => compound[`${name}_relation`] === "=");
  const decades = Math.log10(Math.max(...doses(wells)) / Math.min(...doses(wells)));
  plot(id, [
    ...fittedLine(compound, "cc50", doses(wells), ORANGE, loss => 100 - loss),
    ...fittedLine(compound, "ec50", doses(wells.filter(well => !well.toxic)), BLUE, effect => effect),
    wellPoints(wells, well => well.percent_viability, { x, name: "Host viability", marker: { color: ORANGE, size: 7, symbol: "square" } }),
    wellPoints(wells, well => well.percent_inhibition, {
      x, name: "Inhibition", legendrank: 1,
      marker: { color: wells.map(well => (well.toxic ? "#fff" : BLUE)), size: 8, line: { color: BLUE, width: 1.5 } },
    }),
  ], {
    title: compound.compound,
    height: 310,
    margin: { l: 10, r: 10, t: 56, b: 10 },
    showlegend: true,
    xaxis: series
      ? { type: "log", title: `Concentration${compound.unit ? ` (${unitOf(compound)})` : ""}`, dtick: decades > 1.5 ? 1 : "D2", tickformat: "~g" }
      : { type: "category", title: wells.length ? doseOf(wells[0]) : "No well could be used" },
    yaxis: { title: "Percent", range: [Math.min(0, ...values) - 8, Math.max(100, ...values) + 8] },
    shapes: midpoints.map(([name, color]) => ({
      type: "line", x0: compound[name], x1: compound[name], yref: "paper", y0: 0, y1: 1, layer: "below", line: { color, width: 1, dash: "dot" },
    })),
  }, goToWell);
}

function drawCompounds() {
  const units = new Set(COMPOUNDS.map(unitOf).filter(Boolean)), inUnit = units.size === 1 ? ` (${[...units][0]})` : "";
  const estimate = (name, ranged) => ({
    heading: name.toUpperCase() + inUnit, key: name,
    show: row => withInterval(bounded(row[name], row[`${name}_relation`]), ranged ? interval(row[`${name}_low`], row[`${name}_high`]) : ""),
  });
  const table = sortableTable(byId("compound-table"), [
    { heading: "Compound", key: "compound", text: true },
    { heading: "Call", key: "call", text: true, show: row => tag(row.call) },
    ...(COMPOUNDS.some(row => row.cc50 != null) ? [
      estimate("ec50", true), estimate("ec90"), estimate("cc50"),
      ...(units.size > 1 ? [{ heading: "Unit", key: "unit", text: true, show: unitOf }] : []),
      { heading: "Selectivity", key: "selectivity_index", show: row => bounded(row.selectivity_index, row.selectivity_relation) },
    ] : [{ heading: "Wells", key: "wells" }]),
    { heading: "Best inhibition", key: "max_inhibition", show: row => percent(row.max_inhibition) },
    { heading: "Lowest viability", key: "min_viability", show: row => percent(row.min_viability) },
  ], COMPOUNDS, choose, 3 * PANELS);

  function choose(compound) {
    table.mark(compound);
    const neighbours = table.groupOf(compound, PANELS);
    for (let panel = 0; panel < PANELS; panel++) drawCurves(`curve-${panel}`, neighbours[panel]);
  }

  choose(COMPOUNDS[0]);
}

if (COMPOUNDS.length) drawCompounds();
