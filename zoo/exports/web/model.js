// A language model from keras-lm-zoo, for a browser or Node. MIT licence.
//
//   const model = await load();
//   await model.suggest("Once upon a t", 3);  // [{word, probability, replaces}, ...]
//   await model.score("The end.");            // {logProbability, tokens, bytes, bpb}
//   await model.generate("Once", {tokens: 50, temperature: 0.8});
//   model.decode(model.encode("text"));
//
// A page with no bundler needs an import map for "onnxruntime-web", as index.html has.
import * as ort from "onnxruntime-web";

const utf8 = new TextEncoder();
const END = "\udcff"; // of a document; no well-formed text holds it
const ROWS = 4; // paths of a search that take a step together
const WIDEST = 16; // ways of spelling what is typed that are followed
const MOST_STEPS_A_WORD = 200;
const WINDOW = 64; // tokens that are read at once
const KEPT_STATES = 48;

/** From the export's folder, which is that of this file unless a URL is given. */
export async function load(folder) {
  const urls = urlsIn(folder), text = (bytes) => new TextDecoder().decode(bytes);
  const [facts, words, graph] = await Promise.all([
    read(urls.facts, (bytes) => JSON.parse(text(bytes))),
    read(urls.words, async (bytes) => text(await unzipped(bytes)).split("\n").slice(0, -1)),
    read(urls.graph, (bytes) => bytes),
  ]);
  ort.env.wasm.numThreads = 1; // a step is too small to share out
  const session = await ort.InferenceSession.create(graph).catch((cause) => {
    const isRuntime = /backend/.test(cause.message); // it fetches its WebAssembly only now
    const what = isRuntime ? "the WebAssembly files of onnxruntime-web did not load" : `${urls.graph} is damaged`;
    throw new Error(`${what} (${cause.message})`, { cause });
  });
  return new Model(facts, session, words);
}

function urlsIn(folder) {
  if (folder === undefined) {
    return { // each is written out, so that a bundler finds the file and ships it
      facts: new URL("./model.json", import.meta.url),
      words: new URL("./words.txt.gz", import.meta.url),
      graph: new URL("./model.onnx", import.meta.url),
    };
  }
  if (typeof folder !== "string" && !(folder instanceof URL)) throw new TypeError("load takes the URL of an export's folder");
  const base = new URL(String(folder).replace(/\/?$/, "/"), globalThis.location ?? import.meta.url);
  return { facts: new URL("model.json", base), words: new URL("words.txt.gz", base), graph: new URL("model.onnx", base) };
}

async function read(url, parse) {
  const bytes = await bytesAt(url).catch((cause) => {
    throw new Error(`${url} is missing (${cause.message})`, { cause });
  });
  try {
    return await parse(bytes);
  } catch (cause) {
    throw new Error(`${url} is damaged`, { cause });
  }
}

async function bytesAt(url) {
  if (url.protocol === "file:" && globalThis.process) {
    const files = "node:fs/promises"; // by a name that a bundler does not follow
    return new Uint8Array(await (await import(/* @vite-ignore */ files)).readFile(url));
  }
  const response = await fetch(url);
  if (!response.ok) throw new Error(`status ${response.status}`);
  // Many servers answer with their front page when they lack a file.
  if (response.headers.get("content-type")?.startsWith("text/html")) throw new Error("a web page came in its place");
  return new Uint8Array(await response.arrayBuffer());
}

function checkWhole(name, value, least, most = Infinity) {
  if (Number.isInteger(value) && value >= least && value <= most) return;
  const range = most === Infinity ? `of at least ${least}` : `from ${least} to ${most}`;
  throw new RangeError(`${name} must be a whole number ${range}, not ${typeof value === "string" ? `"${value}"` : value}`);
}

function checkedOptions(options) {
  const defaults = { tokens: 200, temperature: 1, stopAtEnd: false, random: Math.random };
  if (options === null || typeof options !== "object") throw new TypeError("the options must be an object, as in {tokens: 50}");
  const given = Object.entries(options).filter(([, value]) => value !== undefined);
  for (const [name, value] of given) {
    if (!Object.hasOwn(defaults, name)) throw new TypeError(`there is no option ${name}: use ${Object.keys(defaults).join(", ")}`);
    if (typeof value !== typeof defaults[name]) throw new TypeError(`${name} must be a ${typeof defaults[name]}`);
  }
  const all = { ...defaults, ...Object.fromEntries(given) };
  checkWhole("tokens", all.tokens, 0);
  if (!(all.temperature >= 0 && all.temperature < Infinity)) throw new RangeError("temperature must be 0 or more");
  return all;
}

