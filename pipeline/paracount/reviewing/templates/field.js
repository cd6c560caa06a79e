// One field: choosing it, its marks, and what a click does to them.

let FIELDS = [], shownField = null, marks = null, carried = null, wideFigures = {};
const layers = { parasites: true, cells: true, links: true };
const HOST_COLOURS = [ORANGE, "#f0e442", "#ff6e5a", "#ffc896"];
const pixels = um => um / (marks.pixel_um ?? 0.2);
const isSmear = () => RUN.stages.length > 0;
const inWell = ({ plate, well }) => FIELDS.filter(field => field.plate === plate && field.well === well);
const placeOf = ({ plate, field }) => ({ plate, field });

async function loadFields() {
  RUN = await ask("state");
  FIELDS = rowsOf(RUN.fields);
  shownField &&= FIELDS.find(({ plate, field }) => plate === shownField.plate && field === shownField.field);
}

// `place` has a plate, and may have a well, a field, and an x and y.
async function openField(place) {
  const wanted = field => ["plate", "well", "field"].every(key => !(key in place) || place[key] === field[key]);
  const field = shownField = FIELDS.find(wanted) ?? FIELDS[0];
  if (shownTab !== "field") showTab("field");
  say("");
  drawChoices();
  carried = marks = null;
  Object.assign(viewer, { place: placeOf(field), traces: [] });
  try {
    const captions = fetch(addressOf("channels", field)).then(received, lost);
    [marks] = await Promise.all([ask("objects", placeOf(field)), loadPlotly(), captions.catch(() => {})]);
    if (field !== shownField) return;
    Object.assign(viewer, { height: marks.height, width: marks.width });
    drawChannels(await captions);
  } catch (error) {
    viewer.gains = [];
    throw error;
  } finally {
    await loadPlotly();
    if (field === shownField) await drawMarks(viewAround("x" in place ? place : null, marks && 2.5 * pixels(RUN.context_um)));
    if (marks?.crowded) await reloadMarks();
    refreshSummary(0);
  }
}

async function reloadMarks() {
  const field = shownField, loaded = await ask("objects", { ...placeOf(field), window: viewWindow() });
  if (field.plate !== shownField.plate || field.field !== shownField.field) return;
  marks = loaded;
  await drawMarks();
}

function drawChoices() {
  const { plate, well } = shownField, siblings = inWell(shownField), distinct = values => [...new Set(values)].map(value => [value, value]);
  fillChoices(byId("plates"), distinct(FIELDS.map(field => field.plate)), () => openField({ plate: byId("plates").value }));
  fillChoices(byId("wells"), distinct(FIELDS.filter(field => field.plate === plate).map(field => field.well ?? "")), () => openField({ plate, well: byId("wells").value || null }));
  fillChoices(byId("fields"), siblings.map(({ field, counted }) => [field, counted ? field : `${field} (left out)`]), () => openField({ plate, field: byId("fields").value }));
  [byId("plates").value, byId("wells").value, byId("fields").value] = [plate, well ?? "", shownField.field];
  byId("well-choice").hidden = byId("choose-well").hidden = !well;
  byId("reason").textContent = shownField.reason ? `${shownField.counted ? "Flagged" : "Left out"}: ${shownField.reason}.` : "";
  for (const [id, fields, name] of [["choose-field", [shownField], "field"], ["choose-well", siblings, "well"]]) {
    const exclude = fields.some(field => field.counted);
    byId(id).textContent = `${exclude ? "Exclude" : "Bring back"} ${name}`;
    byId(id).disabled = fields.every(field => field.status !== "ok");
    // Undoing an exclusion does not also overrule a flag.
    const choices = fields.map(field => [field.plate, field.field, exclude, !exclude && !field.excluded]);
    byId(id).onclick = () => change(async () => {
      const before = await chosen({ choices });
      return () => chosen(before);
    });
  }
}

async function chosen(choices) {
  const before = await ask("choose", choices);
  await loadFields();
  drawChoices();
  return before;
}

function drawChannels(captions) {
  if (byId("channels").dataset.captions === String(captions) && viewer.gains.length) return;
  byId("channels").dataset.captions = captions;
  const rows = captions.map(caption => {
    const shown = element("input", { type: "checkbox", checked: true });
    const gain = element("input", { type: "range", min: -2, max: 3, step: 0.25, value: 0, ariaLabel: `Contrast of ${caption}` });
    return { row: element("label", {}, shown, caption, gain), gain: () => shown.checked * 2 ** (gain.value / (isSmear() ? 4 : 1)) };
  });
  const read = () => { viewer.gains = rows.map(({ gain }) => gain().toFixed(3)); };
  byId("channels").replaceChildren(...rows.map(({ row }) => row));
  byId("channels").onchange = () => { read(); drawViewer(); };
  read();
}

