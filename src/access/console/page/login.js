// The form that stands in for any page until the user has signed in.
import { reload } from "./address.js";
import { signIn } from "./api.js";
import { el, fill, form } from "./dom.js";
import { card, failure, notice } from "./widgets.js";

/** @param {boolean} hasExpired */
export function loginPage(hasExpired) {
  const user = el("input", { name: "user", autocomplete: "username", autofocus: true });
  const secret = el("input", { name: "secret", type: "password" });
  secret.autocomplete = "current-password";
  user.required = secret.required = true;
  const outcome = el("div", {}, hasExpired && notice("Your session has ended. Sign in again."));
  const submit = () =>
    signIn(user.value.trim(), secret.value).then(reload, (error) => fill(outcome, failure(error)));
  const fields = form(
    "stack",
    submit,
    el("label", {}, "User", user),
    el("label", {}, "Secret", secret),
    el("button", { class: "primary" }, "Sign in"),
  );
  return [el("div", { class: "narrow stack" }, card(null, el("h1", {}, "Sign in"), fields), outcome)];
}
