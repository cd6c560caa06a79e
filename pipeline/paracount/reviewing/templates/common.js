// Talking to the server, the tabs, and undoing.

let RUN = null, shownTab = null, reportIsStale = true, lastChange = Promise.resolve();
const tabListeners = {}, keyListeners = {}, changeListeners = [], undoable = [];

async function received(response) {
  if (response.ok) return response.json();
  const { error, moved } = await response.json().catch(() => ({ error: `The server answered ${response.status}. Its terminal may say why.` }));
  byId("moved").hidden = !moved;
  throw new Error(error);
}

const lost = () => { throw new Error("The server has stopped, so this was not saved. Run `paracount review` again, and open the address that it prints."); };
const ask = (request, members = {}) => fetch(request, { method: "POST", body: JSON.stringify(members) }).then(received, lost);
const addressOf = (kind, { plate, field }, more = {}) => `${kind}?${new URLSearchParams({ plate, field, ...more })}`;

function say(text) {
  byId("message").hidden = !text;
  byId("message").textContent = text && text[0].toUpperCase() + text.slice(1);
}

addEventListener("unhandledrejection", event => {
  event.preventDefault();
  say(event.reason.message);
});

// Changes reach the server in the order in which they were made. `action` gives the function that undoes it, if any.
function change(action) {
  const done = lastChange.then(action).then(undo => {
    say("");
    if (undo) undoable.push(undo);
    byId("undo").disabled = !undoable.length;
    reportIsStale = true;
    return Promise.all(changeListeners.map(listener => listener()));
  });
  lastChange = done.catch(() => {});
  return done;
}

const undo = () => change(async () => {
  await undoable.at(-1)?.();
  undoable.pop();
});

async function decided(decision) {
  const saved = await ask("decide", decision);
  return () => ask("undo", saved);
}

// The run's figures cost more than a field's, so they wait for a pause between clicks.
let summaryTimer = null;
function refreshSummary(delayMs = 250) {
  clearTimeout(summaryTimer);
  summaryTimer = setTimeout(async () => {
    const summary = await ask("summary", shownField ? { plate: shownField.plate, field: shownField.field } : {});
    byId("headline").textContent = byId("headline").title = summary.headline;
    byId("saved").textContent = summary.decisions ? `${whole(summary.decisions)} saved` : "";
    byId("unlearn").hidden = !summary.learned;
    drawFigures(summary.figures);
  }, delayMs);
}

function showTab(name) {
  shownTab = name;
  for (const button of document.querySelectorAll("nav button")) button.ariaCurrent = button.dataset.tab === name;
  for (const tab of document.querySelectorAll(".tab")) tab.hidden = tab.id !== name;
  return tabListeners[name]?.();
}

tabListeners.overview = () => {
  if (reportIsStale) byId("report").src = "report";
  reportIsStale = false;
};

addEventListener("keydown", event => {
  if (event.target.matches("input[required]") || event.altKey) return;
  const withControl = event.ctrlKey || event.metaKey, key = event.key.toLowerCase();
  const action = key === (withControl ? "z" : "u") ? undo : withControl ? null : keyListeners[shownTab]?.[key];
  if (!action) return;
  event.preventDefault();
  if (!event.repeat) action();
});
