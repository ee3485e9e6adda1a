// The rows as they stand: jegal's results, at the threshold, under the person's edits.

const $ = (selector) => document.querySelector(selector);
const { key, form, recordings, frameRate, model, threshold } = JSON.parse($("#data").textContent);
const times = form.times.map(([column]) => column);
const [START, END] = [times[0], times.at(-1)];
const FRAME = 1 / frameRate;
const rounded = (seconds) => Math.round(seconds * 1000) / 1000;
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

// For each recording, `edits` holds the changed cells by the row's index, and `downloaded` holds
// the version that was last downloaded.
let work = { threshold, edits: recordings.map(() => ({})), downloaded: [] };
let isStored = true;
const undoable = [];

const version = (number) => JSON.stringify([work.threshold, work.edits[number]]);
const isUnsaved = (number) =>
  version(number) !== (work.downloaded[number] ?? JSON.stringify([threshold, {}]));
const isAccepted = (row) => row.verdict === form.accepted;

function load() {
  try {
    work = JSON.parse(localStorage.getItem(key)) ?? work;
  } catch {
    isStored = false;
  }
}

function store() {
  try {
    localStorage.setItem(key, JSON.stringify(work));
  } catch {
    isStored = false;
  }
}

function rowAt(number, index) {
  const { items, cells } = recordings[number];
  const { row = form.new_row, below, initial, box } = items[index] ?? {};
  const edits = work.edits[number][index];
  const automatic = (work.threshold === threshold && initial) || (row[form.score] < work.threshold && below);
  return { ...cells, ...row, ...(edits ?? automatic), threshold: work.threshold, index, box };
}

// From the word's start to its end, or else from the gesture's.
const spanOf = (row) => (form.spoken.length ? form.spoken : [START, END]).map((time) => row[time]);

function rowsOf(number) {
  const indexes = Object.keys({ ...recordings[number].items, ...work.edits[number] });
  const rows = indexes.map((index) => rowAt(number, Number(index)));
  return rows.sort((one, other) => spanOf(one)[0] - spanOf(other)[0]);
}

// Times for a gesture from `start` to `end`, with its apex in the middle.
function timesBetween(start, end) {
  const place = (time) => (time.endsWith("start") ? start : time.endsWith("end") ? end : (start + end) / 2);
  return Object.fromEntries(times.map((time) => [time, rounded(place(time))]));
}

// The times stay in order, and a gesture lasts at least a frame.
function timesMoved(row, column, seconds) {
  const value = rounded(clamp(seconds, column === END ? FRAME : 0, Infinity));
  const moved = {};
  times.forEach((time, place) => {
    const side = Math.sign(place - times.indexOf(column));
    moved[time] = side < 0 ? Math.min(row[time], value) : side > 0 ? Math.max(row[time], value) : value;
  });
  if (column === END) moved[START] = Math.min(moved[START], rounded(value - FRAME));
  else moved[END] = Math.max(moved[END], rounded(moved[START] + FRAME));
  return moved;
}

function edit(number, index, cells, isSameStep = false) {
  if (!isSameStep) undoable.push([number, index, work.edits[number][index]]);
  const row = rowAt(number, index);
  const edits = { ...work.edits[number][index], verdict: row.verdict, ...cells, corrected: true, reason: null };
  if (Object.keys(cells).some((column) => column !== "verdict" && cells[column] !== row[column])) {
    for (const measure of form.measures) edits[measure] = null;
  }
  work.edits[number][index] = edits;
  store();
}

function reset(number, index) {
  undoable.push([number, index, work.edits[number][index]]);
  delete work.edits[number][index];
  store();
}

// Returns the recording's number and the row's index.
function undo() {
  const [number, index, before] = undoable.pop();
  if (before) work.edits[number][index] = before;
  else delete work.edits[number][index];
  store();
  return [number, index];
}
