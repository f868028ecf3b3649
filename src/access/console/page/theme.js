// Light or dark: as the system says, unless the user has chosen.
import { el } from "./dom.js";

const THEME = "streamlake.theme";

/** Also applies the choice that was saved. */
export function themeChooser() {
  const options = ["system", "light", "dark"].map((name) => el("option", {}, name));
  const select = el("select", { id: "theme" }, options);
  const apply = () => (document.documentElement.dataset.theme = select.value);
  select.value = localStorage.getItem(THEME) ?? "system";
  select.addEventListener("change", () => localStorage.setItem(THEME, apply()));
  apply();
  return el("label", {}, "Theme", select);
}