async function unzipped(bytes) {
  if (bytes[0] !== 0x1f) return bytes; // some servers have the browser do it
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).arrayBuffer();
}

class Model {
  #facts; #tokenizer; #network; #keyboard;
  #turn = Promise.resolve();

  constructor(facts, session, words) {
    this.#facts = facts;
    this.#tokenizer = new Tokenizer(facts.tokenizer);
    this.#network = new Network(session, facts.state, this.#tokenizer.spellings.length);
    const lexicon = new Lexicon(this.#tokenizer, words, facts.words);
    this.#keyboard = new Keyboard(this.#network, lexicon, (text) => this.#promptIds(text));
  }

  /** The ids that the model reads for a text, with the boundary token first. */
  encode(text) {
    return this.#promptIds(this.#normalized(text));
  }

  decode(ids) {
    if (!Array.isArray(ids) && !ArrayBuffer.isView(ids)) throw new TypeError("decode takes an array of ids");
    for (const id of ids) checkWhole("an id", id, 0, this.#tokenizer.spellings.length - 1);
    return this.#tokenizer.decode(ids, true);
  }

  /** The likeliest words that complete the text's last one, or else that follow it. */
  suggest(text, count = 3) {
    return this.#inTurn(() => {
      checkWhole("count", count, 1);
      return this.#keyboard.suggest(this.#normalized(text), count);
    });
  }

  /** What a suggestion replaces when the cursor is at `at`: the whole word that is begun before it. */
  wordAt(text, at) {
    this.#normalized(text);
    checkWhole("the cursor's place", at, 0, text.length);
    const { lexicon } = this.#keyboard, start = at - lexicon.lastWord(text.slice(0, at)).length;
    const [whole] = start < at ? text.slice(start).matchAll(lexicon.pattern) : [];
    return { start, end: Math.max(at, start + (whole?.[0].length ?? 0)) };
  }

  /** Whether a keyboard puts a space after this word. */
  takesASpace(word) {
    return !this.#keyboard.lexicon.isUnspaced(word);
  }

  /** The natural log of its probability, from the boundary token up to and including its end. */
  score(text) {
    return this.#inTurn(async () => {
      const entry = this.#entry(text), network = this.#network;
      const parts = entry.split(END).map((part) => this.#tokenizer.encode(part));
      const ids = [this.#facts.boundary, ...parts.flatMap((p) => [...p, this.#tokenizer.end])].slice(0, -1);
      let logProbability = 0, state = network.first;
      for (let at = 0; at < ids.length - 1; at += WINDOW) {
        const tokens = ids.slice(at, Math.min(at + WINDOW, ids.length - 1));
        const after = await network.run([tokens], [state]);
        tokens.forEach((_, n) => (logProbability += Math.log(after.probabilities(n)[ids[at + n + 1]])));
        state = after.state(0);
      }
      const bytes = utf8.encode(entry.replaceAll(END, "\n")).length;
      return { logProbability, tokens: ids.length - 1, bytes, bpb: -logProbability / Math.LN2 / bytes };
    });
  }

