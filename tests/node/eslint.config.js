import js from "@eslint/js";

const browser = ["DOMParser", "document", "fetch", "location", "setTimeout"];

export default [
  js.configs.recommended,
  { files: ["src/**"], languageOptions: { globals: Object.fromEntries(browser.map((name) => [name, "readonly"])) } },
];
