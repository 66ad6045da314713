// Lets promptfoo call the same Node function. It is copied into the app's folder.

import { answer } from "./fetching.mjs";

export default class Provider {
  id = () => "app";

  async callApi(prompt, { vars }) {
    return { output: await answer({ question: vars.question, prompt }) };
  }
}
