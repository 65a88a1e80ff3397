// The indexes come from search.py.
const [EXACT, ALIKE, PARTIAL] = [3, 2, 1];
const [MOST_COLUMNS, MOST_LEVELS] = [10, 50];

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const quoted = (text) => (text === null ? "(missing)" : `'${text}'`);
// The words of a level or a query, without the marks that people put between a cross's parts, or after a name.
const wordsOf = (text) => text.toLowerCase().split(/[\s×*=,'"]+/).filter(Boolean);

// The index spells invisible characters as Python does, so a pasted level must be spelled likewise.
function printable(text) {
  return text.replace(/(?! )[\p{C}\p{Z}]/gu, (letter) => {
    const code = letter.codePointAt(0);
    const [mark, digits] = code < 256 ? ["x", 2] : code < 65536 ? ["u", 4] : ["U", 8];
    return letter === "\t" ? "\\t" : `\\${mark}${code.toString(16).padStart(digits, "0")}`;
  });
}

// A level with every spelling of it that the page, the tables or explain() use.
function readLevel([at, count, sign, ...parts], features) {
  const { name, parents } = features[at];
  const shown = parts.map(quoted).join(" × ");
  const crossed = parts.map((part) => part?.replace(/[\\*]/g, "\\$&") ?? "\\N").join("*");
  const text = parents.length ? crossed : (parts[0] ?? "(missing)");
  const phrase = (parents.length ? parents : [name]).map((owner, i) => `${owner}=${quoted(parts[i])}`).join(" × ");
  const spellings = [text, shown, `${name}=${text}`, phrase];
  if (parents.length) spellings.push(parts.join(" × "), parts.join(" "));
  else if (text === name) spellings.push(`the numeric feature ${name}`);
  const words = wordsOf(parts.map((part) => part ?? "(missing)").join(" "));
  return { name, shown, count, sign, spellings, words, nameWords: wordsOf(name) };
}

// Whether the words of a query hold each word of a level, as often as the level does.
function isComplete(level, words) {
  const times = (word, among) => among.filter((other) => other === word).length;
  return level.words.every((word) => times(word, words) >= times(word, level.words));
}

// How well a level answers a query. The page shortens long levels with …, which stands for any text.
function matcher(query) {
  const pieces = query.split("…").map((piece) => piece.replace(/[^\w\s]/g, "\\$&"));
  const shortened = pieces.length > 1 && new RegExp(`^${pieces.join(".*")}$`);
  const compact = query.replace(/\s*=\s*/g, "=");
  const words = wordsOf(query.replace(/ x /g, " "));
  const inside = query.toLowerCase();
  return (level) => {
    if (level.spellings.some((text) => text === query || text === compact || (shortened && shortened.test(text)))) return EXACT;
    const hasEveryWord = words.every((word) => level.words.includes(word) || level.nameWords.includes(word));
    const namesLevel = (word) => words.includes(word);
    if (hasEveryWord && level.words.some(namesLevel)) return isComplete(level, words) ? ALIKE : PARTIAL;
    const texts = query.includes("=") ? level.spellings : level.spellings.slice(0, 2);
    return texts.some((text) => text.toLowerCase().includes(inside)) ? PARTIAL : 0;
  };
}

function columnSentence(number, index) {
  const column = index.columns.find((column) => column.number === number);
  if (column) return `Column ${number} holds ${counted(column.total, "level")}.`;
  if (number >= index.about.width) return `There is no column ${number}: the last is ${index.about.width - 1}.`;
  return index.about.isWhole ? `Column ${number} is empty.` : `Column ${number} is empty, or left out of this page.`;
}

function columnList(hits) {
  const numbers = hits.slice(0, MOST_COLUMNS).map(({ column }) => (column.number < 0 ? "none (all zeros)" : column.number));
  return `column${hits.length > 1 ? "s" : ""} ${numbers.join(", ")}${hits.length > MOST_COLUMNS ? " and more" : ""}`;
}

function levelSentences(query, hits, { isWhole }) {
  const [exact, alike, partial] = [EXACT, ALIKE, PARTIAL].map((rank) => hits.filter((hit) => hit.rank === rank));
  const sentences = [];
  if (exact.length) sentences.push(`Exact match in ${columnList(exact)}.`);
  if (alike.length) sentences.push(`Found in ${columnList(alike)}, ignoring case, punctuation and order.`);
  if (!sentences.length) sentences.push(`No level ${isWhole ? "" : "that this page lists "}is exactly “${query}”.`);
  if (partial.length) sentences.push(`Partial matches in ${counted(partial.length, "column")}.`);
  return sentences;
}

function addRow(part, cells, classes = "") {
  const row = part.insertRow();
  row.className = classes;
  cells.forEach((text, at) => {
    const cell = row.appendChild(document.createElement(part.tagName === "THEAD" ? "th" : "td"));
    cell.textContent = text;
    if (at !== 1 && at !== 2) cell.className = "number";
  });
}

function tableOf(hits, rankOf, unit) {
  const table = document.createElement("table");
  addRow(table.createTHead(), ["Column", "Feature", "Level", unit, "Sign"]);
  const body = table.createTBody();
  for (const { column } of hits) {
    const levels = [...column.levels].sort((a, b) => rankOf(b) - rankOf(a)).slice(0, MOST_LEVELS);
    levels.forEach((level, at) => {
      const cells = [level.name, level.shown, level.count.toLocaleString("en"), ["−", "", "+"][level.sign + 1]];
      const kind = ["", "partial", "partial", "match"][rankOf(level)];
      addRow(body, [column.number < 0 ? "none" : column.number, ...cells], `${kind} ${at ? "" : "first"}`);
    });
    const rest = column.total - levels.length;
    if (rest) addRow(body, ["", "", `and ${rest.toLocaleString("en")} more`, "", ""]);
  }
  return table;
}

function answer(query, index) {
  const rankOf = matcher(printable(query));
  let hits = index.columns
    .map((column) => ({ column, rank: column.levels.reduce((best, level) => Math.max(best, rankOf(level)), 0) }))
    .filter((hit) => hit.rank)
    .sort((a, b) => b.rank - a.rank);
  let sentences = levelSentences(query, hits, index.about);
  let isFound = hits[0]?.rank >= ALIKE;

  // A bare number may be a level or a column, so it gets both answers, the exact level first.
  const [, word, digits] = query.match(/^\s*(column\s+)?(\d[\d,]*)\s*$/i) ?? [];
  if (digits) {
    const number = Number(digits.replaceAll(",", ""));
    const asked = index.columns.filter((column) => column.number === number).map((column) => ({ column }));
    const others = hits.filter((hit) => hit.column.number !== number);
    hits = [...others.filter((hit) => hit.rank === EXACT), ...asked, ...others.filter((hit) => hit.rank < EXACT)];
    if (word && !isFound) sentences = [];
    sentences.splice(isFound ? 1 : 0, 0, columnSentence(number, index));
    isFound ||= Boolean(word && asked.length);
  }
  if (hits.length > MOST_COLUMNS) sentences.push(`The first ${MOST_COLUMNS} columns are shown.`);
  if (!isFound) sentences.push(index.about.leftOut);

  const status = document.createElement("p");
  status.setAttribute("role", "status");
  status.textContent = `${index.about.label && `${index.about.label}: `}${sentences.join(" ")}`.trim();
  return hits.length ? [status, tableOf(hits.slice(0, MOST_COLUMNS), rankOf, index.about.unit)] : [status];
}

function readIndex(script) {
  const { about, columns } = JSON.parse(script.textContent);
  const read = ([number, total, levels]) => ({ number, total, levels: levels.map((level) => readLevel(level, about.features)) });
  return { about, columns: columns.map(read) };
}

const searchBox = document.querySelector(".search");
const found = searchBox.querySelector(".found");
let indexes;
searchBox.hidden = false;
for (const kind of ["input", "focus"]) {
  searchBox.querySelector("input").addEventListener(kind, ({ target }) => {
    indexes ??= [...document.querySelectorAll("script[type='application/json']")].map(readIndex);
    found.hidden = !target.value;
    found.replaceChildren(...(target.value ? indexes.flatMap((index) => answer(target.value, index)) : []));
  });
}
// The results cover part of the page, so they close as soon as the reader goes elsewhere.
for (const kind of ["click", "focusin", "keydown"]) {
  document.addEventListener(kind, ({ target, key }) => {
    if (!searchBox.contains(target) || key === "Escape") found.hidden = true;
  });
}
