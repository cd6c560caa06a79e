// Conditions: a SuperPlot, growth curves, parasites per cell, and the table of comparisons.

const CONDITIONS = rowsOf(TABLES.conditions), REPLICATES = rowsOf(TABLES.replicates), COMPARISONS = rowsOf(TABLES.comparisons);
const PALETTE = [BLUE, ORANGE, GREEN, PINK, SKY, RED, GREY], SYMBOLS = ["circle", "square", "diamond", "triangle-up", "cross"];
const MOST_IN_A_FIGURE = 24;
const groupName = ({ condition, time }) => (time == null ? condition : `${condition}, ${time} ${TABLES.time_unit}`.trim());
const capitalised = text => text[0].toUpperCase() + text.slice(1);
const firstField = row => (({ plate, field }) => (plate ? { plate, field } : {}))(rowsOf(TABLES.field_measures).find(one => groupName(one) === groupName(row)) ?? {});
const NAMES = [...new Set(CONDITIONS.map(row => row.condition))], colourOf = condition => PALETTE[NAMES.indexOf(condition) % PALETTE.length];
const comparisonOf = (row, measure) => COMPARISONS.find(one => groupName(one) === groupName(row) && one.measure === measure) ?? {};

function drawSuperPlot(measure, title) {
  const shown = CONDITIONS.slice(0, MOST_IN_A_FIGURE), places = new Map(shown.map((row, n) => [groupName(row), n]));
  const inView = rows => rows.filter(row => places.has(groupName(row)));
  const fields = grouped(inView(rowsOf(TABLES.field_measures)), row => row.replicate), replicates = [...grouped(inView(REPLICATES), row => row.replicate)];
  const traces = replicates.flatMap(([name, rows], n) => {
    const color = PALETTE[n % PALETTE.length], offset = (0.5 * (n + 0.5)) / replicates.length - 0.25, own = fields.get(name) ?? [];
    return [{
      type: "scatter", mode: "markers", showlegend: false, hoverinfo: "skip", marker: { color, size: 5, opacity: 0.35 }, cliponaxis: false,
      x: own.map((row, k) => places.get(groupName(row)) + offset + 0.1 * (((k * 0.618) % 1) - 0.5)), y: own.map(row => row[measure]),
    }, {
      type: "scatter", mode: "markers", name: plain(name), hoverinfo: "y+name", zorder: 2, cliponaxis: false,
      marker: { color, size: 13, symbol: SYMBOLS[n % SYMBOLS.length], line: { color: "#1c2530", width: 1 } },
      x: rows.map(row => places.get(groupName(row)) + offset), y: rows.map(row => row[measure]),
    }];
  });
  const bars = {
    type: "scatter", mode: "markers", showlegend: false, hoverinfo: "y", x: [...shown.keys()], y: shown.map(row => row[`${measure}_mean`]),
    marker: { symbol: "line-ew", size: 34, line: { color: "#1c2530", width: 2 } },
    error_y: { array: shown.map(row => row[`${measure}_sd`]), color: "#1c2530", thickness: 1.2, width: 7 },
  };
  const annotations = shown.flatMap((row, x) => {
    const p = comparisonOf(row, measure).p_adjusted;
    return p == null || shown.length > 8 ? [] : [{ x, y: 1, yref: "paper", yanchor: "bottom", text: `p =${shown.length > 4 ? "<br>" : " "}${p < 1e-3 ? p.toExponential(0) : Number(p.toPrecision(2))}`, showarrow: false }];
  });
  plot("super-plot", [...traces, bars], {
    title: title + (CONDITIONS.length > shown.length ? `, the first ${shown.length} conditions` : ""), height: 420, annotations,
    margin: { l: 10, r: 10, t: 68, b: 10 }, showlegend: true, legend: { title: { text: "Replicate" } }, yaxis: { title, rangemode: "tozero" },
    xaxis: { tickvals: [...shown.keys()], ticktext: shown.map(row => wrapped(groupName(row), 0, 13).map(plain).join("<br>")), range: [-0.6, shown.length - 0.4], showgrid: false },
  });
}

