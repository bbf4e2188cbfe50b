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
const SPACE_BYTE = 32;
const NEWLINE_BYTE = 10;
const END = "\udcff"; // marks the end of a document; no well-formed text holds it
const BATCH_SIZE = 4; // paths of a search that take a step together
const BEAM_WIDTH = 16; // ways of spelling what is typed that are followed
const MOST_STEPS_PER_WORD = 200;
const WINDOW = 64; // tokens that are read at once
const KEPT_STATES = 48;

/** Loads the model from an export's folder, which is that of this file unless a URL is given. */
export async function load(folder) {
  const urls = urlsIn(folder);
  const text = (bytes) => new TextDecoder().decode(bytes);
  const [facts, words, graph] = await Promise.all([
    read(urls.facts, (bytes) => JSON.parse(text(bytes))),
    read(urls.words, async (bytes) => text(await unzipped(bytes)).split("\n").slice(0, -1)),
    read(urls.graph, (bytes) => bytes),
  ]);
  ort.env.wasm.numThreads = 1; // a step is too small to share out
  const session = await ort.InferenceSession.create(graph).catch((cause) => {
    const isRuntime = /backend/.test(cause.message); // it fetches its WebAssembly only now
    const what = isRuntime
      ? "the WebAssembly files of onnxruntime-web did not load"
      : `${urls.graph} is damaged`;
    throw new Error(`${what} (${cause.message})`, { cause });
  });
  return new Model(facts, session, words);
}

function urlsIn(folder) {
  if (folder === undefined) {
    // Each is written out, so that a bundler finds the file and ships it.
    return {
      facts: new URL("./model.json", import.meta.url),
      words: new URL("./words.txt.gz", import.meta.url),
      graph: new URL("./model.onnx", import.meta.url),
    };
  }
  if (typeof folder !== "string" && !(folder instanceof URL)) {
    throw new TypeError("load takes the URL of an export's folder");
  }
  const withSlash = String(folder).replace(/\/?$/, "/");
  const base = new URL(withSlash, globalThis.location ?? import.meta.url);
  return {
    facts: new URL("model.json", base),
    words: new URL("words.txt.gz", base),
    graph: new URL("model.onnx", base),
  };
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
    const name = "node:fs/promises"; // in a variable, so that a bundler does not follow it
    const files = await import(/* @vite-ignore */ name);
    return new Uint8Array(await files.readFile(url));
  }
  const response = await fetch(url);
  if (!response.ok) throw new Error(`status ${response.status}`);
  // Many servers answer with their front page when they lack a file.
  if (response.headers.get("content-type")?.startsWith("text/html")) {
    throw new Error("a web page came in its place");
  }
  return new Uint8Array(await response.arrayBuffer());
}

async function unzipped(bytes) {
  if (bytes[0] !== 0x1f) return bytes; // some servers have the browser do it
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).arrayBuffer();
}

function checkInteger(name, value, least, most = Infinity) {
  if (Number.isInteger(value) && value >= least && value <= most) return;
  const range = most === Infinity ? `of at least ${least}` : `from ${least} to ${most}`;
  const shown = typeof value === "string" ? `"${value}"` : value;
  throw new RangeError(`${name} must be a whole number ${range}, not ${shown}`);
}

function checkedOptions(options) {
  const defaults = { tokens: 200, temperature: 1, stopAtEnd: false, random: Math.random };
  if (options === null || typeof options !== "object") {
    throw new TypeError("the options must be an object, as in {tokens: 50}");
  }
  const given = Object.entries(options).filter(([, value]) => value !== undefined);
  for (const [name, value] of given) {
    if (!Object.hasOwn(defaults, name)) {
      throw new TypeError(`there is no option ${name}: use ${Object.keys(defaults).join(", ")}`);
    }
    if (typeof value !== typeof defaults[name]) {
      throw new TypeError(`${name} must be a ${typeof defaults[name]}`);
    }
  }
  const all = { ...defaults, ...Object.fromEntries(given) };
  checkInteger("tokens", all.tokens, 0);
  if (!(all.temperature >= 0 && all.temperature < Infinity)) {
    throw new RangeError("temperature must be 0 or more");
  }
  return all;
}

/** What `load` returns. Its public methods are all that a page needs. */
class Model {
  #facts;
  #tokenizer;
  #network;
  #keyboard;
  #lastCall = Promise.resolve();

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
    if (!Array.isArray(ids) && !ArrayBuffer.isView(ids)) {
      throw new TypeError("decode takes an array of ids");
    }
    for (const id of ids) checkInteger("an id", id, 0, this.#tokenizer.spellings.length - 1);
    return this.#tokenizer.decode(ids, { isAtLineStart: true });
  }

