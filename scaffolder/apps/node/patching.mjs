// Runs a check before one of Node's own functions.

// `check` gets the function's arguments. The function keeps its properties, as `promisify` needs.
export function before(owner, name, check) {
  owner[name] = new Proxy(owner[name], {
    apply(original, self, given) {
      check(...given);
      return Reflect.apply(original, self, given);
    },
  });
}
