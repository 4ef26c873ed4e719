// The API's ranking methods, and the menus that offer them.

const MENU = {
  "By quality": {
    pairwise: { about: "who probably beats whom", claim: "Each comment stands above those it probably beats." },
    wilson: { about: "a cautious lower bound", claim: "Comments by a cautious guess at their approval." },
    average: { about: "share of upvotes", claim: "Comments by their share of upvotes." },
    net: { about: "upvotes minus downvotes", claim: "Comments by upvotes minus downvotes." },
    thompson: { about: "one random draw each", claim: "Comments by a random draw of their approval." },
    "expected-rank": { about: "best average place", claim: "Comments by the place that they can expect." },
  },
  "By age or dispute": {
    new: { about: "newest first", claim: "The newest comments first." },
    old: { about: "oldest first", claim: "The oldest comments first." },
    controversial: { about: "many votes, evenly split", claim: "The most disputed comments first." },
    hot: { about: "net votes and youth", claim: "Young comments with many net votes first." },
  },
};

export const METHODS = new Map(Object.values(MENU).flatMap(Object.entries));

export function offerMethods(select) {
  for (const [label, methods] of Object.entries(MENU)) {
    const group = Object.assign(document.createElement("optgroup"), { label });
    group.append(...Object.keys(methods).map((name) => new Option(name)));
    select.append(group);
  }
}
