// Headless Chromium, kept to loopback, and a tab that fails a test at any complaint of its own.

import assert from "node:assert/strict";
import { join } from "node:path";
import { setTimeout as pause } from "node:timers/promises";
import { chromium } from "playwright-core";
import { ADMIN_KEY, BROWSER, DIRECTORY } from "./processes.mjs";

/** @import { Locator, Page } from "playwright-core" */

const PATIENCE_MS = 30_000;
/** A name for loopback that the browser takes for another machine's, and so for no secure context. */
export const FAR_HOST = "gateway.test";
const WIDE = { width: 1280, height: 800 };

const browser = await chromium.launch({
  executablePath: BROWSER,
  args: [
    "--disable-gpu",
    "--disable-quic",
    "--no-proxy-server",
    `--host-resolver-rules=MAP ${FAR_HOST} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1`,
  ],
});

export class Tab {
  /** @type {string[]} */
  #complaints = [];
  /** @type {RegExp | undefined} */
  #expected;
  /** @type {Set<string>} A poll may repeat one of these after the test has moved on. */
  #provoked = new Set();

  /**
   * @param {string} url
   * @param {object} [options] Of the browser's context.
   * @returns {Promise<Tab>} It shares nothing with any other.
   */
  static async open(url, options) {
    const permissions = ["clipboard-read", "clipboard-write"];
    const context = await browser.newContext({ viewport: WIDE, permissions, ...options });
    context.setDefaultTimeout(PATIENCE_MS);
    const tab = new Tab(await context.newPage(), new URL(url).origin);
    await tab.page.goto(url);
    return tab;
  }

  /**
   * @param {Page} page
   * @param {string} origin
   */
  constructor(page, origin) {
    this.page = page;
    const complain = (text) => {
      if (this.#expected?.test(text)) {
        this.#provoked.add(text);
      } else if (!this.#provoked.has(text)) {
        this.#complaints.push(text);
      }
    };
    // A violation of the content security policy is a console error too.
    page.on("console", (line) => {
      if (/error|warning/.test(line.type())) {
        complain(`${line.text()} at ${line.location().url}`);
      }
    });
    page.on("pageerror", (error) => complain(error.stack));
    page.on("dialog", (dialog) => complain(`a script opened ${dialog.type()}`));
    page.on("request", (request) => {
      const url = request.url();
      if (!url.startsWith(`${origin}/`) || url.includes(ADMIN_KEY)) {
        complain(`a request for ${url}`);
      }
      const isWrite = request.method() !== "GET" && url.includes("/api/mcp/config");
      if (isWrite && !request.headers()["if-match"]) {
        complain(`${request.method()} ${url} has no If-Match`);
      }
    });
  }

  /**
   * Chromium logs every refused request as an error, so a test says which it provokes.
   * @param {number | string} cause A status, or the name of a network error.
   * @param {() => Promise<unknown>} work
   */
  async provoking(cause, work) {
    this.#expected = new RegExp(`^Failed to load resource: .*(${cause}).* at `);
    await work();
    this.#expected = undefined;
  }

  assertQuiet() {
    assert.deepEqual(this.#complaints, []);
  }

  async close() {
    this.assertQuiet();
    await this.page.context().close();
  }

  /**
   * @param {string} role
   * @param {string | RegExp} [name]
   * @returns {Locator} In the open dialog, if there is one.
   */
  find(role, name) {
    const scope = this.page.locator("dialog[open], body:not(:has(dialog[open]))");
    return scope.getByRole(role, { name, exact: true });
  }

  /** @param {string} name */
  press(name) {
    return this.find("button", name).click();
  }

  /**
   * @param {string | RegExp} label
   * @param {string} text
   */
  fill(label, text) {
    return this.find("textbox", label).fill(text);
  }

  /** @param {string} fragment */
  go(fragment) {
    return this.page.evaluate((hash) => location.assign(hash), `#/${fragment}`);
  }

  /**
   * @param {string | RegExp} text
   * @param {Locator} [place]
   */
  sees(text, place = this.page.locator("body")) {
    return place.getByText(text).filter({ visible: true }).first().waitFor();
  }

  /**
   * @param {string} url
   * @param {string} [fragment]
   * @returns {Promise<Tab>} It is signed in with the admin key.
   */
  static async asAdmin(url, fragment = "") {
    const tab = await Tab.open(`${url}/#/${fragment}`);
    await tab.signIn();
    await tab.find("navigation").waitFor();
    return tab;
  }

  /** @param {string} [key] */
  async signIn(key = ADMIN_KEY) {
    await this.page.getByLabel("Admin key").fill(key);
    await this.page.keyboard.press("Enter");
  }

  /**
   * Presses Tab until `target` has the focus, which must show.
   * @param {Locator} target
   */
  async tabTo(target) {
    const element = await target.elementHandle();
    for (let presses = 0; !(await element.evaluate((it) => it.matches(":focus"))); presses++) {
      assert.ok(presses < 80, `Tab does not reach ${target}`);
      await this.page.keyboard.press("Tab");
    }
    const hasRing = await element.evaluate((it) => {
      const wearers = [it, it.closest("tr, label") ?? it];
      return wearers.some((wearer) => getComputedStyle(wearer).outlineStyle === "solid");
    });
    assert.ok(hasRing, `the focus does not show on ${target}`);
  }

  /** @param {string} name Pictures for a person to look at; nothing may stick out of the window. */
  async shoot(name) {
    for (const colorScheme of ["dark", "light"]) {
      await this.page.emulateMedia({ colorScheme });
      const path = join(DIRECTORY, `${name}-${colorScheme}.png`);
      await this.page.screenshot({ path, animations: "disabled" });
    }
    const excess = await this.page.evaluate(
      () => document.documentElement.scrollWidth - innerWidth,
    );
    assert.ok(excess <= 0, `${name} is ${excess} pixels too wide`);
  }
}

/**
 * @param {() => unknown} condition
 * @returns {Promise<void>}
 */
export async function until(condition) {
  const deadline = Date.now() + PATIENCE_MS;
  while (!(await condition())) {
    assert.ok(Date.now() < deadline, `never true: ${condition}`);
    await pause(50);
  }
}

/** @param {number} code */
export async function finish(code) {
  for (const [at, page] of browser
    .contexts()
    .flatMap((it) => it.pages())
    .entries()) {
    await page.screenshot({ path: join(DIRECTORY, `left-open-${at}.png`) }).catch(() => {});
  }
  await browser.close();
  process.exit(code);
}