  /** The likeliest words that complete the text's last one, or else that follow it. */
  suggest(text, count = 3) {
    return this.#queued(() => {
      checkInteger("count", count, 1);
      return this.#keyboard.suggest(this.#normalized(text), count);
    });
  }

  /** The range that a suggestion replaces: the whole word that is begun before the cursor `at`. */
  wordAt(text, at) {
    this.#normalized(text); // which refuses what is not a string
    checkInteger("the cursor's place", at, 0, text.length);
    const { lexicon } = this.#keyboard;
    const start = at - lexicon.lastWord(text.slice(0, at)).length;
    if (start === at) return { start, end: at };
    const [match] = text.slice(start).matchAll(lexicon.pattern);
    const length = match ? match[0].length : 0;
    return { start, end: Math.max(at, start + length) };
  }

  /** Whether a keyboard puts a space after this word. */
  takesASpace(word) {
    return !this.#keyboard.lexicon.isUnspaced(word);
  }

  /** Scores a text from the boundary token up to and including its end. The log is natural. */
  score(text) {
    return this.#queued(async () => {
      const entry = this.#asInTraining(text);
      const ids = this.#entryIds(entry);
      const tokens = ids.length - 1; // the first is only read, and not predicted
      let logProbability = 0;
      let state = this.#network.initialState;
      for (let start = 0; start < tokens; start += WINDOW) {
        const inputs = ids.slice(start, Math.min(start + WINDOW, tokens));
        const output = await this.#network.run([inputs], [state]);
        for (let at = 0; at < inputs.length; at++) {
          const target = ids[start + at + 1];
          logProbability += Math.log(output.probabilities(at)[target]);
        }
        state = output.state(0);
      }
      const bytes = utf8.encode(entry.replaceAll(END, "\n")).length;
      return { logProbability, tokens, bytes, bpb: -logProbability / Math.LN2 / bytes };
    });
  }

  /** The prompt and its continuation. A temperature of 0 takes the likeliest token. */
  generate(prompt = "", options = {}) {
    return this.#queued(async () => {
      const { tokens, temperature, stopAtEnd, random } = checkedOptions(options);
      const tokenizer = this.#tokenizer;
      const barred = tokenizer.spaced ? null : tokenizer.unknown; // only words can be unknown
      const sampling = { temperature, random, barred };

      const starts = await this.#firstTokens(this.#normalized(prompt));
      const first = draw(starts.map((one) => one.p), starts.map((one) => one.token), sampling);
      const { takenBack } = starts[first];
      let { token, state } = starts[first];

      const drawn = [];
      while (drawn.length < tokens) {
        if (stopAtEnd && token === this.#facts.boundary) break;
        drawn.push(token);
        const output = await this.#network.run([[token]], [state]);
        token = draw(output.probabilities(0), tokenizer.allIds, sampling);
        state = output.state(0);
      }

      const needsNoSpace = !takenBack && /(^|\s)$/.test(prompt);
      const text = tokenizer.decode(drawn, { isAtLineStart: needsNoSpace, mayBeCut: true });
      return prompt + (text.startsWith(takenBack) ? text.slice(takenBack.length) : text);
    });
  }

  /** Every token that could be the first to go past a prompt, with its probability and state. */
  async #firstTokens(text) {
    const network = this.#network;
    const cuts = this.#cuts(text);
    // What all the cuts begin with is read once. Each then has at least one token of its own.
    const wholeIds = cuts[0].ids;
    const shared = Math.min(...cuts.map((cut) => commonLength(wholeIds, cut.ids))) - 1;
    const before = await network.read(wholeIds.slice(0, shared), network.initialState);
    const starts = [];
    for (const { ids, takenBack, allowed } of cuts) {
      const own = ids.slice(shared);
      const output = await network.run([own], [before]);
      let pOfOwn = 1;
      for (let at = 1; at < own.length; at++) pOfOwn *= output.probabilities(at - 1)[own[at]];
      const p = output.probabilities(own.length - 1);
      const state = output.state(0);
      for (const token of allowed) starts.push({ p: pOfOwn * p[token], token, state, takenBack });
    }
    return starts;
  }

  /**
   * Token healing: a prompt may end inside a token, so its end may be taken back. Each cut has the
   * ids to read, the text that it takes back, and the tokens that begin with that text.
   */
  #cuts(text) {
    const tokenizer = this.#tokenizer;
    const whole = { ids: this.#promptIds(text), takenBack: "", allowed: tokenizer.allIds };
    const lastDocument = text.split(this.#facts.reading.separator ?? "\n").at(-1);
    const lastLine = lastDocument.split("\n").at(-1);
    if (tokenizer.spaced) {
      // A known word stands as it is, and an unknown one may be the start of a known one.
      const word = lastLine.split(/[ \t\r\f\v]/).at(-1);
      if (!word || whole.ids.at(-1) !== tokenizer.unknown) return [whole];
      const takenBack = ` ${tokenizer.folded(word)}`;
      const allowed = tokenizer.completions(takenBack);
      return allowed.length ? [{ ids: whole.ids.slice(0, -1), takenBack, allowed }] : [whole];
    }
    const characters = [...lastLine];
    const cuts = [whole];
    for (let length = 1; length <= Math.min(characters.length, tokenizer.longest); length++) {
      const takenBack = characters.slice(-length).join("");
      const allowed = tokenizer.completions(takenBack);
      if (allowed.length) {
        cuts.push({ ids: this.#promptIds(text.slice(0, -takenBack.length)), takenBack, allowed });
      }
    }
    return cuts;
  }

  /** Runs `work` after the calls before it, since they share the session and what was read. */
  #queued(work) {
    const result = this.#lastCall.then(work);
    this.#lastCall = result.catch(() => {});
    return result;
  }

  #normalized(text) {
    if (typeof text !== "string") throw new TypeError("a text must be a string");
    const wellFormed = text.replace(/\p{Surrogate}/gu, "\ufffd");
    if (this.#facts.reading.exact) return wellFormed;
    return wellFormed.replace(/\r\n?/g, "\n").normalize("NFC");
  }

  #promptIds(text) {
    const { boundary, reading } = this.#facts;
    const documents = reading.separator ? text.split(reading.separator) : [text];
    return documents.flatMap((part) => [boundary, ...this.#tokenizer.encode(part)]);
  }

  /** The ids of a text from `#asInTraining`: the boundary token first, and one for each END. */
  #entryIds(entry) {
    const tokenizer = this.#tokenizer;
    const ids = entry.split(END).flatMap((part) => [...tokenizer.encode(part), tokenizer.end]);
    return [this.#facts.boundary, ...ids.slice(0, -1)]; // no END follows the last part
  }

  /** The text as it would stand in the training text: cleaned, and closed by the boundary. */
  #asInTraining(given) {
    const { documents, exact, marker } = this.#facts.reading;
    let text = this.#normalized(given);
    if (!exact) {
      const trimEnd = (line) => line.replace(/(?<![ \t\u00a0])[ \t\u00a0]+$/, "");
      text = text.split("\n").map(trimEnd).join("\n").replace(/^\n+|(?<!\n)\n+$/g, "");
    }
    if (documents === "stream") return `${text}\n`;
    if (documents === "lines") text = text.replaceAll("\n", END);
    if (!marker || !text.includes(marker)) return text + END;
    // A marker takes the line end on each side of it along.
    const parts = text.split(marker);
    for (let at = 0; at < parts.length; at++) {
      if (at > 0) parts[at] = parts[at].replace(/^\n/, "");
      if (at < parts.length - 1) parts[at] = parts[at].replace(/\n$/, "");
    }
    return parts.join(END).replace(/^\udcff+|\udcff+$/gu, "") + END;
  }
}

/** Draws an index into the probabilities `p`, which are of the tokens `ids`. */
function draw(p, ids, { temperature, random, barred }) {
  let best = -1;
  let highest = -1;
  for (let at = 0; at < p.length; at++) {
    if (ids[at] !== barred && p[at] > highest) {
      best = at;
      highest = p[at];
    }
  }
  if (temperature === 0) return best;
  const odds = p.map((one, at) => (ids[at] === barred ? 0 : (one / p[best]) ** (1 / temperature)));
  let left = random() * odds.reduce((sum, one) => sum + one);
  for (let at = 0; at < odds.length; at++) {
    left -= odds[at];
    if (left < 0) return at;
  }
  return best; // rounding has left a little over
}

/** How many ids two sequences have in common at their start. */
function commonLength(ids, others) {
  const firstDifference = ids.findIndex((id, at) => id !== others[at]);
  return firstDifference < 0 ? ids.length : firstDifference;
}

/** The ONNX graph: (tokens, state) -> (logits, next_state). */
class Network {
  constructor(session, { type, shape, runs }, vocabSize) {
    this.session = session;
    this.stateType = type;
    this.stateShape = shape;
    this.vocabSize = vocabSize;
    this.StateArray = type === "int32" ? Int32Array : Float32Array;
    const values = runs.flatMap(([value, count]) => Array(count).fill(value));
    this.initialState = this.StateArray.from(values);
  }

  /**
   * Reads a batch: rows of tokens of one length, each from its own state. The result has each row's
   * next `state`, and the `probabilities` after each token, counted through all the rows.
   */
  async run(rows, states) {
    const { vocabSize } = this;
    const width = this.initialState.length;
    const joined = new this.StateArray(rows.length * width);
    states.forEach((state, row) => joined.set(state, row * width));
    const result = await this.session.run({
      tokens: new ort.Tensor("int32", Int32Array.from(rows.flat()), [rows.length, rows[0].length]),
      state: new ort.Tensor(this.stateType, joined, [rows.length, ...this.stateShape]),
    });
    const logits = result.logits.data;
    return {
      probabilities: (at) => softmax(logits.subarray(at * vocabSize, (at + 1) * vocabSize)),
      state: (row) => result.next_state.data.slice(row * width, (row + 1) * width),
    };
  }

  /** The state after reading `ids` from `state`. */
  async read(ids, state) {
    for (let at = 0; at < ids.length; at += WINDOW) {
      const output = await this.run([ids.slice(at, at + WINDOW)], [state]);
      state = output.state(0);
    }
    return state;
  }
}

function softmax(logits) {
  const p = new Float64Array(logits.length);
  let peak = -Infinity;
  for (let at = 0; at < p.length; at++) {
    if (logits[at] > peak) peak = logits[at];
  }
  let total = 0;
  for (let at = 0; at < p.length; at++) {
    p[at] = Math.exp(logits[at] - peak);
    total += p[at];
  }
  for (let at = 0; at < p.length; at++) p[at] /= total;
  return p;
}

/** The word, character, byte, BPE and unigram tokenizers, as model.json describes them. */
class Tokenizer {
  constructor(facts) {
    this.kind = facts.kind;
    this.spaced = facts.kind === "word"; // each token is a word, and brings a space
    this.end = facts.end;
    this.newline = facts.newline;
    this.unknown = facts.unknown;
    this.foldCase = facts.foldCase;
    this.pattern = facts.pattern; // matches a word or a mark, if punctuation is split off
    this.longestSegment = facts.longestSegment; // in bytes; only BPE and unigram have one
    this.scores = facts.scores ?? []; // only unigram has them

    this.ids = new Map(); // by a token's text
    this.byteIds = []; // by a byte's value
    const specials = [this.end, this.newline, this.unknown];
    facts.tokens.forEach((token, id) => {
      if (typeof token === "number") this.byteIds[token] = id;
      else if (this.spaced || !specials.includes(id)) this.ids.set(token, id);
    });
    this.spellings = facts.tokens.map((token, id) => this.#spelling(token, id));
    this.allIds = facts.tokens.map((_, id) => id);
    this.longest = this.spellings.reduce((most, one) => Math.max(most, one.length), 0);
    // SentencePiece scores an unknown character 10 below its rarest piece.
    const lowest = this.scores.reduce((least, one) => Math.min(least, Math.fround(one)), 0);
    this.unknownScore = Math.fround(lowest - 10);
  }

  folded(text) {
    return this.foldCase ? text.toLowerCase() : text;
  }

  encode(text) {
    return text.split("\n").flatMap((line, at) => {
      const ids = this.#encodeLine(line);
      return at === 0 ? ids : [this.newline, ...ids];
    });
  }

  /** The text of `ids`. With `mayBeCut`, half a character at the end is left out. */
  decode(ids, { isAtLineStart = false, mayBeCut = false } = {}) {
    const bytes = [];
    for (const id of ids) {
      const spelling = [...this.spellings[id]];
      if (this.spaced && isAtLineStart && spelling[0] === SPACE_BYTE) spelling.shift();
      isAtLineStart = spelling.at(-1) === NEWLINE_BYTE;
      for (const byte of spelling) bytes.push(byte);
    }
    const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
    return decoder.decode(Uint8Array.from(bytes), { stream: mayBeCut });
  }

  /** The tokens that begin with `text`, and add to it. */
  completions(text) {
    const start = utf8.encode(text);
    const fits = (one) => one.length > start.length && start.every((byte, at) => one[at] === byte);
    return this.allIds.filter((id) => id !== this.unknown && fits(this.spellings[id]));
  }

  /** The bytes that a token stands for. In model.json it is a text, or the value of one byte. */
  #spelling(token, id) {
    if (typeof token === "number") return Uint8Array.of(token);
    if (id === this.end || id === this.newline) return utf8.encode("\n");
    return utf8.encode(this.spaced ? ` ${token}` : token);
  }

  #encodeLine(line) {
    if (this.spaced) {
      let text = this.folded(line);
      if (this.pattern) text = text.replace(new RegExp(this.pattern, "g"), " $& ");
      const words = text.split(/[ \t\r\f\v]+/).filter((word) => word !== "");
      return words.map((word) => this.ids.get(word) ?? this.unknown);
    }
    const symbols = this.longestSegment
      ? this.#segments(line).flatMap((segment) => this.#pieces(segment))
      : [...line];
    const asBytes = (symbol) => [...utf8.encode(symbol)].map((byte) => this.byteIds[byte]);
    return symbols.flatMap((symbol) => this.ids.get(symbol) ?? asBytes(symbol));
  }

  /** Cuts a long line into segments: before a space where there is one, or else a character. */
  #segments(line) {
    if (3 * line.length <= this.longestSegment) return [line]; // a UTF-16 unit takes up to 3 bytes
    const bytes = utf8.encode(line);
    const cuts = [0];
    while (bytes.length - cuts.at(-1) > this.longestSegment) {
      let limit = cuts.at(-1) + this.longestSegment;
      const space = bytes.lastIndexOf(SPACE_BYTE, limit - 1);
      while ((bytes[limit] & 0xc0) === 0x80) limit--; // which is inside a character
      cuts.push(space > cuts.at(-1) ? space : limit);
    }
    const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
    return cuts.map((start, at) => decoder.decode(bytes.subarray(start, cuts[at + 1])));
  }

  #pieces(segment) {
    // SentencePiece would take U+2581 for a space, so that stands alone and is spelled in bytes.
    return segment.split(/(\u2581)/).flatMap((part) => {
      if (part === "\u2581") return [part];
      return this.kind === "bpe" ? this.#bpePieces([...part]) : this.#unigramPieces([...part]);
    });
  }

  /** Merges the pair with the lowest id, the leftmost first, until no pair is a token. */
  #bpePieces(symbols) {
    const pairId = (at) => {
      if (at + 1 >= symbols.length) return Infinity;
      return this.ids.get(symbols[at] + symbols[at + 1]) || Infinity;
    };
    const pairIds = symbols.map((_, at) => pairId(at));
    while (true) {
      const lowest = Math.min(...pairIds);
      if (lowest === Infinity) return symbols;
      const at = pairIds.indexOf(lowest);
      symbols.splice(at, 2, symbols[at] + symbols[at + 1]);
      pairIds.splice(at, 2, pairId(at));
      if (at > 0) pairIds[at - 1] = pairId(at - 1);
    }
  }

  /** Finds the likeliest pieces by Viterbi, rounding as SentencePiece does to break ties alike. */
  #unigramPieces(characters) {
    const best = [0]; // the best score of the text up to each place
    const starts = []; // where the last piece of that best text starts
    for (let start = 0; start < characters.length; start++) {
      const lastEnd = Math.min(characters.length, start + this.longest);
      let piece = "";
      for (let end = start + 1; end <= lastEnd; end++) {
        piece += characters[end - 1];
        const id = this.ids.get(piece);
        if (id === undefined && end > start + 1) continue; // only one character may be unknown
        const own = id === undefined ? this.unknownScore : Math.fround(this.scores[id]);
        const score = Math.fround(best[start] + own);
        if (best[end] === undefined || score > best[end]) {
          best[end] = score;
          starts[end] = start;
        }
      }
    }
    const pieces = [];
    for (let end = characters.length; end > 0; end = starts[end]) {
      pieces.push(characters.slice(starts[end], end).join(""));
    }
    return pieces.reverse();
  }
}

