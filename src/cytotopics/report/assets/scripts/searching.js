// What a search finds. Each word that is typed must start a word of some text of the row, whatever
// its case, accents, dashes and underscores. A number or a single letter must stand whole. A plus,
// or a minus that ends a word, is a marker's sign.

const unaccented = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").replace(/[\p{Pd}−]/gu, "-");

// "pS6" also has the word "S6".
const searchable = (text) => unaccented(text).replace(/(\p{Ll})(\p{Lu})/gu, "$1_$2").toLowerCase();

// The words of `query`, each with a `pattern` for `searchable` text and the `number` that it may be.
// A number belongs to the word before it if, in any of `texts`, a number follows that word.
function searchTerms(query, texts) {
  const GAP = "[^\\p{L}\\p{N}+]*";
  function source(word) {
    const parts = word.match(/\d+(?:\.\d+)?|[\p{L}\p{N}+]|(?<=[\p{L}\p{N}])-$/gu) ?? [];
    const whole = (part) => (/\d/.test(part) ? `(?<!\\d\\.?)${part.replace(".", "\\.")}(?!\\.?\\d)` : `[${part}]`);
    const joined = parts.map((part, at) => (at && !"+-".includes(part) ? GAP : "") + whole(part)).join("");
    return /^[\p{L}\d]/u.test(parts[0] ?? "") ? `(?<!\\p{L})${joined}${/^\p{L}$/u.test(word) ? "(?!\\p{L})" : ""}` : joined;
  }
  const words = [];
  for (const word of unaccented(query).toLowerCase().split(/\s+/).filter(source)) {
    const numbered = words.length && /^\d/.test(word) && new RegExp(`${source(words.at(-1))}${GAP}\\d`, "u");
    const belongs = numbered && /\p{L}$/u.test(words.at(-1)) && texts.some((text) => numbered.test(text));
    words.push(belongs ? `${words.pop()} ${word}` : word);
  }
  return words.map((word) => ({ pattern: new RegExp(source(word), "u"), number: Number(word) }));
}
