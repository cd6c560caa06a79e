// Start the page.

(async () => {
  showTab("overview");
  await loadFields();
  document.title = `${RUN.name} · paracount review`;
  byId("run-name").textContent = RUN.name;
  [setUpField, setUpGallery, setUpCheck, setUpLearning].forEach(setUp => setUp());
  for (const button of document.querySelectorAll("nav button")) button.onclick = () => { button.blur(); showTab(button.dataset.tab); };
  byId("undo").onclick = undo;
  byId("moved").onsubmit = async event => {
    event.preventDefault();
    await ask("locate", { ...placeOf(shownField ?? FIELDS.find(field => field.status === "ok")), path: byId("moved-to").value.trim() });
    byId("moved").hidden = true;
    say("");
    await (shownTab === "field" ? openField(placeOf(shownField)) : showTab(shownTab));
  };
  addEventListener("message", ({ source, data }) => {
    if (source !== byId("report").contentWindow) return;
    byId("report").blur(); // The keys would go on reaching the hidden frame.
    focus();
    openField(data);
  });
  // Another tab may have changed things.
  document.addEventListener("visibilitychange", () => document.hidden || change(loadFields));
  byId("report").addEventListener("load", loadPlotly);
  changeListeners.push(() => refreshSummary());
  refreshSummary(0);
})();
