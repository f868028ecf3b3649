// Addresses, as #/PAGE?PARAMETERS. All that a page shows follows from its address.

/** @typedef {Record<string, string | number | null | undefined>} Parameters */

/** @param {Parameters} parameters Those that are empty are left out. */
export function queryOf(parameters) {
  const given = Object.entries(parameters).filter(([, value]) => value != null && value !== "");
  const query = new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
  return given.length ? `?${query}` : "";
}

/**
 * @param {string} page
 * @param {Parameters} parameters
 */
export function addressOf(page, parameters = {}) {
  return `#/${page}${queryOf(parameters)}`;
}

export function here() {
  const [page, ...query] = location.hash.slice("#/".length).split("?");
  return { page, parameters: Object.fromEntries(new URLSearchParams(query.join("?"))) };
}

/**
 * Notes in the address what the page already shows.
 * @param {Parameters} changes
 */
export function remember(changes) {
  const { page, parameters } = here();
  history.replaceState(null, "", addressOf(page, { ...parameters, ...changes }));
}

export function reload() {
  dispatchEvent(new HashChangeEvent("hashchange"));
}

/** @param {string} address */
export function go(address) {
  if (address === location.hash) reload();
  else location.hash = address;
}
