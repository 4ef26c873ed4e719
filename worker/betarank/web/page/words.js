// Numbers, times and ids as the page writes them.

// Characters of an id that can be taken in at a glance.
const SHORT_ID = 32;
const UNITS = Object.entries({ year: 31_557_600, month: 2_629_800, day: 86_400, hour: 3600, minute: 60 });

const numbers = new Intl.NumberFormat("en");
const ordinals = new Intl.PluralRules("en", { type: "ordinal" });
const ages = new Intl.RelativeTimeFormat("en", { style: "narrow" });

export const number = numbers.format;

export const count = (amount, one, many) => `${number(amount)} ${amount === 1 ? one : many}`;

export const ordinal = (place) => number(place) + ({ one: "st", two: "nd", few: "rd" }[ordinals.select(place)] ?? "th");

export const percent = (share, digits = 0) => `${(100 * share).toFixed(digits)}%`;

export function chanceInWords(chance) {
  if (chance === undefined) return "";
  if (Math.abs(chance - 0.5) < 1e-12) return "an even match with the next";
  let odds = percent(chance, Math.abs(chance - 0.5) < 0.01 ? 2 : 0);
  if (chance >= 0.995) odds = "over 99%";
  if (chance < 0.005) odds = "under 1%";
  return `${odds} chance to beat the next`;
}

/** Both times are in ms. */
export function age(created, now) {
  const seconds = (created - now) / 1000;
  const [unit, length] = UNITS.find(([, length]) => Math.abs(seconds) >= length) ?? [];
  return unit ? ages.format(Math.trunc(seconds / length), unit) : "just now";
}

/** Labels that tell ids apart. Long ones lose the start that they all share, such as a site's address. */
export function labels(ids) {
  const long = ids.filter((id) => id.length > SHORT_ID);
  let shared = long.length > 1 ? long[0] : "";
  for (const id of long) while (!id.startsWith(shared)) shared = shared.slice(0, -1);
  const cut = shared.search(/[-/:=?&#_. ][^-/:=?&#_. ]*$/); // The last separator, so that no word is split.
  return ids.map((id) => (id.length > SHORT_ID && cut > 0 ? `…${id.slice(cut)}` : id));
}
