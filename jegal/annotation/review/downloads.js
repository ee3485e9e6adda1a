// CSV and ELAN files with the columns and tiers of jegal's own, by the same rules as
// transcripts/tiers.py and transcripts/elan.py.

const printable = (text) => String(text).replace(/[\0-\x1f\ud800-\udfff\ufffe\uffff]/gu, " ");

function finalRows(number) {
  const rows = rowsOf(number).filter((row) => isAccepted(row) || form.columns.includes("verdict"));
  for (const row of rows) {
    if (isAccepted(row)) row.duration ??= rounded(row[END] - row[START]);
    else for (const time of times) row[time] = null;
  }
  return rows;
}

function csvCell(value) {
  if (typeof value === "boolean") return value ? "True" : "False";
  if (typeof value !== "string") return value ?? "";
  const text = printable(value).replace(/^(?=\s*[-=+@])/, "'"); // or a spreadsheet would run it
  return /[",]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function csvFile() {
  const rows = recordings.flatMap(({ cells, items }, number) => {
    const own = finalRows(number);
    // A row without times says that the person left no gesture in this recording.
    return own.length || !items.length ? own : [{ ...cells, corrected: true }];
  });
  const lines = [form.columns, ...rows.map((row) => form.columns.map((column) => csvCell(row[column])))];
  return "\ufeff" + lines.map((cells) => cells.join(",") + "\r\n").join("");
}

// A tier's intervals may not overlap, so one that would goes to the next lane.
function lanes(rows, [, start, end, text, fixed]) {
  const found = [[]];
  const given = rows.filter((row) => row[start] != null && row[text] != null && row[text] !== false);
  given.sort((a, b) => a[start] - b[start] || a[end] - b[end] || (a[text] > b[text]) - (a[text] < b[text]));
  for (const row of given) {
    const first = Math.round(row[start] * 1000);
    const value = fixed ?? (typeof row[text] === "number" ? row[text].toFixed(2) : row[text]);
    let lane = found.find((lane) => !lane.length || lane.at(-1)[1] <= first);
    if (!lane) found.push((lane = []));
    lane.push([first, Math.max(first + 1, Math.round((row[end] ?? row[start] + FRAME) * 1000)), value]);
  }
  return found;
}

function* tiersOf(number) {
  const rows = finalRows(number);
  for (const person of recordings[number].people) {
    const own = rows.filter((row) => (row.person ?? "unknown") === person);
    for (const kind of form.tiers) {
      const isOptional = kind[0] === "corrected" || (person === "unknown" && kind !== form.tiers[0]);
      for (const [count, lane] of lanes(own, kind).entries()) {
        if (lane.length || !isOptional) yield [`${person} ${kind[0]}${count ? ` (${count + 1})` : ""}`, lane];
      }
    }
  }
  if (!form.provenance_tier) return;
  const end = rows.reduce((last, row) => Math.max(last, spanOf(row)[1]), 0) || 1;
  yield [form.provenance_tier, [[0, Math.round(end * 1000), `model ${model}, threshold ${work.threshold}`]]];
}

function elanFile(number) {
  const xml = document.implementation.createDocument(null, "ANNOTATION_DOCUMENT");
  const root = xml.documentElement;
  const set = (element, attributes) => {
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, printable(value));
    return element;
  };
  const add = (parent, tag, attributes = {}) => set(parent.appendChild(xml.createElement(tag)), attributes);
  set(root, { AUTHOR: "jegal", DATE: new Date().toISOString(), FORMAT: "3.0", VERSION: "3.0" });
  const schema = "http://www.mpi.nl/tools/elan/EAFv3.0.xsd";
  root.setAttributeNS("http://www.w3.org/2001/XMLSchema-instance", "xsi:noNamespaceSchemaLocation", schema);
  const header = add(root, "HEADER", { MEDIA_FILE: "", TIME_UNITS: "milliseconds" });
  const order = add(root, "TIME_ORDER");
  for (const media of recordings[number].linked) add(header, "MEDIA_DESCRIPTOR", media);
  let [slots, annotations] = [0, 0];
  const slot = (time) => add(order, "TIME_SLOT", { TIME_SLOT_ID: `ts${++slots}`, TIME_VALUE: time }) && `ts${slots}`;
  for (const [name, lane] of tiersOf(number)) {
    const tier = add(root, "TIER", { LINGUISTIC_TYPE_REF: "jegal", TIER_ID: name });
    for (const [start, end, text] of lane) {
      const place = { ANNOTATION_ID: `a${++annotations}`, TIME_SLOT_REF1: slot(start), TIME_SLOT_REF2: slot(end) };
      const annotation = add(add(tier, "ANNOTATION"), "ALIGNABLE_ANNOTATION", place);
      add(annotation, "ANNOTATION_VALUE").textContent = printable(text);
    }
  }
  add(root, "LINGUISTIC_TYPE", { GRAPHIC_REFERENCES: "false", LINGUISTIC_TYPE_ID: "jegal", TIME_ALIGNABLE: "true" });
  add(header, "PROPERTY", { NAME: "lastUsedAnnotationId" }).textContent = annotations;
  return '<?xml version="1.0" encoding="UTF-8"?>\n' + new XMLSerializer().serializeToString(xml);
}

function download(name, content, numbers) {
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  for (const number of numbers) work.downloaded[number] = version(number);
  store();
}
