// Pieces that every report and the review page use. Users' text enters the page only as text nodes, and Plotly only through `plain`.
"use strict";

// Okabe and Ito's colours, which colour-blind readers can tell apart.
const BLUE = "#0072b2", SKY = "#56b4e9", ORANGE = "#e69f00", RED = "#d55e00", GREEN = "#009e73", PINK = "#cc79a7";
const GREY = "#8793a1";
const byId = id => document.getElementById(id);

function rowsOf(columns = {}) {
  const names = Object.keys(columns);
  return (columns[names[0]] ?? []).map((_, n) => Object.fromEntries(names.map(name => [name, columns[name][n]])));
}

function grouped(rows, keyOf) {
  const groups = new Map();
  for (const row of rows) (groups.get(keyOf(row)) ?? groups.set(keyOf(row), []).get(keyOf(row))).push(row);
  return groups;
}

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(child => child != null));
  return node;
}

const tag = word => word && element("b", { className: `tag ${word}` }, word);
const plain = text => String(text).replace(/[&<>]/g, mark => `&#${mark.charCodeAt(0)};`);
const whole = value => (value == null ? "–" : (Math.round(value) || 0).toLocaleString("en"));
const percent = value => (value == null ? "–" : `${whole(value)}%`);
const fixed = (value, digits = 1) => (value == null ? "–" : value.toFixed(digits).replace(/^-(?=[0.]+$)/, ""));
const figure = value => (value == null ? "–" : value.toLocaleString("en", { maximumSignificantDigits: 3 }));
const interval = (low, high, show = figure) => (low == null ? "" : ` (${show(low)}–${show(high)})`);
const withInterval = (text, range) => element("span", {}, text, element("small", {}, range));

function fillChoices(select, pairs, onChange) {
  select.replaceChildren(...pairs.map(([value, text]) => new Option(text, value)));
  select.onchange = onChange;
}

// A column is {heading, key, show, text}: rows sort by `key`, and `show(row)` gives the cell.
// `onNewRows` gets the first row after a turn of the page, a search or a sort.
// Only one page of rows is in the document, so that tens of thousands stay quick.
function sortableTable(host, columns, allRows, onChoose, pageSize = 12, onNewRows = null) {
  let rows = allRows, page = 0, chosen = null, order = null;
  const collator = new Intl.Collator("en", { numeric: true });
  const body = element("tbody"), position = element("span");
  const turn = step => () => { page += step; drawNewRows(); };
  const previous = element("button", { onclick: turn(-1) }, "Previous"), next = element("button", { onclick: turn(1) }, "Next");
  const search = element("input", { type: "search", placeholder: "Find", ariaLabel: "Find", oninput: arrange });
  const headings = columns.map(column => {
    const sort = () => { order = { column, sign: order?.column === column ? -order.sign : 1 }; arrange(); };
    return element("th", { className: column.text ? "text" : "" }, element("button", { onclick: sort }, column.heading));
  });

  function compare(first, second) {
    const a = first[order.column.key], b = second[order.column.key];
    if (a == null || b == null) return (a == null) - (b == null);
    return order.sign * (order.column.text ? collator.compare(a, b) : a - b);
  }

  function arrange() {
    const sought = search.value.toLowerCase();
    rows = allRows.filter(row => columns.some(({ key, text }) => text && (row[key] ?? "").toLowerCase().includes(sought)));
    if (order) rows.sort(compare);
    headings.forEach((heading, n) => {
      heading.ariaSort = order?.column !== columns[n] ? null : order.sign > 0 ? "ascending" : "descending";
    });
    page = 0;
    drawNewRows();
  }

  function drawNewRows() {
    draw();
    if (rows.length) onNewRows?.(shownRows()[0]);
  }

  function line(row) {
    const cells = columns.map(({ key, show, text }) => element(
      "td", text ? { className: "text" } : {}, (show ? show(row) : row[key]) ?? "–",
    ));
    const onclick = () => onChoose(row), onkeydown = event => event.key === "Enter" && onChoose(row);
    return element("tr", { className: row === chosen ? "chosen" : "", tabIndex: 0, onclick, onkeydown }, ...cells);
  }

  const shownRows = () => rows.slice(page * pageSize, (page + 1) * pageSize);

  function draw() {
    const first = page * pageSize, shown = shownRows();
    body.replaceChildren(...shown.map(line));
    position.textContent = `${whole(first + Math.min(shown.length, 1))}–${whole(first + shown.length)} of ${whole(rows.length)}`;
    previous.disabled = page === 0;
    next.disabled = first + pageSize >= rows.length;
  }

  const toolbar = allRows.length > pageSize ? [element("div", { className: "toolbar" }, search, position, previous, next)] : [];
  const table = element("table", {}, element("thead", {}, element("tr", {}, ...headings)), body);
  host.replaceChildren(...toolbar, element("div", { className: "scroll" }, table));
  draw();
  return {
    groupOf: (row, size) => rows.slice(rows.indexOf(row) - (rows.indexOf(row) % size)).slice(0, size),
    mark(row) {
      chosen = row;
      shownRows().forEach((shown, n) => body.children[n].classList.toggle("chosen", shown === row));
    },
  };
}