// On the way to 하고, the screen shows 학: so a word is matched by the keys that type it.
const LEADS = "ㄱㄲㄴㄷㄸㄹㅁㅂㅃㅅㅆㅇㅈㅉㅊㅋㅌㅍㅎ";
const VOWELS = "ㅏㅐㅑㅒㅓㅔㅕㅖㅗㅘㅙㅚㅛㅜㅝㅞㅟㅠㅡㅢㅣ";
const TAILS = ["", ..."ㄱㄲㄳㄴㄵㄶㄷㄹㄺㄻㄼㄽㄾㄿㅀㅁㅂㅄㅅㅆㅇㅈㅊㅋㅌㅍㅎ"];
// Each entry is a letter, and then the two keys that type it.
const TWO_KEYS = new Map(
  "ㅘㅗㅏ ㅙㅗㅐ ㅚㅗㅣ ㅝㅜㅓ ㅞㅜㅔ ㅟㅜㅣ ㅢㅡㅣ ㄳㄱㅅ ㄵㄴㅈ ㄶㄴㅎ ㄺㄹㄱ ㄻㄹㅁ ㄼㄹㅂ ㄽㄹㅅ ㄾㄹㅌ ㄿㄹㅍ ㅀㄹㅎ ㅄㅂㅅ"
    .split(" ")
    .map((entry) => [entry[0], entry.slice(1)]),
);

