// Stands for `server-only` and `client-only`, which are marks for the bundler.
