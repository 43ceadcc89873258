// Where spend is heading. Pure; times are in milliseconds.

/** A pace that was measured over less than this says nothing. */
const shortestMeasure = 5000;

/**
 * Carries the average pace so far on to the end of a window.
 * @param {object} spend
 * @param {number} spend.used
 * @param {number} spend.from When the spending began: the window's start, or later on a new gateway.
 * @param {number} spend.now
 * @param {number} spend.end
 * @param {number} [spend.cap]
 * @returns {{total: number, runsOutAt?: number} | undefined} `total` ignores the cap.
 */
export function forecast({ used, from, now, end, cap = Infinity }) {
  if (used <= 0 || now - from < shortestMeasure || now >= end) return undefined;
  const pace = used / (now - from);
  const total = used + pace * (end - now);
  return total > cap ? { total, runsOutAt: now + Math.max(0, cap - used) / pace } : { total };
}