/** The text with each Korean syllable replaced by the keys that type it. */
function koreanKeys(text) {
  const letters = text.replace(/[가-힣]/g, (syllable) => {
    const code = syllable.charCodeAt(0) - 0xac00;
    const lead = Math.floor(code / (VOWELS.length * TAILS.length));
    const vowel = Math.floor(code / TAILS.length) % VOWELS.length;
    return LEADS[lead] + VOWELS[vowel] + TAILS[code % TAILS.length];
  });
  return letters.replace(/[ㄱ-ㅣ]/g, (letter) => TWO_KEYS.get(letter) ?? letter);
}

/** Says which words begin as what was typed, and in which form they are offered. */
class Matching {
  #parts = new Map(); // what `#takenApart` gave, by character

  constructor({ accents, plainQuotes, specialLetters }, isUnspaced) {
    this.accent = new RegExp(`[${accents}]`, "u");
    this.plainQuotes = plainQuotes;
    this.specialLetters = specialLetters;
    this.isUnspaced = isUnspaced;
  }

  /**
   * The keys that type a text, with no regard to case or to the kind of apostrophe. Its accents are
   * listed apart, each with the number of keys before it.
   */
  spellingOf(text) {
    const spelling = { keys: "", accents: [] };
    for (const character of text) {
      if (!this.#parts.has(character)) this.#parts.set(character, this.#takenApart(character));
      for (const part of this.#parts.get(character)) {
        if (this.accent.test(part)) spelling.accents.push(`${spelling.keys.length}${part}`);
        else spelling.keys += part;
      }
    }
    return spelling;
  }

  /** `word` with the capitals and the apostrophe of `typed`. A name keeps its own capitals. */
  asTyped(word, typed, listed) {
    const given = [...typed];
    if (!word.startsWith(typed) && listed.has(word.toLowerCase())) word = word.toLowerCase();
    const isAllCapitals = !/\p{Lowercase}/u.test(typed) && given.filter(isCapital).length > 1;
    if (isAllCapitals) word = word.toUpperCase();
    const typedQuotes = new Map(); // by their plain form
    for (const character of given) {
      if (character in this.plainQuotes) typedQuotes.set(this.plainQuotes[character], character);
    }
    const characters = [...word].map((own, at) => {
      if (!isCapital(given[at])) return typedQuotes.get(this.plainQuotes[own]) ?? own;
      return this.#takenApart(given[at]) === this.#takenApart(own) ? given[at] : own.toUpperCase();
    });
    return characters.join("");
  }

  withPlainQuotes(word) {
    return [...word].map((character) => this.plainQuotes[character] ?? character).join("");
  }

  /** A character as its keys and accents, in lower case. */
  #takenApart(character) {
    if (this.isUnspaced(character)) return character;
    const plain =
      this.plainQuotes[character] ?? this.specialLetters[character] ?? koreanKeys(character);
    // By way of the capital, so that ς is σ.
    return plain.toUpperCase().toLowerCase().normalize("NFD");
  }
}

