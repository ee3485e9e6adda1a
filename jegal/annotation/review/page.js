// The list, the editor, the keys and the pointer.

const MARGIN = 0.4; // seconds played on each side of a gesture
let [number, rows, chosen, dragged, isDrawDue] = [0, [], undefined, null, false];
const buttons = new Map(); // of the list, by the row's index
const timeInputs = document.querySelectorAll("#editor input");

const labelOf = (row) => row[form.text] || (row.hand === "both" ? "both hands" : `${row.hand} hand`);
const kindOf = (row) => (isAccepted(row) ? "accepted" : row.verdict.replace(" ", "-"));
const isListed = (row) => !$("#only").checked || isAccepted(row) || row === chosen;
const element = (tag, properties, ...children) => {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
};

function drawLater() {
  if (isDrawDue) return;
  isDrawDue = true;
  requestAnimationFrame(() => {
    isDrawDue = false;
    advance();
    const place = (player.now - view.start) / view.seconds;
    if (!dragged && (place < 0 || place > 1)) view.start = Math.max(0, player.now - view.seconds / 5);
    $("#clock").textContent = clockText(frameNow() * FRAME, 2);
    drawScreen(chosen);
    drawTimeline(rows, chosen);
    drawOverview(rows);
    if (player.until !== null) drawLater();
  });
}

// A new line at each change of person, and every quarter of a minute.
function makeList() {
  const lines = new DocumentFragment();
  let line, last;
  buttons.clear();
  for (const row of rows) {
    const [start] = spanOf(row), group = `${row.person} ${Math.floor(start / 15)}`;
    if (group !== last) {
      line = element("span", { dir: "auto" });
      lines.append(element("p", {}, element("small", {}, `${clockText(Math.floor(start))} ${row.person ?? "unknown"}`), line));
    }
    last = group;
    buttons.set(row.index, line.appendChild(element("button", { tabIndex: -1, onclick: () => choose(row.index) })));
  }
  $("#list").replaceChildren(lines);
}

function show(index = chosen?.index) {
  rows = rowsOf(number);
  chosen = rows.find((row) => row.index === index);
  if (rows.map((row) => row.index).join() !== [...buttons.keys()].join()) makeList();
  const counts = new Map([[form.accepted, [0, "accepted"]]]);
  for (const row of rows) {
    const button = buttons.get(row.index), className = kindOf(row) + (row.corrected ? " corrected" : "");
    // Writing only what has changed keeps the list of an hour's words quick.
    if (button.className !== className) button.className = className;
    if (button.textContent !== labelOf(row)) button.textContent = labelOf(row);
    button.toggleAttribute("hidden", !isListed(row));
    button.ariaCurrent = row === chosen ? "true" : null;
    counts.set(row.verdict, [(counts.get(row.verdict)?.[0] ?? 0) + 1, kindOf(row)]);
  }
  for (const line of $("#list").children) line.toggleAttribute("hidden", !line.querySelector("button:not([hidden])"));
  counts.set("corrected", [rows.filter((row) => row.corrected).length, "corrected"]);
  const legend = [...counts].map(([name, [count, kind]]) => element("span", { className: `item ${kind}` }, `${name}: ${count}`));
  $("#counts").replaceChildren(...legend);
  $("#slider").value = work.threshold;
  if (document.activeElement !== $("#threshold")) $("#threshold").value = work.threshold;
  const kept = isStored ? "Kept in this browser, but not" : "This browser keeps nothing. Not";
  $("#saved").textContent = recordings.some((_, each) => isUnsaved(each)) ? `${kept} downloaded yet` : "";
  showEditor();
  drawLater();
}

