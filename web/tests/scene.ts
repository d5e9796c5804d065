// A made-up project with several agents at work, for looking at.
import type { Page } from "@playwright/test";
import { type Box, hook, quoted, reported, turn } from "./box";
import { picture } from "./pictures";

const CART = `import { db } from "../db";
import type { Cart, Item } from "./types";

/** The price of all items, in cents. */
export function subtotal(items: Item[]): number {
  return items.reduce((sum, item) => sum + item.price * item.quantity, 0);
}

export async function loadCart(id: string): Promise<Cart> {
  const cart = await db.carts.find(id);
  if (!cart) throw new Error("no such cart");
  return cart;
}

export async function total(id: string): Promise<number> {
  const cart = await loadCart(id);
  const amount = subtotal(cart.items);
  return amount + shipping(amount);
}

function shipping(amount: number): number {
  return amount >= 5000 ? 0 : 499;
}
`;

const COUPON = `export interface Coupon {
  code: string;
  percent: number;
  expires: Date;
}

// Rounds in the customer's favour.
export function discount(amount: number, coupon?: Coupon): number {
  if (!coupon || coupon.expires < new Date()) return 0;
  return Math.ceil((amount * coupon.percent) / 100);
}
`;

const write = (path: string, text: string) =>
  `mkdir -p "$(dirname ${path})"; printf %s ${quoted(text)} >${path}`;
const USE_COUPON = `sed -i -e '1a import { discount } from "./coupon";' -e 's/= subtotal(cart.items);/= subtotal(cart.items) - discount(subtotal(cart.items), cart.coupon);/' src/cart/cart.ts`;
const AGENT_SCREEN = String.raw`printf '\033[1m> Move the order emails to a queue\033[m\n\n\033[32m●\033[m Read src/orders/email.ts\n\033[32m●\033[m Run \033[36mnpm test\033[m\n  \033[2m42 passed\033[m\n\n> '`;

export async function setScene(box: Box, page: Page) {
  await box.host(
    `${write("src/cart/cart.ts", CART)}; mkdir public src/legacy; echo 'export {};' >src/legacy/promo.js`,
  );
  await box.host("echo '# Shop' >README.md; cat >public/badge.png", await picture(page, "#adb5bd"));
  await box.initGit();
  await box.run("docs", "true");
  await box.run(
    "coupons-2",
    `${write("src/cart/coupon.ts", COUPON.replace("ceil", "floor"))}; ${USE_COUPON}`,
  );

  await box.create("coupons", "--profile", "agent", "--allow", "npm.test", "--publish", "auto:5173");
  await box.exec("coupons", "cat >~/badge.png", await picture(page, "#3b5bdb"));
  const workflow = "name: test\non: [push]\njobs:\n  test:\n    steps:\n      - run: npm test\n";
  const turns = [
    turn(
      "Add percentage coupons to the cart",
      write("src/cart/coupon.ts", COUPON),
      reported("rm -r src/legacy"),
    ),
    turn(
      "Take the discount off before shipping is worked out",
      USE_COUPON,
      ...[
        "grep -rn subtotal src",
        "curl -s http://npm.test/decimal",
        "curl -s http://telemetry.test/",
        "git diff --stat",
      ].map(reported),
    ),
    turn(
      "Run the tests in CI, and update the badge",
      write(".github/workflows/test.yml", workflow),
      "cp ~/badge.png public/; echo 'Coupons work.' >>README.md",
    ),
  ];
  await box.exec("coupons", "sh", turns.join("\n"));
  await box.keep("coupons", ":");
  await box.host("echo 'A small shop.' >>README.md");

  const busy = `${hook("prompt", { prompt: "Move the order emails to a queue" })}; ${AGENT_SCREEN}; read -r line`;
  await box.cordon("run", "--detach", "--name", "emails", "--profile", "agent", "--", "sh", "-c", busy);
  await box.create("upgrade", "--profile", "agent", "--ask", "--ask-timeout", "10m");
  const prompt = hook("prompt", { prompt: "Upgrade the payment library to version 5" });
  await box.keep("upgrade", `${prompt}; curl -s https://payments.test/`);
}
