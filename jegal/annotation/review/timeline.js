// The seconds around the moment on screen, with a lane for each person, and the whole recording.

const [RULER, LANE, WORDS] = [18, form.spoken.length ? 52 : 34, form.spoken.length ? 20 : 0]; // pixels
const NAMES = 64; // pixels at the left
const view = { start: 0, seconds: 10, lane: null }; // `lane` is the one last clicked
const COLOURS = { [form.accepted]: "#ffb999", "cannot tell": "#d3c9f7" };
const clockText = (seconds, digits = 0) =>
  `${Math.floor(seconds / 60)}:${(seconds % 60).toFixed(digits).padStart(digits ? 3 + digits : 2, "0")}`;
const laneOf = (row) => player.recording.people.indexOf(row.person ?? "unknown");

function drawTimeline(rows, chosen) {
  const { people } = player.recording;
  $("#timeline").style.height = `${RULER + LANE * people.length}px`;
  const [pen, width, height] = penOf($("#timeline"));
  const x = (seconds) => NAMES + ((seconds - view.start) / view.seconds) * (width - NAMES);
  const fill = (colour, ...box) => Object.assign(pen, { fillStyle: colour }).fillRect(...box);
  const write = (text, left, top, room) => {
    pen.fillStyle = "#1c2127";
    if (pen.measureText(text).width < 1.4 * room) pen.fillText(text, left + 3, top + 13, room - 4);
  };
  const block = (colour, start, end, top, tall, row) => {
    fill(colour, x(start), top, Math.max(1, x(end) - x(start) - 1), tall);
    if (row.corrected) fill("#1a7f37", x(start), top + tall - 3, x(end) - x(start) - 1, 3);
    if (row === chosen) pen.strokeRect(x(start), top, x(end) - x(start), tall);
  };
  Object.assign(pen, { font: "12px system-ui", strokeStyle: "#0b6bcb", lineWidth: 2 });
  people.forEach((_, lane) => fill("#f3f5f7", 0, RULER + lane * LANE, width, LANE - 2));
  const step = Math.ceil(view.seconds / 15);
  for (let second = Math.ceil(view.start / step) * step; x(second) < width; second += step) {
    fill("#d5dae0", x(second), 0, 1, height);
    write(clockText(second), x(second), 0, 99);
  }
  // The chosen row is drawn last, as neighbouring words can share one gesture.
  for (const row of [...rows.filter((row) => row !== chosen), ...(chosen ? [chosen] : [])]) {
    const [start, end] = spanOf(row), top = RULER + laneOf(row) * LANE + 2;
    if (x(Math.max(end, row[END])) < 0 || x(Math.min(start, row[START] ?? start)) > width) continue;
    if (WORDS) {
      block(COLOURS[row.verdict] ?? "#e1e5ea", start, end, top, WORDS - 2, row);
      write(labelOf(row), x(start), top, x(end) - x(start));
    }
    if (row[START] == null || (WORDS && !isAccepted(row) && row !== chosen)) continue;
    const tall = LANE - WORDS - 6;
    block(COLOURS[row.verdict] ?? "#b9c1ca66", row[START], row[END], top + WORDS, tall, row);
    if (!isAccepted(row)) continue;
    const inner = times.slice(1, -1).map((time) => x(row[time]));
    fill("#e8590c55", inner[0], top + WORDS, inner.at(-1) - inner[0], tall);
    fill("#a63c00", inner[inner.length >> 1] - 1, top + WORDS + tall / 2, 2, tall / 2);
    write(labelOf(row), x(row[START]), top + WORDS, x(row[END]) - x(row[START]));
  }
  fill("white", 0, 0, NAMES, height);
  people.forEach((person, lane) => write(person, -3, RULER + (lane + 0.5) * LANE - 10, NAMES));
  fill("#d1242f", x(player.now) - 1, 0, 2, height);
}

function drawOverview(rows) {
  const [pen, width, height] = penOf($("#overview"));
  const { start, end } = player.recording;
  const fill = (colour, from, to, top = 0) => {
    pen.fillStyle = colour;
    pen.fillRect(((from - start) / (end - start)) * width, top, Math.max(1, ((to - from) / (end - start)) * width), height);
  };
  fill("#f3f5f7", start, end);
  fill("#cfe2f7", view.start, view.start + view.seconds);
  for (const row of rows) {
    if (isAccepted(row)) fill("#f08c5a", row[START], row[END], 6);
    if (row.corrected) fill("#1a7f37", ...spanOf(row), height - 4);
  }
  fill("#d1242f", player.now, player.now);
}

// What lies under the pointer: a time, perhaps a row, and perhaps an edge of its gesture.
function pointed({ offsetX, offsetY }, rows, chosen) {
  const perPixel = view.seconds / ($("#timeline").clientWidth - NAMES);
  const seconds = view.start + (offsetX - NAMES) * perPixel;
  const own = [chosen, ...rows].filter((row) => row && laneOf(row) === Math.floor((offsetY - RULER) / LANE));
  const holds = ([start, end]) => start <= seconds && seconds < end;
  if ((offsetY - RULER) % LANE < WORDS) return { seconds, row: own.find((row) => holds(spanOf(row))) };
  const shown = own.filter((row) => row[START] != null && (!WORDS || isAccepted(row) || row === chosen));
  for (const row of shown) {
    const edge = [START, END].find((edge) => Math.abs(row[edge] - seconds) < 5 * perPixel);
    if (edge) return { seconds, row, edge };
  }
  return { seconds, row: shown.find((row) => holds([row[START], row[END]])) };
}