function drawTimeCourse(measure, title) {
  const courses = [...grouped(CONDITIONS.filter(row => row.time != null), row => row.condition)].slice(0, MOST_IN_A_FIGURE);
  const first = CONDITIONS.find(row => row.time === Math.min(...CONDITIONS.map(one => one.time ?? Infinity))), start = first[`${measure}_mean`];
  byId("time-course").parentNode.hidden = false;
  plot("time-course", courses.map(([name, rows], n) => ({
    type: "scatter", mode: "lines+markers", name: plain(name), x: rows.map(row => row.time), y: rows.map(row => row[`${measure}_mean`]),
    marker: { color: colourOf(name), symbol: SYMBOLS[n % SYMBOLS.length], size: 8 }, error_y: { array: rows.map(row => row[`${measure}_sd`]), thickness: 1 },
  })), {
    title: `${title} over time`, height: 420, showlegend: true, legend: {}, yaxis: { title, rangemode: "tozero" },
    xaxis: { title: TABLES.time_unit ? `Time (${TABLES.time_unit})` : "Time" },
    shapes: start == null ? [] : [{ type: "line", xref: "paper", x0: 0, x1: 1, y0: start, y1: start, line: { color: GREY, width: 1, dash: "dot" } }],
  });
}

function drawLoads() {
  const rows = rowsOf(TABLES.loads), last = Math.max(...rows.map(row => row.time ?? 0));
  byId("loads").parentNode.hidden = false;
  const groups = [...grouped(rows.filter(row => (row.time ?? last) === last), groupName)], place = ([, [bin]]) => NAMES.indexOf(bin.condition);
  plot("loads", groups.sort((one, other) => place(one) - place(other)).slice(0, PALETTE.length).map(([name, bins]) => ({
    type: "bar", name: plain(name), x: bins.map(bin => bin.parasites), y: bins.map(bin => bin.percent_of_hosts), marker: { color: colourOf(bins[0].condition) },
  })), { title: "Parasites per cell", height: 420, showlegend: true, legend: {}, xaxis: { type: "category", tickangle: -40, title: "Parasites in a cell" }, yaxis: { title: "Host cells (%)" } });
}

function drawConditions() {
  const measure = byId("condition-measure").value, title = capitalised(TABLES.measures[measure]), timed = "course" in TABLES.conditions;
  drawSuperPlot(measure, title);
  if (timed) drawTimeCourse(measure, title);
  const rows = CONDITIONS.map(row => ({ ...comparisonOf(row, measure), ...row, name: groupName(row) }));
  sortableTable(byId("condition-table"), [
    { heading: "Condition", key: "name", text: true },
    { heading: "Replicates", key: "replicates" },
    { heading: "Mean", key: `${measure}_mean`, show: row => figure(row[`${measure}_mean`]) },
    { heading: "SD", key: `${measure}_sd`, show: row => figure(row[`${measure}_sd`]) },
    { heading: `Ratio to ${COMPARISONS[0]?.reference ?? "the reference"} (95% interval)`, key: "ratio", show: row => withInterval(figure(row.ratio), interval(row.ratio_low, row.ratio_high)) },
    { heading: "p, adjusted", key: "p_adjusted", show: row => figure(row.p_adjusted) },
    ...(timed ? [
      { heading: `${capitalised(TABLES.measures[TABLES.main_measure])} over the start`, key: "fold_over_start", show: row => withInterval(figure(row.fold_over_start), interval(row.fold_low, row.fold_high)) },
      { heading: "Course", key: "course", text: true },
    ] : []),
  ], rows, row => IN_REVIEW && parent.postMessage(firstField(row), location.origin));
}

fillChoices(byId("condition-measure"), Object.entries(TABLES.measures).map(([key, caption]) => [key, capitalised(caption)]), drawConditions);
byId("condition-measure").value = TABLES.main_measure;
drawConditions();
if (TABLES.loads) drawLoads();
