const LISTED_ROWS = 300;
const album = JSON.parse(document.getElementById("album").textContent), dialog = document.querySelector("dialog");
const viewer = new Viewer(dialog.querySelector(".viewer")), part = (name) => document.getElementById(`view-${name}`);
let shown;

function sides() {
  const { tiles } = album.comparisons[shown];
  return [tiles[0], tiles[part("arm").value || 0]].map(([name, note, stack]) => ({ name, note, source: album.stacks[stack].source }));
}

/** Open a comparison with R1 on the left, and the tile numbered `side` on the right. */
function view(index, side = 1) {
  const comparison = album.comparisons[index];
  if (!comparison) return;
  shown = index;
  part("title").textContent = comparison.title;
  part("caption").textContent = comparison.caption;
  part("arm").replaceChildren(...comparison.tiles.slice(1).map(([name], other) => new Option(name, other + 1)));
  part("arm").value = clamp(side, 1, comparison.tiles.length - 1);
  part("arm").hidden = comparison.tiles.length < 3;
  part("previous").disabled = index === 0;
  part("next").disabled = index === album.comparisons.length - 1;
  if (!dialog.open) dialog.showModal();
  viewer.show({ ...album.stacks[comparison.tiles[0][2]], ...comparison }, sides());
}

const step = (by) => () => view(shown + by, Number(part("arm").value));
part("previous").onclick = step(-1);
part("next").onclick = step(1);
part("close").onclick = () => dialog.close();
part("arm").onchange = () => {
  viewer.load(sides());
  part("close").focus(); // or the list would keep the arrow keys
};
document.onkeydown = (event) => void (dialog.open && viewer.key(event, { arrowleft: step(-1), arrowright: step(1) }));

document.onclick = ({ target }) => {
  const opener = target.closest("[data-open]");
  if (opener) view(Number(opener.dataset.open), Number(opener.dataset.side ?? 1));
  if (target.dataset.copy) {
    // Copying a selection keeps a table a table, in Word and in Excel.
    getSelection().selectAllChildren(document.getElementById(target.dataset.copy));
    document.execCommand("copy");
  }
};

for (const heading of document.querySelectorAll("h1, h2[id]")) {
  const link = Object.assign(document.createElement("a"), { href: `#${heading.id}` });
  link.textContent = heading.dataset.short ?? heading.textContent;
  document.querySelector(".contents").append(link);
}

/** Thousands of rows take seconds to lay out, so a list shows only the first that match its search box. */
function filter(list) {
  const words = list.querySelector("input").value.toLowerCase().split(/\s+/);
  let found = 0;
  for (const row of list.querySelector("tbody").rows) {
    const text = [...row.cells].slice(0, 4).map((cell) => cell.textContent.toLowerCase()).join(" ");
    row.classList.toggle("unlisted", !words.every((word) => text.includes(word)) || ++found > LISTED_ROWS);
  }
  list.querySelector("output").value = found > LISTED_ROWS ? `The first ${LISTED_ROWS} of ${found} are shown.` : "";
}

for (const list of document.querySelectorAll(".findings")) {
  list.querySelector("summary").onclick = list.oninput = () => filter(list);
}

// In print the lists are open. They can fill many pages, so they go last.
const lists = document.getElementById("lists"), afterLists = lists?.nextElementSibling;
if (lists) {
  window.onbeforeprint = () => {
    lists.querySelectorAll("details:not(.other)").forEach((list) => (list.open = true));
    document.querySelector("main").append(lists);
  };
  window.onafterprint = () => afterLists.before(lists);
}
