// The indexes come from search.py.
const [EXACT, ALIKE, PARTIAL] = [3, 2, 1];
const [MOST_COLUMNS, MOST_LEVELS] = [10, 50];

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const quoted = (text) => (text === null ? "(missing)" : `'${text}'`);
const folded = (text) => text.trim().toLowerCase();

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
  if (!parents.length && text === name) spellings.push(`the quantity ${name}`);
  return { name, shown, count, sign, spellings, folded: spellings.map(folded) };
}

// How well a level answers a query. The page shortens long levels with …, which stands for any text.
function matcher(query) {
  const pieces = query.split("…").map((piece) => piece.replace(/[^\w\s]/g, "\\$&"));
  const shortened = pieces.length > 1 && new RegExp(`^${pieces.join(".*")}$`);
  const loose = folded(query);
  const inside = query.toLowerCase();
  return (level) => {
    if (level.spellings.some((text) => text === query || (shortened && shortened.test(text)))) return EXACT;
    if (level.folded.includes(loose)) return ALIKE;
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

function levelSentences(query, hits, { isWhole }) {
  const among = (rank) => hits.filter((hit) => hit.rank === rank);
  const exact = among(EXACT).map(({ column }) => (column.number < 0 ? "none (it writes nothing)" : column.number));
  const sentences = [`No level ${isWhole ? "" : "that this page lists "}is exactly “${query}”.`];
  if (exact.length) sentences[0] = `Exact match in column${exact.length > 1 ? "s" : ""} ${exact.slice(0, MOST_COLUMNS).join(", ")}${exact.length > MOST_COLUMNS ? " and more" : ""}.`;
  if (among(ALIKE).length) sentences.push(`Matches but for case or spaces in ${counted(among(ALIKE).length, "column")}.`);
  if (among(PARTIAL).length) sentences.push(`Partial matches in ${counted(among(PARTIAL).length, "column")}.`);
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
  let isFound = hits[0]?.rank === EXACT;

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
document.addEventListener("click", ({ target }) => {
  if (!searchBox.contains(target)) found.hidden = true;
});
