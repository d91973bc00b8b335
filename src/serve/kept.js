// The variants that the user has kept, for each start. They are stored in the tab, so a reload keeps them.

/** @returns {Variant[]} */
function keptVariants() {
  return JSON.parse(sessionStorage.getItem(find("#start").value) ?? "[]");
}

/** @param {Variant[]} variants */
function storeVariants(variants) {
  sessionStorage.setItem(find("#start").value, JSON.stringify(variants));
  listKeptVariants();
}

function listKeptVariants() {
  const variants = keptVariants();
  const items = variants.map(({ name }, index) => {
    const item = document.createElement("li");
    item.append(Object.assign(document.createElement("b"), { textContent: name }));
    for (const [action, textContent] of [["show", "show"], ["save_variant", "save its TOML"], ["save_run_report", "save its report"], ["remove", "remove"]]) {
      const button = Object.assign(document.createElement("button"), { type: "button", className: "link", textContent, ariaLabel: `${textContent}: ${name}` });
      Object.assign(button.dataset, { kept: index, action });
      item.append(button);
    }
    return item;
  });
  find("#kept").replaceChildren(...items);
  find("#compare").disabled = find("#save-comparison").disabled = variants.length === 0;
  callOff(find("#kept-panel"));
  fill(find("#comparison"), "");
}

/**
 * Keeps a variant, in place of any that has its name. Without a name, it gets the next free number.
 * @param {Variant} variant
 */
function keep(variant) {
  const variants = keptVariants();
  let number = variants.length + 1;
  while (variants.some(({ name }) => name === `variant ${number}`)) number += 1;
  const name = variant.name || `variant ${number}`;
  storeVariants([...variants.filter((other) => other.name !== name), { ...variant, name }]);
}