function isCapital(character) {
  return character !== undefined && /\p{Uppercase}/u.test(character);
}

/** Whether a spelling begins as `typed`. Accents may be left out, but a typed one must be there. */
function beginsAs(spelling, typed) {
  if (!spelling.keys.startsWith(typed.keys)) return false;
  return typed.accents.every((accent) => spelling.accents.includes(accent));
}

function byKeys(first, second) {
  if (first.keys === second.keys) return 0;
  return first.keys < second.keys ? -1 : 1;
}

/** A node in the tree of words: the entries that share their first `depth` tokens. */
class Branch {
  #children;

  /** The entries must be sorted by their keys. */
  constructor(entries, depth) {
    this.entries = entries;
    this.depth = depth;
    this.own = entries.find((entry) => entry.tokens.length === depth); // the word that ends here
  }

  /** The branches below this one, by their next token. They are made when first asked for. */
  get children() {
    if (this.#children) return this.#children;
    const groups = new Map();
    for (const entry of this.entries) {
      if (entry.tokens.length <= this.depth) continue;
      const token = entry.tokens[this.depth];
      if (!groups.has(token)) groups.set(token, []);
      groups.get(token).push(entry);
    }
    this.#children = new Map();
    for (const [token, entries] of groups) {
      this.#children.set(token, new Branch(entries, this.depth + 1));
    }
    return this.#children;
  }

  /** The next tokens after which `all` the words begin as `typed`, and those where `some` do. */
  matching(typed) {
    const counts = new Map(); // of the words that match, by their next token
    for (let at = this.#firstFrom(typed.keys); at < this.entries.length; at++) {
      const entry = this.entries[at];
      if (!entry.keys.startsWith(typed.keys)) break;
      const token = entry.tokens[this.depth];
      if (token !== undefined && beginsAs(entry, typed)) {
        counts.set(token, (counts.get(token) ?? 0) + 1);
      }
    }
    const all = [];
    const some = [];
    for (const [token, count] of counts) {
      if (count === this.children.get(token).entries.length) all.push(token);
      else some.push(token);
    }
    return { all, some };
  }

  /** The index of the first entry that does not sort before `keys`, by binary search. */
  #firstFrom(keys) {
    let low = 0;
    let high = this.entries.length;
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.entries[middle].keys < keys) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}