function markTraces(view) {
  const cells = rowsOf(marks.cells), parasites = rowsOf(marks.parasites), traces = [];
  const infected = cells.filter(cell => cell.infected), colours = new Map(infected.map((cell, n) => [`${cell.x} ${cell.y}`, HOST_COLOURS[isSmear() ? 0 : n % HOST_COLOURS.length]]));
  const colourOf = (x, y) => (x == null ? PINK : colours.get(`${x} ${y}`) ?? SKY);
  const radiusOf = parasite => pixels(marks.same_um[parasite.stage ?? ""] * (isSmear() ? 1.1 : 1.5));
  for (const [colour, some] of layers.cells ? grouped(cells, cell => colourOf(cell.x, cell.y)) : []) {
    const paths = some.map(cell => (isSmear() ? circle(cell, pixels((cell.diameter_um ?? 7.5) / 2), 20) : circle(cell, pixels(2.2), 4)));
    traces.push(outlines(paths, isSmear() && colour === SKY ? "rgba(0,114,178,0.45)" : colour, isSmear() ? 1 : 2.5));
  }
  for (const [colour, some] of layers.parasites ? grouped(parasites, one => (isSmear() ? "#00b578" : colourOf(one.host_x, one.host_y))) : []) {
    traces.push(outlines(some.map(one => circle(one, radiusOf(one))), colour, isSmear() ? 2 : 1.2));
    const links = some.filter(one => layers.links && !isSmear() && one.host_x != null).map(one => {
      const share = Math.min(radiusOf(one) / Math.hypot(one.host_x - one.x, one.host_y - one.y), 1);
      return [[one.x + share * (one.host_x - one.x), one.y + share * (one.host_y - one.y)], [one.host_x, one.host_y]];
    });
    traces.push({ ...outlines(links, colour, 0.8), opacity: 0.35 });
  }
  if (layers.parasites) {
    traces.push(outlines(parasites.filter(one => one.confirmed).map(one => circle(one, 1.2 * radiusOf(one))), "#00d08a"));
    // From afar the initials would hide the cells.
    const staged = parasites.filter(one => one.stage && view[2] - view[0] < 400 * radiusOf(one));
    const text = staged.map(one => one.stage[0].toUpperCase());
    const [x, y] = [staged.map(one => one.x + radiusOf(one)), staged.map(one => one.y - radiusOf(one))];
    traces.push({ type: "scatter", mode: "text", x, y, text, textposition: "top right", textfont: { color: "#004d33", size: 14, weight: 700 } });
    const removed = marks.decisions.filter(one => one.action === "remove" && !nearest(one.kind === "parasite" ? parasites : cells, one, 1));
    traces.push({ ...outlines(removed.flatMap(one => crossAt(one, pixels(1.6))), RED, 1), opacity: 0.7 });
  }
  if (carried) traces.push(outlines([circle(carried, 1.6 * radiusOf(carried))], "#fff", 2));
  const [edge, right, bottom] = [marks.frame_px, marks.width - 1 - marks.frame_px, marks.height - 1 - marks.frame_px];
  if (edge && layers.cells) traces.push(outlines([[[edge, edge], [right, edge], [right, bottom], [edge, bottom], [edge, edge]]], GREY, 1, "dash"));
  return traces;
}

function drawMarks(view = viewWindow()) {
  viewer.traces = marks ? markTraces(view) : [];
  const decisions = marks?.decisions ?? [];
  byId("decisions-heading").textContent = `Decisions in this field: ${decisions.length}`;
  byId("decisions").replaceChildren(...decisions.slice(-50).reverse().map(one => element(
    "li", {}, `${one.action} ${one.stage || one.kind} at ${whole(one.x)}, ${whole(one.y)}`,
    element("button", { onclick: () => change(async () => { await ask("undo", one); return () => ask("decide", one); }) }, "undo"),
  )));
  drawFigures();
  drawHint();
  return drawViewer(view);
}

function drawFigures(wide = wideFigures) {
  const { cells, infected, parasites } = marks?.counts ?? {};
  const figures = { [`${RUN.cell_kind}s`]: whole(cells), infected: whole(infected), parasites: whole(parasites), ...(wideFigures = wide) };
  byId("figures").replaceChildren(...Object.entries(figures).flatMap(([caption, value]) => [element("dt", {}, value), element("dd", {}, caption)]));
}

