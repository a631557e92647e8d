// Asks for a Kubernetes token.
import { get, messageOf, token } from "./api.js";
import { fill, h } from "./dom.js";
import { command, notice } from "./parts.js";

/** Shows the form in a parent until the engine has accepted a token. @param {HTMLElement} parent @param {string} reason @returns {Promise<void>} */
export function logIn(parent, reason) {
  const input = h("input", { type: "password", name: "token", required: true, autocomplete: "off", pattern: "\\s*[!-~]+\\s*", title: "One token, with no spaces in it" });
  const problem = h("div", { role: "alert" }, reason && notice("alarm", reason));
  const form = h("form", { class: "card login stack" },
    h("h1", {}, "Log in"),
    h("p", {}, "Give a Kubernetes token. You will see the namespaces in which you may list OpsRequests."),
    command("kubectl create token SERVICE-ACCOUNT"),
    h("label", {}, "Token", input), problem,
    h("button", { type: "submit", class: "primary" }, "Log in"),
    h("p", { class: "sub" }, "It stays in this tab, and is sent only to this engine."));
  parent.replaceChildren(form);
  input.focus();
  return new Promise((resolve) => {
    form.addEventListener("submit", async (event) => {
      event.preventDefault();
      token.set(input.value.trim());
      try {
        await get("viewer");
        resolve();
      } catch (error) {
        token.forget();
        fill(problem, notice("failed", messageOf(error)));
      }
    });
  });
}
