import js from "@eslint/js";

const browser = `AbortController AbortSignal DOMParser Event IntersectionObserver addEventListener document fetch getSelection
  innerHeight localStorage location requestAnimationFrame scrollTo scrollY sessionStorage setTimeout`.split(/\s+/);

export default [
  js.configs.recommended,
  { files: ["src/**"], languageOptions: { globals: Object.fromEntries(browser.map((name) => [name, "readonly"])) } },
];
