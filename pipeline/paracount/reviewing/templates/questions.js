// The gallery and the check: one large picture at a time, answered by keyboard.

const QUESTIONS_A_BATCH = 20, UPCOMING_SHOWN = 2;

function card(question, halfUm, className = "") {
  const image = element("img", { src: addressOf("crop", question, { at: [question.x, question.y] }), alt: question.field });
  // An image's failure says nothing, so ask why.
  image.onerror = () => fetch(addressOf("channels", question)).then(received, lost);
  const node = element("div", { className: `card ${className}`, title: `${question.plate} ${question.field}` }, image);
  node.style.setProperty("--half", `${(100 * halfUm) / RUN.context_um}%`);
  return node;
}

// `answers` are a key, a caption, and a function that saves the answer and gives what undoes it. `progress` gives a sentence.
function setUpQuestions(id, request, halfUm, answers, progress) {
  const part = name => byId(id).querySelector(`.${name}`), passed = [], cards = new WeakMap();
  let queue = [], fetching = null, exhausted = false;
  const cardOf = question => cards.get(question) ?? cards.set(question, card(question, halfUm)).get(question);

  async function fill() {
    const known = [...passed, ...queue].map(({ plate, field, x, y }) => [plate, field, x, y]);
    const more = await ask(request, { count: QUESTIONS_A_BATCH, passed: known }).finally(() => { fetching = null; });
    exhausted = !more.length;
    queue.push(...more);
    draw();
  }

  function draw() {
    if (queue.length < QUESTIONS_A_BATCH / 3 && !exhausted) fetching ??= fill();
    const shown = queue.slice(0, 6).map(cardOf).slice(0, 1 + UPCOMING_SHOWN);
    shown.forEach((node, n) => node.classList.toggle("asked", n === 0));
    part("cards").replaceChildren(...(shown.length ? shown : [exhausted ? "There is nothing more to ask." : "Choosing…"]));
  }

  function answer(save) {
    // Nobody can judge a picture that has not arrived.
    if (!queue.length || !cardOf(queue[0]).firstChild.naturalWidth) return;
    const question = queue.shift(), putBack = () => { queue.unshift(question); draw(); };
    passed.push(question);
    draw();
    change(async () => {
      const unsave = await save?.(question).catch(error => { putBack(); throw error; });
      return async () => { await unsave?.(); putBack(); };
    });
  }

  const keys = [
    ...answers.map(([key, caption, save]) => [key, caption, () => answer(save)]),
    [" ", "Cannot tell", () => answer(null)], ["u", "Undo", undo], ["o", "Open in its field", () => queue.length && openField(queue[0])],
  ];
  part("answers").replaceChildren(...keys.map(([key, caption, onclick]) => element("button", { onclick }, caption, " ", element("kbd", {}, key.trim().toUpperCase() || "Space"))));
  keyListeners[id] = Object.fromEntries(keys.map(([key, , action]) => [key, action]));
  const drawProgress = async () => { if (shownTab === id) part("progress").textContent = await progress(passed.length - queue.filter(one => passed.includes(one)).length); };
  changeListeners.push(drawProgress);
  // What was changed in another tab changes what is worth asking.
  tabListeners[id] = () => { queue = []; exhausted = false; draw(); drawProgress(); };
}

function setUpGallery() {
  const deciding = (action, stage = "") => question => decided({ ...question, kind: "parasite", action, stage });
  const stages = RUN.stages.map((stage, n) => [String(n + 1), stage, deciding("yes", stage)]);
  setUpQuestions("gallery", "questions", RUN.stages.length ? 6.5 : 5, [["y", "Yes", deciding("yes")], ["n", "No", deciding("remove")], ...stages], count => `${whole(count)} looked at. After about 100, press Learn.`);
}

function setUpCheck() {
  const judging = infected => async cell => {
    await ask("check", { cell, infected });
    return () => ask("check", { cell });
  };
  setUpQuestions("check", "cells_to_check", RUN.stages.length ? 7 : 12, [["y", "Infected", judging(true)], ["n", "Not infected", judging(false)]], async () => {
    const { judged, needed, figures } = await ask("check");
    const stated = name => `${name} ${percent(figures[name])}${interval(figures[`${name}_low`], figures[`${name}_high`], whole)}`;
    return `${whole(judged)} judged. ${figures ? `For infected cells, ${stated("precision")} and ${stated("recall")}, with 95% intervals.` : `Figures need about ${needed}, and 200 make them useful.`}`;
  });
}