function nearest(rows, point, withinPx) {
  const away = row => Math.hypot(row.x - point.x, row.y - point.y);
  return rows.filter(row => away(row) <= (withinPx.call ? withinPx(row) : withinPx)).sort((a, b) => away(a) - away(b))[0];
}

const parasiteAt = (point, slackPx) => nearest(rowsOf(marks.parasites), point, one => Math.max(pixels(marks.same_um[one.stage ?? ""]), slackPx));
const decideAt = ({ x, y }, kind, action, more) => change(() => decided({ ...placeOf(shownField), x, y, kind, action, ...more }));

function toggle(kind, found, point) {
  return found ? decideAt(found, kind, "remove") : decideAt(point, kind, "add");
}

// `slackPx` is a few pixels of the screen, within which a click is on a mark however far the view is zoomed out.
const tools = () => ({
  l: ["changes nothing", "Drag to pan, and scroll to zoom.", () => {}],
  p: ["adds or removes a parasite", "Click a parasite to remove it, or a missed one to add it.", (point, slackPx) => toggle("parasite", parasiteAt(point, slackPx), point)],
  c: [`adds or removes a ${RUN.cell_kind}`, isSmear() ? "Click the middle of a cell." : "Click a nucleus.", (point, slackPx) => (
    toggle(RUN.cell_kind, nearest(rowsOf(marks.cells), point, Math.max(pixels(marks.same_um.cell), slackPx)), point)
  )],
  m: [`moves a parasite to another ${RUN.cell_kind}`, `Click the parasite and then its ${RUN.cell_kind}, or bare glass if it is free.`, (point, slackPx) => {
    const [parasite, cell] = [carried, nearest(rowsOf(marks.cells), point, Math.max(2 * pixels(marks.same_um.cell), slackPx)) ?? point];
    carried = parasite ? null : parasiteAt(point, slackPx);
    return parasite ? decideAt(parasite, "parasite", "confirm", { host_x: cell.x, host_y: cell.y }) : drawMarks();
  }],
  ...(isSmear() && { s: ["changes a stage", "Each click on a parasite gives the next stage.", (point, slackPx) => {
    const parasite = parasiteAt(point, slackPx), stage = RUN.stages[(RUN.stages.indexOf(parasite?.stage) + 1) % RUN.stages.length];
    return parasite && decideAt(parasite, "parasite", "confirm", { stage });
  }] }),
});
const chosenTool = () => tools()[document.querySelector("#tools :checked").value];

function drawHint() {
  const crowded = marks?.crowded && !marks.cells.x.length && viewWindow()[2] - viewWindow()[0] > WIDEST_FIRST_VIEW_PX / 4 ? " Zoom in to see the marks." : "";
  byId("hint").textContent = chosenTool()[1] + (marks?.frame_px ? " Hosts outside the dashed frame are not counted." : "") + crowded;
}

function setUpField() {
  const choices = Object.entries(tools()).map(([key, [text]]) => [key, element("input", { type: "radio", name: "tool", value: key, checked: key === "l" }), text]);
  const names = { parasites: "parasites", cells: `${RUN.cell_kind}s`, ...(!isSmear() && { links: "a line to each parasite's host" }) };
  const boxes = Object.entries(names).map(([layer, name]) => [element("input", { type: "checkbox", checked: true, onchange: event => { layers[layer] = event.target.checked; drawMarks(); } }), name]);
  byId("tools").replaceChildren(...choices.map(([key, input, text]) => element("label", {}, input, text, element("kbd", {}, key.toUpperCase()))));
  byId("tools").onchange = () => { carried = null; drawMarks(); };
  byId("layers").replaceChildren(...boxes.map(parts => element("label", {}, ...parts)), element("p", { className: "remark" }, element("kbd", {}, "H"), " hides or shows the marks, and the arrow keys turn the fields."));
  const turn = step => () => openField(placeOf(FIELDS[(FIELDS.indexOf(shownField) + step + FIELDS.length) % FIELDS.length]));
  keyListeners.field = { ...Object.fromEntries(choices.map(([key, input]) => [key, () => input.click()])), h: () => boxes.forEach(([box]) => box.click()), arrowright: turn(1), arrowleft: turn(-1) };
  viewer.onClick = (point, perPixel) => marks && lastChange.then(() => chosenTool()[2](point, 4 * perPixel));
  viewer.onMove = () => (marks?.crowded ? reloadMarks() : isSmear() ? drawMarks() : drawViewer());
  tabListeners.field = () => (shownField ? marks && reloadMarks() : openField({}));
  changeListeners.push(() => shownTab === "field" && marks && reloadMarks());
}
