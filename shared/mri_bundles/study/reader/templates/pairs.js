const viewer = new Viewer(document.querySelector(".viewer")), welcome = document.querySelector("dialog");
const gradeButtons = [...document.querySelectorAll("[data-grade]")], pairButtons = [...document.querySelectorAll("nav button")];
const element = (id) => document.getElementById(id);
let reader, work; // `work` is one reader's: the pair that they are `at`, their `answers` by pair, and whether those are `saved`

const storageKey = () => `mri-bundles ${SET} ${reader}`;
const answerTo = (pair) => (work.answers[pair.name] ??= { grade: "", comment: "" });

function start(name) {
  reader = sessionStorage[SET] = localStorage[SET] = name;
  work = JSON.parse(localStorage.getItem(storageKey())) ?? { at: 0, answers: {}, saved: false };
  go(work.at);
}

function go(index) {
  if (!PAIRS[index]) return;
  const pair = PAIRS[(work.at = index)];
  viewer.show(pair, [..."AB"].map((name, side) => ({ name, note: "", source: pair.source, first: side * pair.shape[0] })));
  element("comment").value = answerTo(pair).comment;
  update();
}

function answer(change) {
  Object.assign(answerTo(PAIRS[work.at]), change);
  work.saved = false;
  update();
}

function update() {
  localStorage.setItem(storageKey(), JSON.stringify(work));
  const grades = PAIRS.map((pair) => answerTo(pair).grade), graded = grades.filter(Boolean).length;
  const due = graded === PAIRS.length && !work.saved;
  element("place").textContent = `Pair ${work.at + 1} of ${PAIRS.length}`;
  element("pair").textContent = PAIRS[work.at].name;
  element("previous").disabled = work.at === 0;
  element("next").disabled = work.at === PAIRS.length - 1;
  element("save").classList.toggle("due", due);
  element("progress").textContent = `${reader}: ${graded} of ${PAIRS.length} graded. `
    + (work.saved ? "The file is in your downloads." : due ? "Now save your grades." : "");
  for (const button of gradeButtons) button.ariaPressed = button.dataset.grade === grades[work.at];
  pairButtons.forEach((button, index) => {
    button.classList.toggle("graded", Boolean(grades[index]));
    button.ariaCurrent = index === work.at;
  });
}

function save() {
  // An apostrophe keeps a spreadsheet from running a comment as a formula. `kappa` takes it off again.
  const cell = (text) => `"${text.replace(/^'*\s*[=+\-@]/, "'$&").replaceAll('"', '""')}"`;
  const rows = PAIRS.map((pair) => [pair.name, answerTo(pair).grade, answerTo(pair).comment, reader].map(cell).join(","));
  const file = new Blob(["\ufeff", ["pair,grade,comment,reader", ...rows, ""].join("\r\n")], { type: "text/csv" });
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: `grades ${SET} ${reader}.csv` }).click();
  work.saved = true;
  update();
}

function greet() {
  element("reader").value = reader ?? localStorage[SET] ?? "";
  welcome.showModal();
}

for (const button of gradeButtons) button.onclick = () => answer({ grade: button.dataset.grade });
pairButtons.forEach((button, index) => (button.onclick = () => go(index)));
element("previous").onclick = () => go(work.at - 1);
element("next").onclick = () => go(work.at + 1);
element("comment").oninput = (event) => answer({ comment: event.target.value });
element("comment").onkeydown = (event) => void (event.key === "Escape" && event.target.blur());
element("save").onclick = save;
element("help").onclick = greet;
welcome.onsubmit = () => {
  element("reader").blur(); // or it would keep the next keys
  start(element("reader").value.trim());
};
welcome.onclose = () => reader ?? greet();
document.onkeydown = (event) => {
  if (welcome.open) return;
  const grading = Object.fromEntries(gradeButtons.map((button, index) => [index + 1, () => button.click()]));
  viewer.key(event, { ...grading, arrowleft: () => go(work.at - 1), arrowright: () => go(work.at + 1) });
};
// Without this, a second tab of the same reader would overwrite the first one's grades.
window.onstorage = (event) => {
  if (event.key !== storageKey()) return;
  work = { ...JSON.parse(event.newValue), at: work.at };
};

// A reload continues at once. A page opened afresh asks who is reading, since readers may share a computer.
if (sessionStorage[SET]) start(sessionStorage[SET]);
else greet();
