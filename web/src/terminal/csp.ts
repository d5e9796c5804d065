// xterm.js writes <style> elements and style attributes, and the content security policy forbids
// both. These two adapters pass the same rules through the CSS object model, which it allows.

/** Stands in for a <style> element. */
class AdoptedStyle extends HTMLElement {
  private readonly sheet = new CSSStyleSheet();

  connectedCallback() {
    document.adoptedStyleSheets = [...document.adoptedStyleSheets, this.sheet];
  }

  disconnectedCallback() {
    document.adoptedStyleSheets = document.adoptedStyleSheets.filter((sheet) => sheet !== this.sheet);
  }

  override get textContent() {
    return "";
  }

  override set textContent(rules: string) {
    this.sheet.replaceSync(rules);
  }
}
customElements.define("adopted-style", AdoptedStyle);

/** xterm.js makes its <style> elements in `open`. */
export function withAdoptedStyles(open: () => void) {
  const create = document.createElement.bind(document);
  const value = (name: string) => create(name === "style" ? "adopted-style" : name);
  Object.defineProperty(document, "createElement", { value, configurable: true });
  try {
    open();
  } finally {
    Reflect.deleteProperty(document, "createElement");
  }
}

// For cells in 24-bit colour.
HTMLSpanElement.prototype.setAttribute = function (name, value) {
  if (name === "style") this.style.cssText = value;
  else Element.prototype.setAttribute.call(this, name, value);
};
