// Keeps a page up to date, and says so when it can't. The pages work without this.
"use strict";

const live = document.querySelector("[data-live]"); // goka's pages have none, and fetch their own figures
const stale = document.createElement("p");
let answered = new Date();

// Only what differs is changed, so focus, a selection, scrolling and a click under way all stay.
function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) return patchText(old, fresh.data);
  for (const name of old.getAttributeNames()) if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);

  const unused = Map.groupBy(old.childNodes, key);
  const pairs = [...fresh.childNodes].map((child) => [unused.get(key(child))?.shift(), child]);
  for (const nodes of unused.values()) for (const node of nodes) node.remove();
  let next = old.firstChild;
  for (const [kept, child] of pairs) {
    // An element that is moved loses its state, so the white space around it moves instead.
    while (kept instanceof Element && next instanceof Text) next = next.nextSibling;
    if (kept && kept === next) next = next.nextSibling;
    else old.insertBefore(kept ?? child, next);
    if (kept) patch(kept, child);
  }
}

function key(node) {
  return node.nodeName + " " + (node.getAttribute?.("id") ?? node.getAttribute?.("data-key") ?? "");
}

// Long texts are patched line by line, so that a selection between two changed lines stays.
function patchText(node, text) {
  if (node.data === text) return;
  let [olds, news] = [node.data.split("\n"), text.split("\n")];
  if (olds.length !== news.length) [olds, news] = [[node.data], [text]];
  let at = 0;
  olds.forEach((was, i) => {
    const now = news[i], shorter = Math.min(was.length, now.length);
    let [head, tail] = [0, 0];
    while (head < shorter && was[head] === now[head]) head++;
    while (tail < shorter - head && was.at(-1 - tail) === now.at(-1 - tail)) tail++;
    if (was !== now) node.replaceData(at + head, was.length - head - tail, now.slice(head, now.length - tail));
    at += now.length + 1;
  });
}

async function update() {
  // fetch refuses an address with a login in it, as location's may be.
  const response = await fetch(location.origin + (live ? location.pathname + location.search : "/healthz"), { signal: AbortSignal.timeout(5000) });
  const fresh = live && new DOMParser().parseFromString(await response.text(), "text/html").querySelector("[data-live]");
  if (live ? !fresh : !response.ok) throw new Error(`answers ${response.status}`);
  if (live) {
    const focused = document.activeElement;
    patch(live, fresh);
    if (focused !== document.activeElement) focused.focus({ preventScroll: true }); // Its row has changed places.
  }
}

async function refresh() {
  const began = performance.now();
  if (!document.hidden) {
    try {
      await update();
      [answered, stale.hidden] = [new Date(), true];
    } catch (error) {
      const what = error.message.startsWith("answers") ? error.message : "does not answer";
      const text = `This replica ${what}. What you see is from ${answered.toLocaleTimeString()}.`;
      if (stale.textContent !== text) stale.textContent = text;
      stale.hidden = false;
    }
    document.documentElement.classList.toggle("stale", !stale.hidden);
  }
  if (live?.hasAttribute("data-still")) return; // A query has its whole answer.
  // A page that is slow to make is asked for less often.
  setTimeout(refresh, Math.min(5000, 2000 + 4 * (performance.now() - began)));
}

Object.assign(stale, { id: "stale", role: "alert", hidden: true });
// The style is here because goka's pages don't have our style sheet.
stale.style.cssText = "position:fixed; inset:auto 0 0; z-index:2000; margin:0; padding:12px 20px; background:#bd2222; color:#fff; font-weight:600; text-align:center";
document.body.append(stale);
setTimeout(refresh, 1000);