function showEditor() {
  const row = chosen ?? {};
  $("#editor").disabled = !chosen;
  $("#title").textContent = chosen ? `${labelOf(row)} · ${row.person ?? "unknown"}` : `Choose a ${form.noun}`;
  for (const button of document.querySelectorAll("[data-column]")) {
    button.ariaPressed = row[button.dataset.column] === button.value;
  }
  for (const input of timeInputs) input.value = row[input.name] ?? "";
  const known = form.details.filter((column) => row[column] != null);
  const shown = (value) => (typeof value === "number" ? Number(value.toFixed(2)) : value);
  $("#details").textContent = known.map((column) => `${column.replaceAll("_", " ")}: ${shown(row[column])}`).join(" · ");
}

function openRecording(next) {
  player.recording = recordings[(number = $("#recording").selectedIndex = next)];
  $("#recording").title = player.recording.cells.video;
  Object.assign(view, { start: player.recording.start, lane: null });
  buttons.clear();
  $("#list").replaceChildren();
  pause(0);
  show(null);
}

function choose(index) {
  view.lane = null;
  show(index);
  if (!chosen) return;
  const edges = [...spanOf(chosen), chosen[START], chosen[END]].filter((time) => time != null);
  const [first, last] = [Math.min(...edges) - MARGIN, Math.max(...edges) + MARGIN];
  if (first < view.start || last > view.start + view.seconds) {
    view.start = Math.max(0, Math.min(first, (first + last - view.seconds) / 2));
  }
  buttons.get(index).scrollIntoView({ block: "nearest" });
  $("#lanes").scrollTop = laneOf(chosen) * LANE - LANE;
  play(first, last);
}

// To the next or previous row, and past the last one to the next recording.
function step(by) {
  let listed = rows.filter(isListed), row = chosen ? listed[listed.indexOf(chosen) + by] : listed.at(by > 0 ? 0 : -1);
  while (!row && recordings[number + by]) {
    openRecording(number + by);
    row = rows.filter(isListed).at(by > 0 ? 0 : -1);
  }
  if (row) choose(row.index);
}

// A word for which no gesture was found starts with its own times.
const withTimes = (row) => (row[START] == null ? timesBetween(spanOf(row)[0], Math.max(spanOf(row)[1], spanOf(row)[0] + FRAME)) : {});

function change(cells, isSameStep) {
  edit(number, chosen.index, { ...(cells.verdict === form.accepted && withTimes(chosen)), ...cells }, isSameStep);
  show();
}

// Whoever places a gesture's edge says that there is one.
const move = (column, seconds, isSameStep) =>
  change({ verdict: form.accepted, ...timesMoved({ ...chosen, ...withTimes(chosen) }, column, seconds) }, isSameStep);

function add() {
  const { people, end } = player.recording, start = Math.min(frameNow() * FRAME, end - FRAME);
  const index = rows.reduce((last, row) => Math.max(last, row.index), -1) + 1;
  edit(number, index, { person: people[view.lane] ?? chosen?.person ?? people[0], ...timesBetween(start, Math.min(start + 0.8, end)) });
  pause();
  show(index);
}

function zoom(factor) {
  const seconds = clamp(view.seconds * factor, 1.25, 320);
  Object.assign(view, { seconds, start: Math.max(0, player.now - seconds / 2) });
}

const actions = {
  " ": () => (player.until === null ? play(player.now < player.recording.end ? player.now : 0, Infinity) : pause()),
  arrowleft: () => pause((frameNow() - 1) * FRAME),
  arrowright: () => pause((frameNow() + 1) * FRAME),
  arrowup: () => step(-1),
  arrowdown: () => step(1),
  enter: () => choose(chosen?.index),
  z: () => {
    if (!undoable.length) return;
    const [edited, index] = undo();
    if (edited !== number) openRecording(edited);
    choose(index);
  },
  0: () => {
    if (chosen) reset(number, chosen.index);
    show();
  },
  "+": () => zoom(0.5),
  "-": () => zoom(2),
};
if (form.new_row) actions.n = add;
for (const [column, value, key] of form.choices) actions[key] = () => chosen && change({ [column]: value });
for (const [column, , key] of form.times.filter(([, , key]) => key)) actions[key] = () => chosen && move(column, frameNow() * FRAME);

