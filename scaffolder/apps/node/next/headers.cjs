// Stands for `next/headers`, whose own functions work only inside a Next.js server.

const { AsyncLocalStorage } = require("node:async_hooks");

const requests = new AsyncLocalStorage();

exports.requests = requests;
exports.headers = () => requests.getStore().headers;
exports.cookies = () => requests.getStore().cookies;
exports.draftMode = () => ({ isEnabled: false });