/** The words that may be offered, as trees of their tokens, and the rules for what a word is. */
class Lexicon {
  #treeWithoutSpace;
  #treeAfterSpace;

  constructor(tokenizer, words, rules) {
    const { letters, marks, joiners, hebrew, unspaced, longest } = rules;
    // U+FE0F makes an emoji of the letter before it.
    const run = `(?:[${letters}](?!\\ufe0f)[${marks}]*)+`;
    const joiner = `(?:[${joiners}]|(?<=[${hebrew}])"(?=[${hebrew}]))`;
    const word = `${run}(?:${joiner}${run})*(?:(?<=[${hebrew}])')?|[${unspaced}]`;
    const oneWord = new RegExp(`^(?:${word})$`, "u");
    const onlyUnspaced = new RegExp(`^[${unspaced}]+$`, "u");
    this.tokenizer = tokenizer;
    this.longest = longest;
    this.pattern = new RegExp(word, "gu");
    // This matches from a word's last letter on, if the word may still go on.
    this.openEnd = new RegExp(`^(?:.[${joiners}]?|[${hebrew}]")$`, "u");
    this.isUnspaced = (text) => onlyUnspaced.test(text);
    this.matching = new Matching(rules, this.isUnspaced);
    const wellFormed = words.filter((one) => oneWord.test(one));
    this.words = new Set(wellFormed.map((one) => tokenizer.folded(one)));
    this.apostrophes = [..."'’"].filter((mark) => words.some((one) => one.includes(mark)));

    const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
    const texts = tokenizer.spellings.map((one) => decoder.decode(one));
    // A keyboard for scripts without spaces offers phrases, and the tokenizer has learnt some.
    for (const text of texts.filter(this.isUnspaced)) {
      if ([...text].every((letter) => this.words.has(letter))) this.words.add(text);
    }
    // A part of a character may go on to be a letter, and a joiner may be inside the word.
    const mayGoOn = new RegExp(`^(?:$|[\\ufffd${letters}${marks}${joiners}${unspaced}])`, "u");
    this.endingTokens = tokenizer.allIds.filter((id) => !mayGoOn.test(texts[id]));
    this.isEveryTokenAWord = this.endingTokens.length > 0.99 * texts.length;
    this.#treeWithoutSpace = this.#tree(this.words, false);
    this.#treeAfterSpace = this.#tree(this.words, true);
  }

