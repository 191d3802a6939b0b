// Shows one sentence. Text from the data only ever enters the page as text nodes.
"use strict";
const byId = (id) => document.getElementById(id);
const lineInput = byId("line"), systemInput = byId("system"), rivalInput = byId("rival");
let systems, sentences;
const ROW_HEIGHT = 28, GAP = 14, LETTER_WIDTH = 7.3;

function addRow(table, texts) {
  const row = table.insertRow();
  for (const text of texts) Object.assign(row.insertCell(), { textContent: text, dir: "auto" });
  return row;
}

function addShape(parent, name, attributes, text = "") {
  const shape = document.createElementNS(parent.namespaceURI, name);
  for (const [key, value] of Object.entries(attributes)) shape.setAttribute(key, value);
  shape.textContent = text;
  return parent.appendChild(shape);
}

function showOutputs(sentence, chosen) {
  const table = byId("outputs");
  table.replaceChildren();
  addRow(table, ["source", sentence.source]);
  for (const reference of sentence.references) addRow(table, ["reference", reference]);
  sentence.outputs.forEach((output, number) => {
    const row = addRow(table, [systems[number].name, output.text]);
    row.className = number === chosen ? "main" : "";
    row.style.cursor = "pointer";
    row.onclick = () => { systemInput.selectedIndex = number; show(); };
  });
}

function showWords(words, weights) {
  const table = byId("words");
  table.replaceChildren();
  addRow(table, ["predictor × weight", "total", ...words.map((word) => word[0])]).className = "main";
  weights.forEach(([name, weight], number) => {
    const scores = words.map((word) => word[number + 1]), total = scores.reduce((sum, score) => sum + score, 0);
    const row = addRow(table, [`${name} × ${weight}`, total.toFixed(1), ...scores.map((score) => score.toFixed(2))]);
    scores.forEach((score, at) => {
      const colour = weight * score < 0 ? "209 96 15" : "43 138 62";
      row.cells[at + 2].style.background = `rgb(${colour} / ${Math.min(0.6, Math.abs(weight * score) / 10)})`;
    });
  });
}

// A state's column is its longest distance from the start, and an arc's word stands in the column that it leaves.
// Arcs come sorted by the state that they leave, and lead to higher states.
// The marks around a word keep right-to-left script from reordering its score.
function layOut(arcs, path) {
  const depths = new Map(), columns = [], places = new Map();
  for (const [id, from, to, word, score] of arcs) {
    const depth = depths.get(from) ?? 0;
    depths.set(from, depth).set(to, Math.max(depths.get(to) ?? 0, depth + 1));
    (columns[depth] ??= []).push({ id, from, to, label: `\u2068${word}\u2069 ${score.toFixed(1)}`, score, chosen: path.has(id) });
  }
  const incoming = new Map(), mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;
  let x = GAP / 2, height = 0;
  for (const column of columns.filter(Boolean)) {
    const arrival = (arc) => mean(incoming.get(arc.from) ?? [0]);
    column.sort((a, b) => arrival(a) - arrival(b) || a.from - b.from || b.score - a.score);
    const width = LETTER_WIDTH * Math.max(...column.map((arc) => arc.label.length));
    column.forEach((arc, row) => Object.assign(arc, { x: x + GAP, y: ROW_HEIGHT * (row - (column.length - 1) / 2), width }));
    for (const arc of column) {
      places.set(arc.from, { x, y: mean(column.filter((other) => other.from === arc.from).map((other) => other.y)) });
      incoming.set(arc.to, [...(incoming.get(arc.to) ?? []), arc.y]);
    }
    x += width + 3 * GAP;
    height = Math.max(height, ROW_HEIGHT * column.length);
  }
  for (const [state, heights] of incoming) if (!places.has(state)) places.set(state, { x, y: mean(heights) });
  return { boxes: columns.flat(), places, width: x + GAP, height };
}

function showLattice(lattice, path) {
  const svg = byId("lattice"), { boxes, places, width, height } = layOut(lattice?.arcs ?? [], new Set(path));
  byId("caption").textContent = !lattice ? "This line has no lattice." :
    `${boxes.length} of its ${lattice.size} arcs, each with its word and score: the best paths, and those that were chosen. ` +
    "A ring marks where a string may end. " +
    (path ? "This system's path is blue." : "This system chose no path in this lattice.");
  svg.replaceChildren();
  Object.entries({ width, height, viewBox: `0 ${-height / 2} ${width} ${height}` }).forEach((pair) => svg.setAttribute(...pair));
  const curve = (a, b) => `M${a.x} ${a.y}C${(a.x + b.x) / 2} ${a.y} ${(a.x + b.x) / 2} ${b.y} ${b.x} ${b.y}`;
  boxes.sort((a, b) => a.chosen - b.chosen);
  const group = (box) => addShape(svg, "g", { class: box.chosen ? "chosen" : "" });
  for (const box of boxes) {
    const d = curve(places.get(box.from), box) + curve({ x: box.x + box.width, y: box.y }, places.get(box.to));
    addShape(group(box), "path", { d });
  }
  for (const [state, { x, y }] of places) {
    addShape(svg, "circle", { cx: x, cy: y, r: 3, fill: "#555" });
    if (lattice.finals.includes(state)) addShape(svg, "circle", { cx: x, cy: y, r: 6, fill: "none", stroke: "#555" });
  }
  for (const box of boxes) {
    const parent = group(box);
    addShape(parent, "rect", { x: box.x, y: box.y - 10, width: box.width, height: 20, rx: 4 });
    addShape(parent, "text", { x: box.x + box.width / 2, y: box.y + 4 }, box.label);
  }
}

function show() {
  const sentence = sentences[lineInput.value - sentences[0].line], chosen = systemInput.selectedIndex;
  if (!sentence) return;
  showOutputs(sentence, chosen);
  showWords(sentence.outputs[chosen].words, systems[chosen].weights);
  showLattice(sentence.lattice, sentence.outputs[chosen].path);
  byId("differing").disabled = !nextDiffering();
}

function nextDiffering() {
  const differs = ({ outputs }) => outputs[systemInput.selectedIndex].text !== outputs[rivalInput.selectedIndex].text;
  return sentences.find((sentence) => sentence.line > lineInput.value && differs(sentence));
}

function showLinkedLine() {
  const linked = Number(location.hash.slice(1));
  lineInput.value = (sentences.find(({ line }) => line >= linked) ?? sentences.at(-1)).line;
  show();
}

function start(data) {
  ({ systems, sentences } = data);
  for (const input of [systemInput, rivalInput]) for (const { name } of systems) input.add(new Option(name));
  [systemInput.selectedIndex, rivalInput.selectedIndex] = [data.main, data.rival];
  Object.assign(lineInput, { min: sentences[0].line, max: sentences.at(-1).line });
  lineInput.oninput = systemInput.onchange = rivalInput.onchange = show;
  byId("differing").onclick = () => { lineInput.value = nextDiffering().line; show(); };
  window.onhashchange = showLinkedLine;
  showLinkedLine();
}

const packed = Uint8Array.from(atob(byId("data").textContent), (letter) => letter.charCodeAt(0));
new Response(new Response(packed).body.pipeThrough(new DecompressionStream("gzip"))).json().then(start);
