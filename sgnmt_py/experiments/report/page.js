// Shows one sentence. The address alone says which, as in #12 or #12&system=3&rival=5: the controls only change it.
// Users' text enters the page as text nodes, or escaped in a lattice's SVG.
"use strict";
const byId = (id) => document.getElementById(id);
const segmenter = new Intl.Segmenter(undefined, { granularity: "word" });
let data;

function add(parent, tag, properties) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

const figure = (value) => value.toFixed(2).replace(/^-(0\.00)$/, "$1");
const sum = (values) => values.reduce((total, value) => total + value, 0);

// The address

function addressedView() {
  const [line, ...rest] = location.hash.slice(1).split("&");
  const settings = new URLSearchParams(rest.join("&"));
  const system = (name, usual) => (/^\d+$/.test(settings.get(name)) && data.systems[settings.get(name)] ? +settings.get(name) : usual);
  return { line: line || String(data.sentences[0].line), system: system("system", data.main), rival: system("rival", data.rival) };
}

function go(change) {
  const { line, system, rival } = { ...addressedView(), ...change };
  const hash = `#${line}` + (system === data.main ? "" : `&system=${system}`) + (rival === data.rival ? "" : `&rival=${rival}`);
  if (hash !== location.hash) history.pushState(null, "", hash);
  show();
}

function followAddress() {
  show();
  if (location.hash) byId("sentences").scrollIntoView();
}

// The translations

// Whether each of `own` is in a longest subsequence that it has in common with `other`.
function inCommon(own, other) {
  const longest = Array.from({ length: own.length + 1 }, () => new Uint16Array(other.length + 1));
  for (let i = own.length - 1; i >= 0; i--) {
    for (let j = other.length - 1; j >= 0; j--) {
      longest[i][j] = own[i] === other[j] ? longest[i + 1][j + 1] + 1 : Math.max(longest[i + 1][j], longest[i][j + 1]);
    }
  }
  let j = 0;
  return own.map((word, i) => {
    while (j < other.length && word !== other[j] && longest[i][j + 1] > longest[i + 1][j]) j++;
    const isShared = word === other[j];
    if (isShared) j++;
    return isShared;
  });
}

function addMarked(parent, text, otherText) {
  const segments = (whole) => Array.from(segmenter.segment(whole), (each) => each.segment);
  const isWord = (segment) => segment.trim() !== "";
  const shared = inCommon(segments(text).filter(isWord), segments(otherText).filter(isWord));
  for (const segment of segments(text)) {
    if (isWord(segment) && !shared.shift()) add(parent, "mark", { textContent: segment });
    else parent.append(segment);
  }
}

function showOutputs({ source, references, outputs }, view) {
  const list = byId("outputs");
  const addEntry = (name, text, score) => {
    const entry = add(list, "div");
    add(entry, "span", { className: "name", textContent: name });
    add(entry, "span", { className: "text", textContent: text, dir: "auto" });
    add(entry, "span", { className: "score", textContent: score });
    return entry;
  };
  list.replaceChildren();
  addEntry("source", source, "");
  for (const reference of references) addEntry("reference", reference, "");
  outputs.forEach((output, number) => {
    const { name, comparable } = data.systems[number];
    const score = output.words ? figure(output.score) : "";
    const entry = addEntry(name, "", comparable || !score ? score : `(${score})`);
    const text = entry.querySelector(".text");
    addMarked(text, output.text, outputs[number === view.system ? view.rival : view.system].text);
    if (output.fault) add(text, "span", { className: "fault", textContent: output.fault });
    entry.classList.add("system");
    entry.classList.toggle("main", number === view.system);
    entry.classList.toggle("rival", number === view.rival);
    entry.onclick = () => go({ system: number });
  });
}

// One translation's scores