// Plotly cuts a long title off, and analogues differ at the end of their names.
function wrapped(text, widthPx, fontPx) {
  const most = Math.max(20, Math.floor(widthPx / (0.58 * fontPx)));
  return String(text).match(new RegExp(`.{1,${most}}$|.{1,${most - 1}}[ ,-]|.{1,${most}}`, "gsu")) ?? [];
}

// The layout may have `subtitles`, a list of lines. `onPick` gets the point that is clicked. Each figure has buttons that save it.
function plot(id, traces, layout, onPick) {
  const host = byId(id), first = !host.data;
  const axis = given => ({
    automargin: true, gridcolor: "#edf0f3", linecolor: GREY, showline: true, zeroline: false, ticks: "outside",
    ...given, title: { text: plain(given.title ?? ""), font: { size: 13 }, standoff: 6 },
  });
  const titles = wrapped(layout.title, host.clientWidth, 15);
  const subtitles = (layout.subtitles ?? []).flatMap(line => wrapped(line, host.clientWidth, 11));
  const titlePx = 20 * (titles.length - 1), extraPx = titlePx + 16 * subtitles.length;
  const margin = layout.margin ?? { l: 10, r: 10, t: 40, b: 10 }, height = layout.height + titlePx;
  Plotly.react(host, traces, {
    font: { family: "Arial, sans-serif", size: 13, color: "#1c2530" },
    legend: { orientation: "h", x: 1, xanchor: "right", y: 1, yanchor: "bottom" },
    hovermode: "closest",
    hoverlabel: { bgcolor: "#fff", font: { color: "#1c2530" } },
    dragmode: false,
    ...layout,
    height,
    margin: { ...margin, t: margin.t + extraPx },
    title: {
      text: titles.map(plain).join("<br>"), x: 0, xanchor: "left", font: { size: 15, weight: 600 },
      y: 1 - (titles.length > 1 ? 17 : 6) / height, yanchor: "top", // Plotly anchors several lines by the first baseline.
      subtitle: { text: subtitles.map(plain).join("<br>"), font: { size: 12 } },
    },
    xaxis: axis(layout.xaxis),
    yaxis: axis(layout.yaxis),
  }, { displayModeBar: false, responsive: true }); // The mode bar would offer to upload the figure.
  host.style.height = `${height}px`;
  host.dataset.name = layout.title;
  if (!first) return;
  if (onPick) host.on("plotly_click", event => onPick(event.points[0]));
  const save = format => element("button", {
    onclick: () => Plotly.downloadImage(host, {
      format, filename: host.dataset.name.replace(/[^\p{L}\p{N}]+/gu, "-"), scale: format === "png" ? 4 : 1,
      width: host.clientWidth, height: host.clientHeight,
    }),
  }, format.toUpperCase());
  host.parentNode.append(element("div", { className: "toolbar" }, "Save as", save("svg"), save("png")));
}