  /** The trees to search after the text `before`: of the listed words, and of its new ones. */
  roots(before) {
    const isAfterASpace = before.endsWith(" ");
    const listed = isAfterASpace ? this.#treeAfterSpace : this.#treeWithoutSpace;
    const found = this.tokenizer.folded(before).match(this.pattern) ?? [];
    const isNew = (word) => !this.words.has(word) && [...word].length <= this.longest;
    return [listed, this.#tree(new Set(found.filter(isNew)), isAfterASpace)];
  }

  /** The word that the text ends inside, or "". In a script without spaces it is always "". */
  lastWord(text) {
    const tail = text.slice(-2 * this.longest);
    const last = [...tail.matchAll(this.pattern)].at(-1);
    if (!last || this.isUnspaced(last[0])) return "";
    const fromLastLetter = tail.slice(last.index + last[0].length - 1);
    return this.openEnd.test(fromLastLetter) ? tail.slice(last.index) : "";
  }

  /** A model that has read only one kind of apostrophe is given that kind. */
  withOwnApostrophes(text) {
    return this.apostrophes.length === 1 ? text.replace(/['’]/g, this.apostrophes[0]) : text;
  }

  #tree(words, isAfterASpace) {
    const space = isAfterASpace && !this.tokenizer.spaced ? " " : "";
    const entries = [];
    for (const word of words) {
      const tokens = this.tokenizer.encode(space + word);
      if (tokens.length && !tokens.includes(this.tokenizer.unknown)) {
        entries.push({ word, ...this.matching.spellingOf(word), tokens });
      }
    }
    return new Branch(entries.sort(byKeys), 0);
  }
}

/**
 * Finds the likeliest words at one place in a text, by a best-first search that keeps its steps.
 *
 * A path is a sequence of tokens. It has its probability `p`, its last `token`, the `branch` that
 * it leads to, a `key` that names it, and the key of its `parent`. The frontier holds paths and
 * whole words, sorted so that the likeliest is last.
 */
class Search {
  #steps = new Map(); // by a path's key: the next token's probabilities, and the state

  /** After `state`, the model has still to read `token`. */
  constructor(network, lexicon, roots, token, state) {
    this.network = network;
    this.lexicon = lexicon;
    this.#steps.set(null, { state });
    this.roots = roots.map((branch) => ({ p: 1, key: "", parent: null, token, branch }));
  }

  async likeliest(typed, count) {
    const { matching, words } = this.lexicon;
    const frontier = [];
    const total = await this.#addBeginnings(matching.spellingOf(typed), frontier);
    const found = new Map();
    const offer = ({ word, p }) => {
      const form = matching.asTyped(word, typed, words);
      const plain = matching.withPlainQuotes(form);
      // Of words that look alike, only the first is offered.
      if (!found.has(plain)) found.set(plain, { word: form, probability: p / total });
    };
    for (let round = 0; round < (MOST_STEPS_PER_WORD * count) / BATCH_SIZE; round++) {
      const waiting = []; // the paths that the network has to read
      while (found.size < count && waiting.length < BATCH_SIZE && frontier.length) {
        // A path that is waiting may still lead to a likelier word than this one.
        if (waiting.length && frontier.at(-1).word) break;
        const best = frontier.pop();
        if (best.word) offer(best);
        else if (this.#needsAStep(best)) waiting.push(best);
        else this.#expand(best, frontier);
      }
      if (!waiting.length) break;
      await this.#step(waiting);
      for (const path of waiting) this.#expand(path, frontier);
    }
    return [...found.values()].filter((one) => one.probability > 0);
  }

  /** Adds the shortest paths whose words all begin as `typed`, and returns their total `p`. */
  async #addBeginnings(typed, frontier) {
    let paths = this.roots;
    await this.#step(paths);
    if (!typed.keys) {
      for (const path of paths) this.#expand(path, frontier);
      return 1;
    }
    let total = 0;
    const counted = new Set(); // two trees may hold the same path
    while (paths.length) {
      await this.#step(paths);
      const longer = [];
      for (const path of paths) {
        const { all, some } = path.branch.matching(typed);
        const matches = this.#extended(path, all);
        for (const match of matches) {
          if (!counted.has(match.key)) total += match.p;
          counted.add(match.key);
        }
        if (path.branch.own && beginsAs(path.branch.own, typed)) {
          const word = this.#word(path);
          total += word.p;
          matches.push(word);
        }
        insert(frontier, matches);
        longer.push(...this.#extended(path, some));
      }
      paths = longer.sort((a, b) => b.p - a.p).slice(0, BEAM_WIDTH);
    }
    return total;
  }

  /** Adds each path that is one token longer to the frontier, and the word that ends here. */
  #expand(path, frontier) {
    const { own, children } = path.branch;
    const more = this.#extended(path, [...children.keys()]);
    if (own) more.push(this.#word(path));
    insert(frontier, more);
  }

  /** The paths that go on from `path` with each of `tokens`. */
  #extended(path, tokens) {
    const p = this.#steps.get(path.key)?.p;
    return tokens.map((token) => ({
      p: path.p * p[token],
      key: `${path.key} ${token}`,
      parent: path.key,
      token,
      branch: path.branch.children.get(token),
    }));
  }

  /** The path's own word. It counts only with a token that ends it, so "the" is not "there". */
  #word(path) {
    let ending = 1;
    if (!this.#endsByItself(path.branch)) {
      const { p } = this.#steps.get(path.key);
      ending = this.lexicon.endingTokens.reduce((sum, id) => sum + p[id], 0);
    }
    return { p: path.p * ending, word: path.branch.own.word };
  }

  #endsByItself({ own }) {
    return this.lexicon.isEveryTokenAWord || !own || this.lexicon.isUnspaced(own.word);
  }

