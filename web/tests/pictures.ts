import type { Page } from "@playwright/test";

/** A PNG of a disc in that colour. */
export async function picture(page: Page, colour: string, size = 96) {
  const url = await page.evaluate(
    ({ colour, size }) => {
      const canvas = Object.assign(document.createElement("canvas"), { width: size, height: size });
      const context = canvas.getContext("2d");
      if (context) context.fillStyle = colour;
      context?.arc(size / 2, size / 2, size / 2, 0, 7);
      context?.fill();
      return canvas.toDataURL();
    },
    { colour, size },
  );
  return Buffer.from(url.slice(url.indexOf(",") + 1), "base64");
}
