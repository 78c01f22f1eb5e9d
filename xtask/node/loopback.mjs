// A preload (`node --import`) that keeps a third party's servers off the network. Both
// server-everything and the conformance suite listen without naming a host, which means every
// interface.

import { Server } from "node:net";

const LOOPBACK = "127.0.0.1";

// Passing a host to `listen` would make the bind asynchronous, and some callers read `address()`
// at once. Node keeps this inner step replaceable, and it is synchronous.
const bind = Server.prototype._listen2;
if (typeof bind !== "function") {
  throw new Error("this version of Node offers no way to force servers onto loopback");
}

Server.prototype._listen2 = function (address, port, family, ...rest) {
  const isPipe = family === -1;
  if (isPipe) {
    return bind.call(this, address, port, family, ...rest);
  }
  this.once("listening", () => {
    const bound = this.address();
    console.error(`Listening on http://${bound.address}:${bound.port}`);
  });
  return bind.call(this, LOOPBACK, port, 4, ...rest);
};
