// The front page's digit: shows the recorded answers for the digit and the ink that are picked.
document.addEventListener("DOMContentLoaded", () => {
  const form = document.querySelector("form.recolour");

  form?.addEventListener("change", () => {
    const [digit, ink] = ["digit", "ink"].map((name) => form.querySelector(`[name=${name}]:checked`));
    const large = form.querySelector(".recolour-digit img");
    large.src = digit.nextElementSibling.src;
    large.alt = `A handwritten ${digit.value} in ${ink.dataset.name} ink`;
    large.parentElement.style.backgroundColor = ink.parentElement.style.backgroundColor;

    for (const network of form.querySelectorAll(".recolour-network")) {
      const shares = JSON.parse(network.dataset.answers)[digit.value][ink.value];
      const said = shares.indexOf(Math.max(...shares));
      const output = network.querySelector("output");
      output.className = said === Number(digit.value) ? "right" : "wrong";
      output.querySelector("b").textContent = said;
      output.querySelector("span").textContent = output.className;
      network
        .querySelectorAll("[data-class]")
        .forEach((bar, each) => bar.style.setProperty("--share", shares[each]));
    }
  });
});