  /** The prompt and its continuation. A temperature of 0 takes the likeliest token. */
  generate(prompt = "", options = {}) {
    return this.#inTurn(async () => {
      const { tokens, temperature, stopAtEnd, random } = checkedOptions(options);
      const tokenizer = this.#tokenizer, barred = tokenizer.spaced ? null : tokenizer.unknown;
      const draw = (p, ids) => {
        const best = p.reduce((top, value, at) => (ids[at] !== barred && value > (p[top] ?? -1) ? at : top), -1);
        if (!temperature) return best;
        const odds = p.map((value, at) => (ids[at] === barred ? 0 : (value / p[best]) ** (1 / temperature)));
        let left = random() * odds.reduce((sum, value) => sum + value);
        const drawn = odds.findIndex((value) => (left -= value) < 0);
        return drawn < 0 ? best : drawn;
      };
      const starts = await this.#starts(this.#normalized(prompt));
      let { token, state, takenBack } = starts[draw(starts.map((one) => one.p), starts.map((one) => one.token))];
      const drawn = [], every = tokenizer.spellings.map((_, id) => id);
      while (drawn.length < tokens && !(stopAtEnd && token === this.#facts.boundary)) {
        drawn.push(token);
        const after = await this.#network.run([[token]], [state]);
        [token, state] = [draw(after.probabilities(0), every), after.state(0)];
      }
      const text = tokenizer.decode(drawn, !takenBack && /(^|\s)$/.test(prompt), true);
      return prompt + (text.startsWith(takenBack) ? text.slice(takenBack.length) : text);
    });
  }

  /** Every token that could be the first to go past a prompt, which may end inside a token. */
  async #starts(text) {
    const tokenizer = this.#tokenizer, every = tokenizer.spellings.map((_, id) => id);
    const line = [...text.split(this.#facts.reading.separator ?? "\n").at(-1).split("\n").at(-1)];
    let cuts = [{ ids: this.#promptIds(text), takenBack: "", allowed: every }];
    if (tokenizer.spaced) {
      const word = line.join("").split(/[ \t\r\f\v]/).at(-1), takenBack = ` ${tokenizer.folded(word)}`;
      const allowed = word && cuts[0].ids.at(-1) === tokenizer.unknown ? tokenizer.completions(takenBack) : [];
      if (allowed.length) cuts = [{ ids: cuts[0].ids.slice(0, -1), takenBack, allowed }];
    }
    for (let length = 1; !tokenizer.spaced && length <= Math.min(line.length, tokenizer.longest); length++) {
      const takenBack = line.slice(-length).join(""), allowed = tokenizer.completions(takenBack);
      if (allowed.length) cuts.push({ ids: this.#promptIds(text.slice(0, -takenBack.length)), takenBack, allowed });
    }
    const differs = cuts[0].ids.findIndex((id, at) => cuts.some((cut) => cut.ids[at] !== id));
    const shared = (differs < 0 ? cuts[0].ids.length : differs) - 1;
    const before = await this.#network.read(cuts[0].ids.slice(0, shared), this.#network.first), starts = [];
    for (const { ids, takenBack, allowed } of cuts) {
      const own = ids.slice(shared), after = await this.#network.run([own], [before]), state = after.state(0);
      const path = own.slice(1).reduce((p, id, at) => p * after.probabilities(at)[id], 1);
      const p = after.probabilities(own.length - 1);
      for (const token of allowed) starts.push({ p: path * p[token], token, state, takenBack });
    }
    return starts;
  }

  /** One call at a time, since they share the session and what has been read. */
  #inTurn(work) {
    const result = this.#turn.then(work);
    this.#turn = result.catch(() => {});
    return result;
  }

  #normalized(text) {
    if (typeof text !== "string") throw new TypeError("a text must be a string");
    const whole = text.replace(/\p{Surrogate}/gu, "\ufffd");
    return this.#facts.reading.exact ? whole : whole.replace(/\r\n?/g, "\n").normalize("NFC");
  }

  #promptIds(text) {
    const { boundary, reading } = this.#facts;
    const documents = reading.separator ? text.split(reading.separator) : [text];
    return documents.flatMap((part) => [boundary, ...this.#tokenizer.encode(part)]);
  }

  /** As the text would stand among the training text, closed by the boundary. */
  #entry(given) {
    const { documents, exact, marker } = this.#facts.reading;
    let text = this.#normalized(given);
    if (!exact) {
      const lines = text.split("\n").map((line) => line.replace(/(?<![ \t\u00a0])[ \t\u00a0]+$/, ""));
      text = lines.join("\n").replace(/^\n+|(?<!\n)\n+$/g, "");
    }
    if (documents === "stream") return `${text}\n`;
    if (documents === "lines") text = text.replaceAll("\n", END);
    if (!marker || !text.includes(marker)) return text + END;
    const parts = text.split(marker);
    const bare = parts.map((part, at) =>
      (at ? part.replace(/^\n/, "") : part).replace(at < parts.length - 1 ? /\n$/ : /$/, ""));
    return bare.join(END).replace(/^\udcff+|\udcff+$/gu, "") + END;
  }
}

class Network {
  constructor(session, { type, shape, runs }, size) {
    Object.assign(this, { session, type, shape, size });
    const values = runs.flatMap(([value, count]) => Array(count).fill(value));
    this.first = (type === "int32" ? Int32Array : Float32Array).from(values);
  }

  /** Rows of tokens, each from its state. */
  async run(rows, states) {
    const width = this.first.length, joined = new this.first.constructor(rows.length * width);
    states.forEach((state, row) => joined.set(state, row * width));
    const result = await this.session.run({
      tokens: new ort.Tensor("int32", Int32Array.from(rows.flat()), [rows.length, rows[0].length]),
      state: new ort.Tensor(this.type, joined, [rows.length, ...this.shape]),
    });
    return {
      probabilities: (at) => softmax(result.logits.data.subarray(at * this.size, (at + 1) * this.size)),
      state: (row) => result.next_state.data.slice(row * width, (row + 1) * width),
    };
  }

  async read(ids, state) {
    for (let at = 0; at < ids.length; at += WINDOW) {
      state = (await this.run([ids.slice(at, at + WINDOW)], [state])).state(0);
    }
    return state;
  }
}

function softmax(logits) {
  const p = new Float64Array(logits.length);
  let peak = -Infinity, total = 0;
  for (let at = 0; at < p.length; at++) if (logits[at] > peak) peak = logits[at];
  for (let at = 0; at < p.length; at++) total += p[at] = Math.exp(logits[at] - peak);
  for (let at = 0; at < p.length; at++) p[at] /= total;
  return p;
}

class Tokenizer {
  constructor(facts) {
    Object.assign(this, facts);
    this.spaced = this.kind === "word";
    this.ids = new Map();
    this.byteIds = [];
    this.spellings = this.tokens.map((token, id) => {
      if (typeof token === "number") this.byteIds[token] = id;
      else if (this.spaced || ![this.end, this.newline, this.unknown].includes(id)) this.ids.set(token, id);
      if (typeof token === "number") return Uint8Array.of(token);
      return utf8.encode(id === this.end || id === this.newline ? "\n" : " ".repeat(this.spaced) + token);
    });
    this.longest = this.spellings.reduce((most, one) => Math.max(most, one.length), 0);
    // SentencePiece's score for an unknown character.
    this.leastScore = Math.fround((this.scores ?? []).reduce((a, b) => Math.min(a, Math.fround(b)), 0) - 10);
  }

  folded(text) {
    return this.foldCase ? text.toLowerCase() : text;
  }

  encode(text) {
    return text.split("\n").flatMap((line, at) => (at ? [this.newline, ...this.#line(line)] : this.#line(line)));
  }

  /** With `mayBeCut`, half a character at the end is left out. */
  decode(ids, isAtLineStart, mayBeCut = false) {
    const bytes = [...ids].flatMap((id) => {
      const spelling = [...this.spellings[id]];
      if (this.spaced && isAtLineStart && spelling[0] === 32) spelling.shift();
      isAtLineStart = spelling.at(-1) === 10;
      return spelling;
    });
    return new TextDecoder("utf-8", { ignoreBOM: true }).decode(Uint8Array.from(bytes), { stream: mayBeCut });
  }

  /** The tokens that begin with `text`, and add to it. */
  completions(text) {
    const start = utf8.encode(text);
    const fits = (one) => one.length > start.length && start.every((byte, at) => one[at] === byte);
    return this.spellings.flatMap((one, id) => (id !== this.unknown && fits(one) ? [id] : []));
  }

  #line(line) {
    if (this.spaced) {
      const text = this.pattern ? this.folded(line).replace(new RegExp(this.pattern, "g"), " $& ") : this.folded(line);
      return text.split(/[ \t\r\f\v]+/).filter(Boolean).map((word) => this.ids.get(word) ?? this.unknown);
    }
    const cut = (part) => (this.kind === "bpe" ? this.#merged([...part]) : this.#likeliest([...part]));
    // SentencePiece would take U+2581 for a space, so that is spelled in bytes.
    const parts = (segment) => segment.split(/(\u2581)/).flatMap((part, at) => (at % 2 ? [part] : cut(part)));
    const symbols = this.longestSegment ? this.#segments(line).flatMap(parts) : [...line];
    return symbols.flatMap((one) => this.ids.get(one) ?? [...utf8.encode(one)].map((byte) => this.byteIds[byte]));
  }

  /** A long line is cut before a space, where there is one. */
  #segments(line) {
    if (3 * line.length <= this.longestSegment) return [line];
    const bytes = utf8.encode(line), cuts = [0], decoder = new TextDecoder("utf-8", { ignoreBOM: true });
    while (bytes.length - cuts.at(-1) > this.longestSegment) {
      let limit = cuts.at(-1) + this.longestSegment;
      const space = bytes.lastIndexOf(32, limit - 1);
      while ((bytes[limit] & 0xc0) === 0x80) limit--;
      cuts.push(space > cuts.at(-1) ? space : limit);
    }
    return cuts.map((start, at) => decoder.decode(bytes.subarray(start, cuts[at + 1])));
  }

  /** BPE: the pair with the lowest id merges, the leftmost first. */
  #merged(symbols) {
    const idAt = (at) => (at + 1 < symbols.length && this.ids.get(symbols[at] + symbols[at + 1])) || Infinity;
    const pairs = symbols.map((_, at) => idAt(at));
    for (let least; (least = Math.min(...pairs)) < Infinity; ) {
      const at = pairs.indexOf(least);
      symbols.splice(at, 2, symbols[at] + symbols[at + 1]);
      pairs.splice(at, 2, idAt(at));
      if (at) pairs[at - 1] = idAt(at - 1);
    }
    return symbols;
  }

  /** Unigram: Viterbi's algorithm, rounding as SentencePiece does, since that breaks ties. */
  #likeliest(characters) {
    const best = [0], starts = [];
    characters.forEach((_, start) => {
      for (let end = start + 1, text = ""; end <= Math.min(characters.length, start + this.longest); end++) {
        const id = this.ids.get((text += characters[end - 1]));
        if (id === undefined && end > start + 1) continue;
        const score = Math.fround(best[start] + (id === undefined ? this.leastScore : Math.fround(this.scores[id])));
        if (best[end] === undefined || score > best[end]) [best[end], starts[end]] = [score, start];
      }
    });
    const symbols = [];
    for (let end = characters.length; end; end = starts[end]) symbols.push(characters.slice(starts[end], end).join(""));
    return symbols.reverse();
  }
}

// On the way to 하고, the screen shows 학: so a word is matched by the keys that type it.
const LEADS = "ㄱㄲㄴㄷㄸㄹㅁㅂㅃㅅㅆㅇㅈㅉㅊㅋㅌㅍㅎ", VOWELS = "ㅏㅐㅑㅒㅓㅔㅕㅖㅗㅘㅙㅚㅛㅜㅝㅞㅟㅠㅡㅢㅣ";
const TAILS = ["", ..."ㄱㄲㄳㄴㄵㄶㄷㄹㄺㄻㄼㄽㄾㄿㅀㅁㅂㅄㅅㅆㅇㅈㅊㅋㅌㅍㅎ"];
const DOUBLE = new Map(
  "ㅘㅗㅏ ㅙㅗㅐ ㅚㅗㅣ ㅝㅜㅓ ㅞㅜㅔ ㅟㅜㅣ ㅢㅡㅣ ㄳㄱㅅ ㄵㄴㅈ ㄶㄴㅎ ㄺㄹㄱ ㄻㄹㅁ ㄼㄹㅂ ㄽㄹㅅ ㄾㄹㅌ ㄿㄹㅍ ㅀㄹㅎ ㅄㅂㅅ"
    .split(" ").map((entry) => [entry[0], entry.slice(1)]),
);

function keysOf(text) {
  const letters = text.replace(/[가-힣]/g, (syllable) => {
    const code = syllable.charCodeAt(0) - 0xac00;
    return LEADS[Math.floor(code / 588)] + VOWELS[Math.floor(code / 28) % 21] + TAILS[code % 28];
  });
  return letters.replace(/[ㄱ-ㅣ]/g, (letter) => DOUBLE.get(letter) ?? letter);
}

/** Which words begin as what was typed, and the form in which they are offered. */
class Matching {
  #parts = new Map(); // by character

  constructor({ accents, plainQuotes, specialLetters }, isUnspaced) {
    Object.assign(this, { plainQuotes, specialLetters, isUnspaced, accent: new RegExp(`[${accents}]`, "u") });
  }

  /** With no regard to case or to the kind of apostrophe. Each accent stands after so many keys. */
  spellingOf(text) {
    const spelling = { keys: "", accents: [] };
    for (const character of text) {
      if (!this.#parts.has(character)) this.#parts.set(character, this.#takenApart(character));
      for (const part of this.#parts.get(character)) {
        if (this.accent.test(part)) spelling.accents.push(spelling.keys.length + part);
        else spelling.keys += part;
      }
    }
    return spelling;
  }

  /** `word` with the capitals and the apostrophe of `typed`. A name keeps its own capitals. */
  asTyped(word, typed, listed) {
    const given = [...typed], isCapital = (character) => /\p{Uppercase}/u.test(character ?? "");
    if (!word.startsWith(typed) && listed.has(word.toLowerCase())) word = word.toLowerCase();
    if (!/\p{Lowercase}/u.test(typed) && given.filter(isCapital).length > 1) word = word.toUpperCase();
    const quotes = new Map(given.filter((one) => one in this.plainQuotes).map((one) => [this.plainQuotes[one], one]));
    return [...word].map((own, at) => {
      if (!isCapital(given[at])) return quotes.get(this.plainQuotes[own]) ?? own;
      return this.#takenApart(given[at]) === this.#takenApart(own) ? given[at] : own.toUpperCase();
    }).join("");
  }

  withPlainQuotes(word) {
    return [...word].map((character) => this.plainQuotes[character] ?? character).join("");
  }

  #takenApart(character) {
    if (this.isUnspaced(character)) return character;
    const plain = this.plainQuotes[character] ?? this.specialLetters[character] ?? keysOf(character);
    return plain.toUpperCase().toLowerCase().normalize("NFD"); // by way of the capital, so that ς is σ
  }
}

/** An accent may be left to come later, but one that was typed must be there. */
function beginsAs(spelling, typed) {
  return spelling.keys.startsWith(typed.keys) && typed.accents.every((accent) => spelling.accents.includes(accent));
}

/** The words whose tokens begin alike. Its entries are sorted by their keys. */
class Branch {
  #next;

  constructor(entries, depth) {
    Object.assign(this, { entries, depth });
    this.own = entries.find((one) => one.tokens.length === depth);
  }

  /** By the next token. */
  get next() {
    if (this.#next) return this.#next;
    const groups = new Map();
    for (const entry of this.entries.filter((one) => one.tokens.length > this.depth)) {
      const token = entry.tokens[this.depth];
      (groups.get(token) ?? groups.set(token, []).get(token)).push(entry);
    }
    return (this.#next = new Map([...groups].map(([token, some]) => [token, new Branch(some, this.depth + 1)])));
  }

  /** The next tokens after which every word begins as `typed`, and those where some do. */
  matching(typed) {
    const { keys } = typed;
    let [at, high] = [0, this.entries.length];
    while (at < high) {
      const middle = (at + high) >> 1;
      [at, high] = this.entries[middle].keys < keys ? [middle + 1, high] : [at, middle];
    }
    const counts = new Map();
    for (; this.entries[at]?.keys.startsWith(keys); at++) {
      const token = this.entries[at].tokens[this.depth];
      if (token !== undefined && beginsAs(this.entries[at], typed)) counts.set(token, (counts.get(token) ?? 0) + 1);
    }
    const isWhole = (token) => counts.get(token) === this.next.get(token).entries.length;
    return [[...counts.keys()].filter(isWhole), [...counts.keys()].filter((token) => !isWhole(token))];
  }
}

class Lexicon {
  #roots = [];

  constructor(tokenizer, words, rules) {
    const { letters, marks, joiners, hebrew, unspaced, longest } = rules;
    const run = `(?:[${letters}](?!\\ufe0f)[${marks}]*)+`; // U+FE0F makes an emoji of what it follows
    const joiner = `(?:[${joiners}]|(?<=[${hebrew}])"(?=[${hebrew}]))`;
    const word = `${run}(?:${joiner}${run})*(?:(?<=[${hebrew}])')?|[${unspaced}]`;
    Object.assign(this, { tokenizer, longest, pattern: new RegExp(word, "gu") });
    this.openEnd = new RegExp(`^(?:.[${joiners}]?|[${hebrew}]")$`, "u"); // from a word's last letter on
    const onlyUnspaced = new RegExp(`^[${unspaced}]+$`, "u"), oneWord = new RegExp(`^(?:${word})$`, "u");
    this.isUnspaced = (text) => onlyUnspaced.test(text);
    this.matching = new Matching(rules, this.isUnspaced);
    this.words = new Set(words.filter((one) => oneWord.test(one)).map((one) => tokenizer.folded(one)));
    this.apostrophes = [..."'’"].filter((mark) => words.some((one) => one.includes(mark)));
    const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
    const texts = tokenizer.spellings.map((one) => decoder.decode(one));
    // A keyboard for scripts without spaces offers phrases, and the tokenizer has learnt some.
    for (const text of texts.filter(this.isUnspaced)) {
      if ([...text].every((letter) => this.words.has(letter))) this.words.add(text);
    }
    // A part of a character may go on to be a letter, and a joiner may be inside the word.
    const mayGoOn = new RegExp(`^(?:$|[\\ufffd${letters}${marks}${joiners}${unspaced}])`, "u");
    this.ends = texts.flatMap((text, id) => (mayGoOn.test(text) ? [] : [id]));
    this.isEveryTokenAWord = this.ends.length > 0.99 * texts.length;
    this.#roots = [false, true].map((isAfterASpace) => this.#tree(this.words, isAfterASpace));
  }

  /** With a second tree, of the words in `before` that the list lacks. */
  roots(before) {
    const found = this.tokenizer.folded(before).match(this.pattern) ?? [], isAfterASpace = before.endsWith(" ");
    const missing = new Set(found.filter((word) => !this.words.has(word) && [...word].length <= this.longest));
    return [this.#roots[+isAfterASpace], this.#tree(missing, isAfterASpace)];
  }

  /** The one that the text ends inside, if any. In a script without spaces it never does. */
  lastWord(text) {
    const tail = text.slice(-2 * this.longest), last = [...tail.matchAll(this.pattern)].at(-1);
    if (!last || this.isUnspaced(last[0])) return "";
    return this.openEnd.test(tail.slice(last.index + last[0].length - 1)) ? tail.slice(last.index) : "";
  }

  /** A model that has read only one kind of apostrophe is given that kind. */
  withOwnApostrophes(text) {
    return this.apostrophes.length === 1 ? text.replace(/['’]/g, this.apostrophes[0]) : text;
  }

  #tree(words, isAfterASpace) {
    const space = isAfterASpace && !this.tokenizer.spaced ? " " : "";
    const entries = [...words].map((word) => ({
      word, ...this.matching.spellingOf(word), tokens: this.tokenizer.encode(space + word),
    }));
    const known = entries.filter((one) => one.tokens.length && !one.tokens.includes(this.tokenizer.unknown));
    return new Branch(known.sort((a, b) => (a.keys > b.keys) - (a.keys < b.keys)), 0);
  }
}

/** The likeliest words at one place in a text, by a best-first search that keeps its steps. */
class Search {
  #steps = new Map(); // by path: the next token's probabilities, and the state

  /** After `state`, the model has still to read `token`. */
  constructor(network, lexicon, roots, token, state) {
    Object.assign(this, { network, lexicon });
    this.#steps.set(null, { state });
    this.roots = roots.map((branch) => ({ p: 1, key: "", before: null, token, branch }));
  }

  async likeliest(typed, count) {
    const frontier = [], found = new Map(); // the frontier is sorted, and its likeliest is last
    const { matching, words } = this.lexicon;
    const total = await this.#beginnings(matching.spellingOf(typed), frontier);
    const offer = ({ word, p }) => { // of words that look alike, the first
      const form = matching.asTyped(word, typed, words), plain = matching.withPlainQuotes(form);
      if (!found.has(plain)) found.set(plain, { word: form, probability: p / total });
    };
    for (let round = 0; round < (MOST_STEPS_A_WORD * count) / ROWS; round++) {
      const waiting = [];
      while (found.size < count && waiting.length < ROWS && frontier.length) {
        if (waiting.length && frontier.at(-1).word) break;
        const best = frontier.pop();
        if (best.word) offer(best);
        else if (this.#steps.has(best.key) || !this.#needsAStep(best.branch)) this.#goOn(best, frontier);
        else waiting.push(best);
      }
      if (!waiting.length) break;
      await this.#step(waiting);
      for (const path of waiting) this.#goOn(path, frontier);
    }
    return [...found.values()].filter((one) => one.probability);
  }

  /** Adds the shortest paths whose words all begin as `typed`. Gives their probability in all. */
  async #beginnings(typed, frontier) {
    let paths = this.roots, total = 0;
    await this.#step(paths);
    if (!typed.keys) {
      for (const path of paths) this.#goOn(path, frontier);
      return 1;
    }
    const counted = new Set(); // two trees may hold the same path
    while (paths.length) {
      await this.#step(paths);
      const longer = [];
      for (const path of paths) {
        const [whole, partly] = path.branch.matching(typed).map((tokens) => this.#after(path, tokens));
        for (const one of whole) total += counted.has(one.key) ? 0 : (counted.add(one.key), one.p);
        const words = path.branch.own && beginsAs(path.branch.own, typed) ? [this.#word(path)] : [];
        total += words[0]?.p ?? 0;
        insert(frontier, [...whole, ...words]);
        longer.push(...partly);
      }
      paths = longer.sort((a, b) => b.p - a.p).slice(0, WIDEST);
    }
    return total;
  }

  #goOn(path, frontier) {
    const { own, next } = path.branch;
    insert(frontier, [...this.#after(path, [...next.keys()]), ...(own ? [this.#word(path)] : [])]);
  }

  #after(path, tokens) {
    const p = this.#steps.get(path.key)?.p;
    return tokens.map((token) => ({
      p: path.p * p[token], key: `${path.key} ${token}`, before: path.key, token, branch: path.branch.next.get(token),
    }));
  }

  /** A word counts only with a token that ends it, so "the" does not take in "there". */
  #word(path) {
    const p = this.#steps.get(path.key)?.p;
    const ending = this.#endsByItself(path.branch) ? 1 : this.lexicon.ends.reduce((sum, id) => sum + p[id], 0);
    return { p: path.p * ending, word: path.branch.own.word };
  }

  #endsByItself({ own }) {
    return this.lexicon.isEveryTokenAWord || !own || this.lexicon.isUnspaced(own.word);
  }

  #needsAStep(branch) {
    return branch.next.size > 0 || !this.#endsByItself(branch);
  }

  async #step(paths) {
    const wanted = [...new Map(paths.map((one) => [one.key, one])).values()].filter((one) => !this.#steps.has(one.key));
    if (!wanted.length) return;
    const states = wanted.map((one) => this.#steps.get(one.before).state);
    const after = await this.network.run(wanted.map((one) => [one.token]), states);
    wanted.forEach((one, row) => this.#steps.set(one.key, { p: after.probabilities(row), state: after.state(row) }));
  }
}

function insert(frontier, more) {
  for (const one of more) frontier.push(one);
  frontier.sort((a, b) => a.p - b.p);
}

/** What was read for one key serves for the next. */
class Keyboard {
  #ids = [];
  #states; // after so many of those ids
  #searches = new Map(); // by the text before the word

  constructor(network, lexicon, promptIds) {
    Object.assign(this, { network, lexicon, promptIds });
    this.#states = new Map([[0, network.first]]);
  }

  async suggest(text, count) {
    const replaces = this.lexicon.lastWord(text), before = text.slice(0, text.length - replaces.length);
    const found = await this.#likeliest(before, replaces, count);
    return (replaces ? found : await this.#withLongerPhrases(text, found, count)).map((one) => ({ ...one, replaces }));
  }

  /** In a script without spaces, the text's last token may be the start of a longer one. */
  async #withLongerPhrases(text, following, count) {
    const { tokenizer, words, isUnspaced } = this.lexicon;
    if (!isUnspaced([...text.slice(-2)].at(-1) ?? "")) return following;
    const last = tokenizer.decode(this.promptIds(text.slice(text.lastIndexOf("\n") + 1)).slice(-1));
    if (!isUnspaced(last) || !words.has(last)) return following;
    const phrases = await this.#likeliest(text.slice(0, -last.length), last, count + 1);
    const shares = new Map(phrases.map((one) => [one.word.slice(last.length), one.probability]));
    const whole = shares.get("") ?? 0;
    for (const { word, probability } of following) shares.set(word, (shares.get(word) ?? 0) + whole * probability);
    const found = [...shares].filter(([word, p]) => word && p).sort((a, b) => b[1] - a[1]);
    return found.slice(0, count).map(([word, probability]) => ({ word, probability }));
  }

  async #likeliest(before, typed, count) {
    if (!this.#searches.has(before)) {
      const text = this.lexicon.withOwnApostrophes(before);
      const ids = this.promptIds(text.replace(/ $/, "")); // tokens bring the space before them
      const state = await this.#stateAfter(ids.slice(0, -1));
      const search = new Search(this.network, this.lexicon, this.lexicon.roots(text), ids.at(-1), state);
      this.#searches = new Map([...[...this.#searches].slice(-2), [before, search]]);
    }
    return this.#searches.get(before).likeliest(typed, count);
  }

  async #stateAfter(ids) {
    const differs = ids.findIndex((id, at) => id !== this.#ids[at]);
    const kept = [...this.#states].filter(([at]) => at <= (differs < 0 ? ids.length : differs));
    for (let [at, state] = kept.at(-1); at < ids.length; [at, state] = kept.at(-1)) {
      const size = ids.length - at >= WINDOW + KEPT_STATES / 4 ? WINDOW : 1;
      kept.push([at + size, await this.network.read(ids.slice(at, at + size), state)]);
    }
    const window = (n) => Math.ceil(kept[n][0] / WINDOW);
    this.#states = new Map(kept.filter((_, n) => !n || n >= kept.length - KEPT_STATES || window(n) > window(n - 1)));
    this.#ids = ids;
    return kept.at(-1)[1];
  }
}
