// What the driver does in the `auth/` scenarios. It is a user: it writes the server's entry, makes a
// call, and runs `login` whenever the gateway says to.

import assert from "node:assert/strict";
import { signIn } from "./sign-in.mjs";

const MAX_LOGINS = 3;

/**
 * @typedef {object} AuthScenario
 * @property {(context: object) => object} [entry] The OAuth keys of the server's entry.
 * @property {RegExp} [refusal] Why the login or the call must fail.
 */

/** @type {Record<string, AuthScenario>} Those that need more than `auth: oauth` and a success. */
const special = {
  "auth/basic-cimd": {
    entry: () => ({
      auth: "oauth",
      oauth: { client_metadata_url: "https://conformance-test.local/client-metadata.json" },
    }),
  },
  "auth/pre-registration": {
    entry: ({ client_id, client_secret }) => ({
      auth: "oauth",
      oauth: { client_id, client_secret },
    }),
  },
  "auth/client-credentials-basic": {
    entry: ({ client_id, client_secret }) => ({
      oauth: { grant_type: "client_credentials", client_id, client_secret },
    }),
  },
  "auth/client-credentials-jwt": {
    entry: ({ client_id, private_key_pem, signing_algorithm }) => ({
      oauth: { client_id, private_key: private_key_pem, signing_algorithm },
    }),
  },
  "auth/scope-retry-limit": { refusal: /which the token already has/ },
  "auth/resource-mismatch": { refusal: /resource mismatch/ },
  "auth/metadata-issuer-mismatch": { refusal: /issuer mismatch/ },
  "auth/iss-supported-missing": { refusal: /lacks the `iss`/ },
  "auth/iss-wrong-issuer": { refusal: /names another issuer/ },
  "auth/iss-unexpected": { refusal: /names another issuer/ },
  "auth/iss-normalized": { refusal: /names another issuer/ },
};

/**
 * @param {string} name
 * @param {object} context
 * @returns {object}
 */
export function authEntry(name, context) {
  return special[name]?.entry?.(context) ?? { auth: "oauth" };
}

/**
 * @param {string} name
 * @param {string[]} login The command that signs in.
 * @param {() => Promise<void>} call Makes one call through a new gateway.
 * @returns {Promise<void>}
 */
export async function runAuth(name, login, call) {
  const attempts = async () => {
    for (let logins = 0; ; logins++) {
      try {
        return await call();
      } catch (error) {
        if (logins === MAX_LOGINS || !error.message.includes("mcp-gateway login")) {
          throw error;
        }
      }
      await signIn(login, (url) => fetch(url));
    }
  };
  const refusal = special[name]?.refusal;
  await (refusal ? assert.rejects(attempts, refusal) : attempts());
}
