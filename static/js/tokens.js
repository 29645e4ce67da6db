// The token view: text tinted by probability, a strip along it, and each token's alternatives.
import { request } from "./page.js";

const STRIP_BARS = 240;
const JUMPS = 3;
const BLOCK = 300;
const nearby = new IntersectionObserver((entries) => entries.forEach((entry) => entry.isIntersecting && entry.target.tint()));
const popover = document.getElementById("popover");
let open = null;
let closing = 0;

function make(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

function percent(logprob) {
  if (logprob === null) return "unavailable";
  const value = 100 * Math.exp(logprob);
  return value < 0.1 ? "< 0.1%" : `${value.toFixed(value < 10 || (value > 99 && value < 99.95) ? 1 : 0)}%`;
}

const partial = (text) => !text || text.includes("\ufffd");
const visible = (text) => (partial(text) ? "(partial)" : text.replaceAll("\n", "↵").replaceAll("\t", "⇥").replace(/^ +| +$/g, (spaces) => "·".repeat(spaces.length)));
const tint = ({ logprob }) => (logprob === null ? "px" : logprob < Math.log(0.2) ? "p3" : logprob < Math.log(0.5) ? "p2" : logprob < Math.log(0.8) ? "p1" : "");

export async function showTokens(column) {
  const host = column.querySelector("[data-view=confidence]");
  if (!host || host.hasChildNodes()) return;
  host.append(make("p", "hint", "Loading…"));
  const view = await (await request(column.dataset.tokens))?.json();
  if (!view) return host.replaceChildren();
  const content = () => make("div", "plain", column.querySelector("[data-view=raw]").textContent);
  if (!view.pieces?.length) return host.replaceChildren(make("p", "hint", `Token probabilities were ${view.why ?? "not returned"}.`), content());
  document.getElementById("meaning").textContent = `Probabilities are ${view.meaning}. They show the model's certainty, not whether it is right.`;
  const tokens = new Tokens(view, column.dataset.branch, host.dataset.prefill);
  // The alternatives are most of the data, so the text does not wait for them. Each line is parsed when it is shown.
  setTimeout(async () => {
    tokens.lines = (await (await request(`${column.dataset.tokens}?alternatives`))?.text())?.split("\n");
    if (open === tokens) tokens.show(tokens.at, tokens.pinned);
  }, view.pieces.length > BLOCK ? 300 : 0);
  const unaligned = view.aligned ? [] : [content(), make("p", "hint", "The tokens do not spell this text, so they are listed apart.")];
  host.replaceChildren(tokens.strip(), make("div", "summary", ...tokens.summary()), ...unaligned, tokens.text);
}

class Tokens {
  constructor(view, branchUrl, prefill) {
    this.view = view;
    this.branchUrl = view.branches && branchUrl;
    this.pieces = view.pieces.map(([text, logprob, count, chosen, rival], at) => ({ text, logprob, count, chosen, rival, at }));
    this.at = -1;
    this.text = make("div", `plain tokens${view.aligned ? "" : " unaligned"}`);
    Object.assign(this.text, { tabIndex: 0, dir: "auto", role: "group", ariaLabel: "Tokens. The arrow keys move through them, and Enter goes to the alternatives." });
    this.spans = [];
    this.blocks = [];
    let start = 0;
    for (const { text, at } of this.pieces) {
      if (at < this.pieces.length - 1 && !(text.endsWith("\n") && at - start > BLOCK)) continue;
      this.blocks.push(this.block(start, at + 1, start ? "" : prefill));
      start = at + 1;
    }
    this.text.append(...this.blocks);
    this.blocks[0].tint();
    const point = (event) => event.target.piece && this.show(event.target.piece.at, event.type === "click");
    this.text.addEventListener("click", point);
    this.text.addEventListener("pointermove", (event) => open?.pinned || event.target.piece?.at === (open === this && this.at) || point(event));
    this.text.addEventListener("pointerleave", closeSoon);
    this.text.addEventListener("keydown", (event) => this.key(event));
  }

  // Plain text until it is about to be seen: tinting every token of a long answer at once takes seconds.
  block(start, end, prefill) {
    const pieces = this.pieces.slice(start, end);
    const block = Object.assign(make("div", "", prefill + pieces.map((piece) => piece.text).join("")), { end });
    block.tint = () => {
      if (this.spans[start]) return;
      block.replaceChildren(make("span", "quiet", prefill));
      for (const piece of pieces) {
        // The space before a word stays untinted, which keeps words apart.
        const space = this.view.aligned && /^ \S/.test(piece.text) ? " " : "";
        this.spans[piece.at] = Object.assign(make("span", tint(piece), piece.text.slice(space.length)), { piece });
        block.append(space, this.spans[piece.at]);
      }
    };
    nearby.observe(block);
    return block;
  }

  key(event) {
    const last = this.pieces.length - 1;
    const to = { ArrowRight: this.at + 1, ArrowLeft: this.at - 1, Home: 0, End: last }[event.key];
    if (to !== undefined) this.jump(Math.min(Math.max(to, 0), last));
    else if (event.key === "Enter" && open === this) popover.querySelector("a")?.focus();
    else return;
    event.preventDefault();
  }

  jump(at) {
    this.blocks.find((block) => at < block.end).tint();
    this.text.focus({ preventScroll: true });
    this.spans[at].scrollIntoView({ block: "nearest" });
    this.show(at, true);
  }

  show(at, pinned) {
    close();
    Object.assign(this, { at, pinned });
    open = this;
    this.spans[at].classList.add("current");
    popover.replaceChildren(...this.alternatives(this.pieces[at]));
    popover.hidden = false;
    this.place();
  }

  place() {
    const box = this.spans[this.at].getBoundingClientRect();
    const below = box.bottom + popover.offsetHeight < innerHeight || box.top < popover.offsetHeight;
    popover.style.left = `${scrollX + Math.max(8, Math.min(box.left - 20, innerWidth - popover.offsetWidth - 16))}px`;
    popover.style.top = `${scrollY + (below ? box.bottom + 4 : box.top - popover.offsetHeight - 4)}px`;
  }

  alternatives(piece) {
    if (!piece.count) return [make("p", "hint", "The server gave no probability for this part.")];
    if (!this.lines) return [make("p", "hint", `${percent(piece.logprob)}. Loading the alternatives…`)];
    const others = JSON.parse(this.lines[piece.at]);
    const rows = others.map(([text, logprob], position) => ({ text, logprob, position }));
    // For a character made of several tokens, the chosen row stands for all of them.
    const picked = { text: piece.text, logprob: piece.logprob, position: -1 };
    rows.splice(piece.chosen < 0 ? rows.length : piece.chosen, 1, picked);
    rows.sort((one, other) => (other.logprob ?? -1e9) - (one.logprob ?? -1e9));
    const notes = [
      piece.chosen < 0 && others.length && `The chosen token is not among the ${others.length} most likely.`,
      piece.count > 1 && `${piece.count} tokens together; the alternatives are for the first.`,
      this.branchUrl && "Pick one to branch from here.",
    ];
    return [...rows.map((row) => this.row(piece, row, row === picked)), ...notes.filter(Boolean).map((note) => make("p", "hint", note))];
  }

  row(piece, { text, logprob, position }, picked) {
    const bar = make("i", "");
    bar.style.width = `${logprob === null ? 0 : 100 * Math.exp(logprob)}%`;
    const branches = this.branchUrl && !partial(text) && !/^(<\|.*\|>|<\/s>)$/.test(text);
    const cells = [make("span", "", picked ? "✓" : ""), make("code", "", visible(text)), bar, make("span", "figure", percent(logprob))];
    const row = make(branches ? "a" : "div", `alternative${picked ? " picked" : ""}`, ...cells);
    if (branches) Object.assign(row, { href: `${this.branchUrl}?piece=${piece.at}&alternative=${position}`, title: "Branch from here" });
    return row;
  }

  strip() {
    const size = Math.ceil(this.pieces.length / STRIP_BARS);
    const bars = [];
    // A bar stands for its least likely piece, so that one doubt in a long text still shows.
    for (let start = 0; start < this.pieces.length; start += size) {
      bars.push(this.pieces.slice(start, start + size).reduce((low, piece) => ((piece.logprob ?? 1) < (low.logprob ?? 1) ? piece : low)));
    }
    const path = bars.map(({ logprob }, x) => (logprob === null ? "" : `M${x + 0.08} 1v-${Math.max(Math.exp(logprob), 0.04).toFixed(3)}h.84V1z`)).join("");
    const holder = make("div", "");
    holder.innerHTML = `<svg class="strip" role="img" aria-label="Probability along the text" viewBox="0 0 ${bars.length} 1" preserveAspectRatio="none"><path d="${path}"/></svg>`;
    holder.addEventListener("click", (event) => {
      const box = holder.getBoundingClientRect();
      this.jump(bars[Math.min(Math.floor((bars.length * (event.clientX - box.left)) / box.width), bars.length - 1)].at);
    });
    return holder;
  }

  summary() {
    const { mean, perplexity, coverage, skipped, thinned, aligned, weakest_field: weakest } = this.view;
    const facts = [
      mean === null ? "No usable probabilities" : `Mean logprob ${mean.toFixed(3)} · perplexity ${perplexity.toFixed(2)}`,
      `covers ${Math.floor(100 * coverage)}% of the ${aligned ? "answer" : "listed tokens"}`,
      skipped && `${skipped} reasoning tokens left out`,
      thinned && "the server left out tokens for parts of characters",
    ];
    const scored = this.pieces.filter((piece) => piece.logprob !== null);
    const margin = ({ logprob, rival }) => (rival === null ? Infinity : Math.abs(logprob - rival));
    const lowest = (measure) => scored.map((piece) => [measure(piece), piece]).filter(([value]) => value < Infinity).sort((a, b) => a[0] - b[0]).slice(0, JUMPS).map(([, piece]) => [visible(piece.text.trim() || piece.text), piece.at]);
    const lists = [
      ["Least certain", lowest((piece) => piece.logprob)],
      ["Closest calls", lowest(margin)],
      ["Least certain field", weakest ? [[`${weakest.field} ${percent(weakest.logprob)}`, weakest.piece]] : []],
    ];
    const jump = ([label, at]) => Object.assign(make("button", "", label), { type: "button", onclick: () => this.jump(at) });
    return [
      make("p", "hint", facts.filter(Boolean).join(" · ")),
      ...lists.filter(([, jumps]) => jumps.length).map(([label, jumps]) => make("div", "row jumps hint", `${label}:`, ...jumps.map(jump))),
    ];
  }
}

function close() {
  clearTimeout(closing);
  open?.spans[open.at].classList.remove("current");
  open = null;
  popover.hidden = true;
}

function closeSoon() {
  if (!open?.pinned) closing = setTimeout(close, 250);
}

popover?.addEventListener("pointerenter", () => clearTimeout(closing));
popover?.addEventListener("keydown", (event) => {
  const links = [...popover.querySelectorAll("a")];
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step) return;
  links[links.indexOf(event.target) + step]?.focus();
  event.preventDefault();
});
// It follows its token when the column scrolls.
document.addEventListener("scroll", (event) => open && event.target.contains(open.text) && open.place(), true);
popover?.addEventListener("pointerleave", closeSoon);
document.addEventListener("pointerdown", (event) => open && !popover.contains(event.target) && close());
document.addEventListener("keydown", (event) => {
  if (event.key !== "Escape" || !open) return;
  open.text.focus({ preventScroll: true });
  close();
});