  /** Whether the network must read a path before it can be expanded. */
  #needsAStep({ key, branch }) {
    if (this.#steps.has(key)) return false;
    return branch.children.size > 0 || !this.#endsByItself(branch);
  }

  /** Has the network read the last token of each path that it has not read yet, in one batch. */
  async #step(paths) {
    const distinct = new Map(paths.map((path) => [path.key, path]));
    const unread = [...distinct.values()].filter((path) => !this.#steps.has(path.key));
    if (!unread.length) return;
    const states = unread.map((path) => this.#steps.get(path.parent).state);
    const output = await this.network.run(unread.map((path) => [path.token]), states);
    unread.forEach((path, row) => {
      this.#steps.set(path.key, { p: output.probabilities(row), state: output.state(row) });
    });
  }
}

function insert(frontier, more) {
  for (const one of more) frontier.push(one);
  frontier.sort((a, b) => a.p - b.p);
}

/** Suggests words for a text that is being typed. What it read for one key serves for the next. */
class Keyboard {
  #ids = []; // the last ids that were read
  #states; // each is a `state`, after the first `length` of those ids
  #searches = new Map(); // the last three, by the text before the word

  constructor(network, lexicon, promptIds) {
    this.network = network;
    this.lexicon = lexicon;
    this.promptIds = promptIds;
    this.#states = [{ length: 0, state: network.initialState }];
  }

  async suggest(text, count) {
    const replaces = this.lexicon.lastWord(text);
    const before = text.slice(0, text.length - replaces.length);
    let found = await this.#likeliest(before, replaces, count);
    if (!replaces) found = await this.#withLongerPhrases(text, found, count);
    return found.map((one) => ({ ...one, replaces }));
  }

  /** Adds the ends of phrases: without spaces, the text's last token may begin a longer one. */
  async #withLongerPhrases(text, following, count) {
    const { tokenizer, words, isUnspaced } = this.lexicon;
    const lastCharacter = [...text.slice(-2)].at(-1) ?? "";
    if (!isUnspaced(lastCharacter)) return following;
    const lastLine = text.slice(text.lastIndexOf("\n") + 1);
    const last = tokenizer.decode(this.promptIds(lastLine).slice(-1));
    if (!isUnspaced(last) || !words.has(last)) return following;

    const phrases = await this.#likeliest(text.slice(0, -last.length), last, count + 1);
    const shares = new Map(phrases.map((one) => [one.word.slice(last.length), one.probability]));
    const pOfNoMore = shares.get("") ?? 0; // that the last token is a whole phrase as it stands
    for (const { word, probability } of following) {
      shares.set(word, (shares.get(word) ?? 0) + pOfNoMore * probability);
    }
    return [...shares]
      .map(([word, probability]) => ({ word, probability }))
      .filter((one) => one.word !== "" && one.probability > 0)
      .sort((a, b) => b.probability - a.probability)
      .slice(0, count);
  }

  async #likeliest(before, typed, count) {
    if (!this.#searches.has(before)) {
      const text = this.lexicon.withOwnApostrophes(before);
      const ids = this.promptIds(text.replace(/ $/, "")); // tokens bring the space before them
      const state = await this.#stateAfter(ids.slice(0, -1));
      const roots = this.lexicon.roots(text);
      this.#searches = new Map([...this.#searches].slice(-2));
      this.#searches.set(before, new Search(this.network, this.lexicon, roots, ids.at(-1), state));
    }
    return this.#searches.get(before).likeliest(typed, count);
  }

  /** The state after `ids`, read on from the latest state that is kept of the same beginning. */
  async #stateAfter(ids) {
    const shared = commonLength(ids, this.#ids);
    const states = this.#states.filter((one) => one.length <= shared);
    while (states.at(-1).length < ids.length) {
      const { length, state } = states.at(-1);
      // Near the end, where the user edits, each token gets a state of its own.
      const size = ids.length - length >= WINDOW + KEPT_STATES / 4 ? WINDOW : 1;
      const after = await this.network.read(ids.slice(length, length + size), state);
      states.push({ length: length + size, state: after });
    }
    // Keep the first state, the latest ones, and one for each window before those.
    const windowOf = (at) => Math.ceil(states[at].length / WINDOW);
    this.#states = states.filter(
      (_, at) => at === 0 || at >= states.length - KEPT_STATES || windowOf(at) > windowOf(at - 1),
    );
    this.#ids = ids;
    return states.at(-1).state;
  }
}
