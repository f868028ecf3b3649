// `make lint` copies this beside the packages, under build/. Unknown names are left to tsc.
import js from "@eslint/js";

const PARSES_MARKUP = ["innerHTML", "outerHTML", "insertAdjacentHTML", "setHTMLUnsafe", "srcdoc"];

export default [
  js.configs.recommended,
  {
    rules: {
      "no-undef": "off",
      "no-restricted-properties": ["error", ...PARSES_MARKUP.map((property) => ({ property }))],
      "no-var": "error",
      "prefer-const": "error",
      eqeqeq: ["error", "smart"],
    },
  },
];
