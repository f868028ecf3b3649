// Keeps part of a page up to date.
import { reload } from "./address.js";
import { hasStatus } from "./api.js";
import { el, fill } from "./dom.js";
import { failure } from "./widgets.js";

const INTERVAL_MS = 2000;

/**
 * Calls `update` now, and again after each interval while the page is in sight. Only the first
 * failure is thrown. Later ones show in the element that is returned, until an update succeeds.
 * @param {AbortSignal} signal
 * @param {() => Promise<void>} update
 */
export async function poll(signal, update) {
  const trouble = el("div", { hidden: true });
  async function again() {
    if (signal.aborted) return;
    const began = performance.now();
    try {
      if (!document.hidden) await update();
      trouble.hidden = true;
    } catch (error) {
      if (hasStatus(error, 401)) return reload();
      fill(trouble, failure(error));
      trouble.hidden = false;
    }
    // A slow server is asked less often.
    setTimeout(again, Math.max(INTERVAL_MS, 4 * (performance.now() - began)));
  }
  await update();
  setTimeout(again, INTERVAL_MS);
  return trouble;
}
