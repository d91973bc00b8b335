import js from "@eslint/js";

// The scripts of a page share one scope, so tsc checks their names.
export default [js.configs.recommended, { languageOptions: { sourceType: "script" }, rules: { "no-undef": "off", "no-unused-vars": ["error", { vars: "local" }] } }];
