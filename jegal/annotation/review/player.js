// One clock for a recording. It follows the video or sound where there is one, and runs by itself
// elsewhere. Skeletons and the person's box are drawn over it.

const video = $("video");
const player = { recording: null, piece: null, now: 0, until: null, rate: 1, tick: 0 };
const MISSING = -32768;

const bytes = (base64) => {
  const text = atob(base64), content = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) content[at] = text.charCodeAt(at);
  return content;
};
const frameNow = () => Math.floor(player.now * frameRate + 0.01);
const pieceNow = (pieces) => pieces?.find(({ start, end }) => start <= player.now && player.now < end);

function seek(seconds) {
  const { start, end, media } = player.recording;
  player.now = clamp(seconds, start, end);
  const piece = pieceNow(media) ?? (player.now === end && media?.at(-1)?.end === end ? media.at(-1) : undefined);
  if (piece && piece !== player.piece) {
    video.src = piece.url ??= URL.createObjectURL(new Blob([bytes(piece.data)], { type: "video/mp4" }));
  }
  player.piece = piece;
  video.hidden = !piece;
  video.playbackRate = player.rate;
  if (piece) video.currentTime = player.now - piece.start + 0.001; // just inside the frame
  if (piece && player.until !== null) video.play().catch(() => {}); // a later seek interrupts it
  else video.pause();
}

function play(from, until) {
  Object.assign(player, { until: Math.min(until, player.recording.end), tick: performance.now() });
  seek(from);
}

function pause(seconds = frameNow() * FRAME) {
  player.until = null;
  seek(seconds);
}

function advance() {
  if (player.until === null) return;
  const { piece, tick, recording } = player;
  player.tick = performance.now();
  if (!piece || video.error) player.now += ((player.tick - tick) / 1000) * player.rate;
  else if (video.ended) player.now = piece.end;
  else if (video.readyState) player.now = Math.max(player.now, piece.start + video.currentTime);
  if (player.now >= player.until) pause(player.until);
  else if (pieceNow(recording.media) !== piece) seek(player.now);
}

// The canvas's pen, cleared, with the width and height in CSS pixels.
function penOf(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  return [pen, width, height];
}

async function unpack(piece, frames) {
  const inflated = new Blob([bytes(piece.data)]).stream().pipeThrough(new DecompressionStream("deflate"));
  const values = new Int16Array(await new Response(inflated).arrayBuffer());
  for (let at = 0; at < values.length; at++) if (at % frames) values[at] += values[at - 1];
  piece.values = values;
  drawLater();
}

function drawScreen(row) {
  const [pen, width, height] = penOf($("#drawing"));
  const { skeletons, figure, problem } = player.recording;
  // Where a picture of this size lies when it is centred and fills a share of the screen.
  const fitted = ([across, down], share) => {
    const scale = share * Math.min(width / across, height / down);
    return (x, y) => [width / 2 + (x - across / 2) * scale, height / 2 + (y - down / 2) * scale];
  };
  const piece = pieceNow(skeletons) ?? (player.now === skeletons?.at(-1).end && skeletons.at(-1));
  if (piece) drawSkeletons(pen, piece, figure, fitted(figure.size, 0.85));
  if (row?.box && player.piece && video.videoWidth) {
    const size = [video.videoWidth, video.videoHeight];
    const [[left, top], [right, bottom]] = [0, 2].map((at) => fitted(size, 1)(row.box[at] * size[0], row.box[at + 1] * size[1]));
    Object.assign(pen, { strokeStyle: "#ffd43b", lineWidth: 2 }).strokeRect(left, top, right - left, bottom - top);
  }
  const lost = player.piece && video.error && `${decodeURI(player.piece.url)} cannot be played. If it has moved, put it back.`;
  $("#problem").textContent = problem || lost || (piece || player.piece ? "" : "The page holds no picture of this moment.");
}

function drawSkeletons(pen, piece, { points, bones }, place) {
  const frames = Math.round((piece.end - piece.start) * frameRate);
  piece.unpacking ??= unpack(piece, frames);
  const frame = Math.min(frameNow() - Math.round(piece.start * frameRate), frames - 1);
  const value = (point, axis) => piece.values[(2 * point + axis) * frames + frame];
  const people = (piece.values?.length ?? 0) / (2 * points * frames);
  const lines = bones.length ? bones : Array.from({ length: points }, (_, point) => [point, point]);
  Object.assign(pen, { lineWidth: 3, lineCap: "round", font: "13px system-ui", textAlign: "center" });
  for (let person = 0; person < people; person++) {
    pen.fillStyle = pen.strokeStyle = `hsl(${150 + 70 * person} 70% 70%)`;
    let top = null;
    pen.beginPath();
    for (const line of lines) {
      const ends = line.map((point) => [0, 1].map((axis) => value(person * points + point, axis)));
      if (ends.some(([x]) => x === MISSING)) continue;
      const [from, to] = ends.map((end) => place(...end));
      pen.moveTo(...from);
      pen.lineTo(to[0] + 0.01, to[1]); // a line of no length is not drawn
      if (!top || from[1] < top[1]) top = from;
    }
    pen.stroke();
    if (top && people > 1) pen.fillText(`person ${person + 1}`, top[0], top[1] - 12);
  }
}
