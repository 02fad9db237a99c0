// What the pointer, the keyboard and the menus do.

const controls = byId("controls").elements;
const view = {};
// A pin is { side, token, labels }. It names a token and its sentence, so it outlasts a change of unit or of kind.
let pin = null;
let touched = null; // The token that has the focus, or the cell that was tapped.

/** The pin as a choice in the open view, or null if its sentence is not shown there. */
function pinned() {
  if (!pin) return null;
  const side = [pin.side, "query", "key"].find((side) => String(view.kind[side].tokens) === pin.labels);
  return side ? { side, index: view.unit === "words" ? view.kind[side].groups[pin.token] : pin.token } : null;
}

function pinAt(choice) {
  const side = choice && view.kind[choice.side];
  const token = choice && (view.unit === "words" ? side.groups.indexOf(choice.index) : choice.index);
  pin = side?.tokens[token] === undefined ? null : { side: choice.side, token, labels: String(side.tokens) };
  touched = null;
  settle();
}

/** Shows what stays when the pointer is elsewhere, and keeps the view for a reload. */
function settle() {
  const choice = pinned();
  drawPin(choice);
  drawChoice(view, choice ?? touched);
  const { name: kind, unit, layer, head } = view;
  remember({ kind, unit, layer, head, pin: choice && `${choice.side}-${choice.index}` });
}

function openKind(layer, head) {
  view.name = byId("controls").querySelector("[name=kind]:checked").value;
  view.kind = DATA.kinds[view.name];
  view.unit = controls.unit.value;
  touched = null;
  controls.layer.replaceChildren(...[...Array(view.kind.layers).keys()].map((at) => new Option(at)));
  controls.head.replaceChildren(...headsOf(view.kind).map((at) => new Option(at)));
  drawOverview(view);
  drawTokens(view);
  openHead(layer, head);
  drawMask(view);
  fitHeatMap(view);
}

/** A layer that this kind does not have becomes its last, and such a head the mean. */
function openHead(layer, head) {
  view.layer = [...Array(view.kind.layers).keys()].find((at) => `${at}` === `${layer}`) ?? view.kind.layers - 1;
  view.head = headsOf(view.kind).find((at) => `${at}` === `${head}`) ?? "mean";
  view.map = mapOf(view.kind, view.layer, view.head, view.unit);
  controls.layer.value = view.layer;
  controls.head.value = view.head;
  drawHead(view);
  settle();
}

/** A group of buttons is one stop for Tab, and the arrow keys move within it. */
function moveWithArrows(group, rowLength, onMove) {
  group.addEventListener("keydown", (event) => {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const buttons = [...group.querySelectorAll("button")];
    const [at, row] = [buttons.indexOf(event.target), rowLength()];
    const places = { ArrowLeft: at - 1, ArrowRight: at + 1, ArrowUp: at - row, ArrowDown: at + row };
    const place = { ...places, Home: 0, End: buttons.length - 1 }[event.key];
    if (place === undefined) return;
    event.preventDefault();
    buttons[place]?.focus();
    onMove?.(document.activeElement);
  });
}

byId("controls").addEventListener("change", ({ target }) => {
  const open = target.type === "radio" ? openKind : openHead;
  open(controls.layer.value, controls.head.value);
});

// Safari does not focus a button that is clicked, so both events count.
for (const type of ["focusin", "click"]) {
  byId("overview").addEventListener(type, ({ target }) => {
    const button = target.closest("button");
    if (button) openHead(button.dataset.layer, button.dataset.head);
  });
}
moveWithArrows(byId("overview"), () => view.kind.heads + 1);

for (const list of document.querySelectorAll(".tokens")) {
  const tokenOf = (button) => ({ side: list.dataset.side, index: Number(button.value) });
  const onToken = (type, act) =>
    list.addEventListener(type, ({ target }) => target.closest("button") && act(target.closest("button")));
  onToken("focusin", (button) => {
    for (const other of list.children) other.tabIndex = other === button ? 0 : -1;
    touched = tokenOf(button);
    settle();
  });
  onToken("click", (button) => pinAt(button.ariaPressed === "true" ? null : tokenOf(button)));
  onToken("mouseover", (button) => IS_TOUCH || drawChoice(view, tokenOf(button)));
  list.addEventListener("mouseleave", settle);
  moveWithArrows(list, () => 1, (button) => pinAt(tokenOf(button)));
}

function cellAt({ clientX, clientY }) {
  const box = byId("cells").getBoundingClientRect();
  const place = (share, count) => Math.max(0, Math.min(count - 1, Math.floor(share * count)));
  const index = place((clientY - box.top) / box.height, view.map.rows);
  return { side: "query", index, column: place((clientX - box.left) / box.width, view.map.columns) };
}
byId("cells").addEventListener("mousemove", (event) => drawChoice(view, cellAt(event)));
byId("cells").addEventListener("click", (event) => drawChoice(view, (touched = cellAt(event))));
byId("cells").addEventListener("mouseleave", settle);

addEventListener("keydown", ({ key }) => key === "Escape" && pinAt(null));
addEventListener("scroll", keepColumnsInSight);
addEventListener("resize", () => fitHeatMap(view));
addEventListener("themechange", () => {
  drawOverview(view);
  drawHead(view);
});

const start = { ...DATA.start, ...remembered() };
const [side, index] = (start.pin ?? "").split("-");
const kind = Object.hasOwn(DATA.kinds, start.kind) ? start.kind : DATA.start.kind;
byId("controls").querySelector(`[name=kind][value=${kind}]`).checked = true;
controls.unit.value = start.unit === "words" ? "words" : "tokens";
openKind(start.layer, start.head);
if (["query", "key"].includes(side)) pinAt({ side, index: Number(index) });
