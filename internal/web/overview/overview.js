// Replaces the parts marked data-live with the server's newest. The page works without this.
"use strict";

async function refresh() {
  // Replacing text would drop a selection that somebody is about to copy.
  if (!document.hidden && getSelection().isCollapsed) {
    let fresh = null;
    try {
      const response = await fetch(new URL("/overview/live" + location.search, location.origin), { signal: AbortSignal.timeout(5000) });
      if (response.ok) fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    } catch {
      // The notice below says so.
    }
    document.getElementById("stale").hidden = fresh !== null;
    for (const part of fresh?.querySelectorAll("[data-live]") ?? []) document.getElementById(part.id).replaceWith(part);
  }
  setTimeout(refresh, 2000);
}

setTimeout(refresh, 2000);