function showWords({ words, totals, score }, { weights, averages }) {
  const table = byId("words");
  table.replaceChildren();
  if (!words) return void add(table, "caption", { textContent: "No translation." });
  const addRow = (texts, scores = []) => {
    const row = table.insertRow();
    for (const text of texts) add(row, "td", { textContent: text, dir: "auto" });
    for (const value of scores) {
      const colour = `rgb(${value < 0 ? "209 96 15" : "43 138 62"} / ${Math.min(0.6, Math.abs(value) / 10)})`;
      add(row, "td", { textContent: figure(value) }).style.background = colour;
    }
    return row;
  };
  addRow(["predictor × weight", "total", ...words.map(([word]) => word)]).className = "main";
  const weighted = (scores) => scores.map((value, number) => value * weights[number][1]);
  const columns = words.map(([, ...scores]) => weighted(scores));
  weights.forEach(([name, weight], number) => {
    addRow([`${name} × ${+weight.toPrecision(6)}`, figure(weight * totals[number])], columns.map((column) => column[number]));
  });
  const total = averages ? sum(weighted(totals)) : score;
  addRow([averages ? "sum" : "sum: model score", figure(total)], columns.map(sum)).style.fontWeight = 600;
  if (averages) addRow(["per token: model score", figure(score)]).style.fontWeight = 600;
}

function showLattice(drawing, path, weight) {
  const lattice = byId("lattice");
  lattice.innerHTML = drawing?.svg ?? "";
  byId("caption").textContent = !drawing ? "This line has no lattice." :
    `${drawing.caption}: the best paths, and those that a system chose. A ring marks where a string may end. ` +
    (path ? `This system's path is blue, and scores are multiplied by its lattice weight of ${+weight.toPrecision(6)}, as in the table.` :
      "This system chose no path in it, and scores are unweighted.");
  for (const score of lattice.querySelectorAll("[data-score]")) score.textContent = figure(score.dataset.score * (path ? weight : 1));
  for (const arc of path ?? []) {
    for (const shape of lattice.querySelectorAll(`[data-arc="${arc}"]`)) {
      shape.classList.add("chosen");
      shape.parentNode.append(shape); // on top of the others
    }
  }
}

function show() {
  const view = addressedView();
  const { sentences, systems } = data;
  const line = /^\d+$/.test(view.line) ? +view.line : NaN;
  const sentence = sentences[line - sentences[0].line];
  byId("line").value = Number.isFinite(+view.line) ? +view.line : "";
  byId("system").selectedIndex = view.system;
  byId("rival").selectedIndex = view.rival;
  const differs = ({ outputs }) => outputs[view.system].text !== outputs[view.rival].text;
  const targets = {
    previous: sentences.findLast((each) => each.line < line),
    next: sentences.find((each) => !(each.line <= line)),
    differing: sentences.find((each) => !(each.line <= line) && differs(each)),
  };
  for (const [id, target] of Object.entries(targets)) {
    Object.assign(byId(id), { disabled: !target, onclick: () => go({ line: target.line }) });
  }
  byId("sentence").hidden = !sentence;
  byId("message").textContent = sentence ? "" :
    `There is no line ${view.line}. This report has lines ${sentences[0].line} to ${sentences.at(-1).line}.`;
  if (!sentence) return;
  const output = sentence.outputs[view.system];
  showOutputs(sentence, view);
  showWords(output, systems[view.system]);
  showLattice(sentence.drawings[output.drawing], output.path, systems[view.system].latticeWeight);
}

function start(unpacked) {
  data = unpacked;
  const [first, last] = [data.sentences[0].line, data.sentences.at(-1).line];
  Object.assign(byId("line"), { min: first, max: last });
  byId("to-sentences").hash = first;
  byId("to-sentences").onclick = () => byId("sentences").scrollIntoView();
  for (const id of ["system", "rival"]) {
    for (const { name } of data.systems) byId(id).add(new Option(name));
    byId(id).onchange = () => go({ [id]: byId(id).selectedIndex });
  }
  byId("line").onchange = () => go(byId("line").value ? { line: byId("line").valueAsNumber } : {});
  byId("controls").onsubmit = (event) => event.preventDefault();
  window.onhashchange = followAddress;
  followAddress();
}

const packed = Uint8Array.from(atob(byId("data").textContent), (letter) => letter.charCodeAt(0));
new Response(new Response(packed).body.pipeThrough(new DecompressionStream("gzip"))).json().then(start);
