// The table of plates, and how far apart the controls of the chosen one lie.

const PLATES = rowsOf(TABLES.plates);
const GROUPS = [
  { role: "infected control", name: "Infected", prefix: "infected", color: RED },
  { role: "sample", name: "Samples", color: GREY },
  { role: "drug control", name: "Drug control", prefix: "drug", color: GREEN },
  { role: "uninfected control", name: "Uninfected", prefix: "uninfected", color: BLUE },
];

function drawSeparation(plate) {
  const key = TABLES.criteria.measure, byRole = grouped(WELLS_BY_PLATE.get(plate.plate), well => well.role);
  const groups = GROUPS.filter(({ role }) => byRole.has(role));
  // Steps of the golden ratio spread the points evenly, and the same way each time.
  const traces = groups.map(({ role, color }, place) => wellPoints(byRole.get(role), key, {
    x: byRole.get(role).map(well => well[key]),
    y: byRole.get(role).map((_, n) => place + 0.5 * (((0.5 + n * 0.618) % 1) - 0.5)), marker: { color, size: 7, opacity: 0.8 },
  }));
  const shapes = groups.flatMap(({ prefix, color }, place) => {
    const mean = plate[`${prefix}_mean`], sd = plate[`${prefix}_sd`], span = { y0: place - 0.38, y1: place + 0.38, layer: "below" };
    return sd == null ? [] : [
      { ...span, type: "rect", x0: mean - 3 * sd, x1: mean + 3 * sd, fillcolor: color, opacity: 0.14, line: { width: 0 } },
      { ...span, type: "line", x0: mean, x1: mean, line: { color, width: 2 } },
    ];
  });
  plot("separation", traces, {
    title: plate.plate + (plate.z_prime == null ? "" : `: Z' = ${fixed(plate.z_prime, 2)}`),
    height: 100 + 52 * groups.length,
    showlegend: false,
    yaxis: { tickvals: [...groups.keys()], ticktext: groups.map(({ name }) => name), range: [groups.length - 0.4, -0.6], showgrid: false },
    xaxis: { title: MEASURES[key].name },
    shapes,
  }, goToWell);
}

function drawPlates() {
  const number = (heading, key, digits) => ({ heading, key, show: row => fixed(row[key], digits) });
  const table = sortableTable(byId("plate-table"), [
    { heading: "Plate", key: "plate", text: true },
    { heading: "Quality", key: "quality", text: true, show: row => tag(row.quality) },
    number("Z'", "z_prime", 2),
    number("Robust Z'", "robust_z_prime", 2),
    number("SSMD", "ssmd", 1),
    number("Infected mean", "infected_mean", 1),
    number("Cleared mean", "cleared_mean", 1),
    number("False infection (%)", "false_infection_percent", 1),
    number("Hosts per field", "control_hosts_per_field", 0),
  ], PLATES, row => showPlate(row.plate), 10);
  plateListeners.push(name => {
    const plate = PLATES.find(row => row.plate === name);
    table.mark(plate);
    drawSeparation(plate);
  });
}

if (MAPPED) drawPlates();
