// Light or dark: the system's choice, until the button is used.

import { byId } from "./dom.js";

const NAME = "foldgraph theme";
const root = document.documentElement;
if (localStorage.getItem(NAME)) root.dataset.theme = localStorage.getItem(NAME);

byId("theme").addEventListener("click", () => {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.theme = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
  localStorage.setItem(NAME, root.dataset.theme);
});