document.onkeydown = (event) => {
  const { target } = event, key = event.key.toLowerCase();
  const isShortcut = (event.ctrlKey || event.metaKey || event.altKey) && key !== "z";
  const isOwnKey = target.matches("input[type=number], input[type=range], select") ||
    (target.matches("button, input, summary") && (key === " " || key === "enter"));
  if (target.matches("input[type=number]") && (key === "enter" || key === "escape")) return target.blur();
  if (isShortcut || isOwnKey || !Object.hasOwn(actions, key)) return;
  event.preventDefault();
  actions[key]();
  drawLater();
};
document.onclick = ({ target, detail }) => {
  actions[target.closest("[data-key]")?.dataset.key]?.();
  // After a click, the keys are the page's again.
  if (detail && document.activeElement.matches("button, summary, input:not([type=number])")) document.activeElement.blur();
  drawLater();
};

const onFrame = (seconds) => Math.round(seconds * frameRate) * FRAME;
$("#timeline").onpointerdown = (event) => {
  const { seconds, row, edge } = pointed(event, rows, chosen);
  view.lane = Math.floor((event.offsetY - RULER) / LANE);
  event.target.setPointerCapture(event.pointerId);
  dragged = { edge, hasMoved: false };
  pause(onFrame(seconds));
  show(row?.index);
};
$("#timeline").onpointermove = (event) => {
  const { seconds, edge } = pointed(event, rows, chosen);
  event.target.style.cursor = dragged?.edge || edge ? "ew-resize" : "";
  if (!dragged) return;
  pause(onFrame(seconds));
  if (dragged.edge) move(dragged.edge, player.now, dragged.hasMoved);
  dragged.hasMoved = true;
  drawLater();
};
$("#timeline").onlostpointercapture = () => (dragged = null);
$("#overview").onpointerdown = ({ offsetX, target }) => {
  const { start, end } = player.recording;
  pause(onFrame(start + ((end - start) * offsetX) / target.clientWidth));
  zoom(1);
  drawLater();
};

for (const input of timeInputs) {
  input.onchange = () => (input.value ? move(input.name, input.valueAsNumber) : showEditor());
}
$("#threshold").oninput = $("#slider").oninput = ({ target }) => {
  if (!Number.isFinite(target.valueAsNumber)) return;
  work.threshold = target.valueAsNumber;
  store();
  show();
};
$("#only").onchange = () => show();
$("#slow").onchange = ({ target }) => (video.playbackRate = player.rate = target.checked ? 0.5 : 1);
$("#recording").onchange = ({ target }) => {
  openRecording(target.selectedIndex);
  target.blur();
};
$("#csv").onclick = () => {
  const name = recordings.length > 1 ? form.command : recordings[0].name;
  download(`${name}.corrected.csv`, csvFile(), recordings.keys());
  show();
};
// An ELAN file holds one recording: the open one, and each other with changes to save.
$("#elan").onclick = async () => {
  for (const each of [number, ...recordings.keys()].filter((each, place) => !place || (each !== number && isUnsaved(each)))) {
    download(`${recordings[each].name}.corrected.eaf`, elanFile(each), [each]);
    show();
    await new Promise((done) => setTimeout(done, 200)); // browsers drop downloads that come faster
  }
};

video.onerror = video.onloadedmetadata = window.onresize = drawLater;
video.ontimeupdate = advance; // a hidden tab draws nothing, and must still stop
window.onbeforeunload = (event) => {
  if (recordings.some((_, each) => isUnsaved(each))) event.preventDefault();
};
window.onstorage = () => { // the same page in another tab
  load();
  show();
};

const scores = recordings.flatMap(({ items }) => items.map(({ row }) => row[form.score] ?? 0));
$("#slider").max = Math.ceil(scores.reduce((most, score) => Math.max(most, score), threshold) + 0.01);
$("#recording").append(...recordings.map(({ name }) => new Option(name)));
load();
openRecording(0);
