// Learning from the decisions: first what would change, and then applying it.

function drawLesson(lesson) {
  const { answers, accepted, wrong_before: before, wrong_after: after } = lesson, paragraph = text => element("p", {}, text);
  const verdict = after < before ? ["good", "better"] : ["warning", after > before ? "worse" : "no better"], unchanged = !lesson.add && !lesson.remove;
  const examples = (action, heading) => (lesson[action] ? [
    element("h3", {}, heading), element("div", { className: "cards" }, ...lesson.examples[action].map(find => card(find, 6))),
  ] : []);
  byId("lesson").replaceChildren(
    element("p", {}, element("b", { className: `tag ${verdict[0]}` }, verdict[1]), ` Of your ${whole(answers)} answers (${whole(accepted)} yes), the first model gets ${whole(before)} wrong. The new one gets ${whole(after)} wrong, each when it has not learned from that answer.`),
    paragraph(`Beside the first counts, it adds ${whole(lesson.add)} parasites and removes ${whole(lesson.remove)}, in ${whole(lesson.fields)} fields. Your own decisions stand.${unchanged ? " It learns only what also holds for answers that it has not seen, so give it more." : ""}`),
    ...examples("add", "Some that it adds"), ...examples("remove", "Some that it removes"),
  );
  byId("apply").hidden = byId("model").hidden = false;
}

function setUpLearning() {
  const busy = (id, action) => {
    byId(id).onclick = async () => {
      byId(id).disabled = true;
      await action().finally(() => { byId(id).disabled = false; });
    };
  };
  busy("preview", async () => { await lastChange; drawLesson(await ask("preview")); });
  busy("apply", () => change(async () => {
    await ask("apply");
    byId("apply").hidden = true;
    return () => ask("unlearn");
  }));
  busy("unlearn", () => change(async () => { await ask("unlearn"); }));
  busy("save", () => change(async () => { await ask("save"); }));
}
