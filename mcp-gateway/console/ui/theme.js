// Light or dark: as the system has it, unless the person chooses.

import { h, patch } from "./dom.js";
import { iconButton } from "./parts.js";

const ITEM = "mcp-gateway theme";
const THEMES = /** @type {const} */ (["system", "light", "dark"]);

const chosen = () => THEMES.find((theme) => theme === localStorage.getItem(ITEM)) ?? "system";

export function applyTheme() {
  document.documentElement.dataset.theme = chosen();
}

export function themeButton() {
  const place = h("span");
  const draw = () => patch(place, iconButton(chosen(), `Theme: ${chosen()}`, chooseNext));
  const chooseNext = () => {
    localStorage.setItem(ITEM, THEMES[(THEMES.indexOf(chosen()) + 1) % THEMES.length]);
    applyTheme();
    draw();
  };
  draw();
  return place;
}
