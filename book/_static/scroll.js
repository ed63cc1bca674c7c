// Shows that a table, a formula or a block of code goes on past its edge, and lets keys scroll it.
document.addEventListener("DOMContentLoaded", () => {
  const WITH_A_HINT = "div.math, .text_html, .pst-scrollable-table-container";

  function update(box) {
    const hidden = box.scrollWidth - box.clientWidth;
    const scrolls = hidden > 2 && getComputedStyle(box).overflowX === "auto";
    box.classList.toggle("scrolls", scrolls);
    box.classList.toggle("more-left", scrolls && box.scrollLeft > 2);
    box.classList.toggle("more-right", scrolls && box.scrollLeft < hidden - 2);
    if (!scrolls) return;
    box.tabIndex = 0;
    if (box.matches(WITH_A_HINT) && !box.nextElementSibling?.matches(".scroll-hint")) {
      box.insertAdjacentHTML("afterend", '<div class="scroll-hint" aria-hidden="true"></div>');
    }
  }

  const boxes = [...document.querySelectorAll(`article :is(${WITH_A_HINT}, pre, span.math)`)];
  const sizes = new ResizeObserver((changes) =>
    requestAnimationFrame(() => changes.forEach(({ target }) => update(target))),
  );
  for (const box of boxes) {
    sizes.observe(box);
    box.addEventListener("scroll", () => update(box), { passive: true });
  }
  // A formula gets its width only once MathJax has set it.
  addEventListener("load", async () => {
    await window.MathJax?.startup?.promise;
    await document.fonts.ready;
    boxes.forEach(update);
  });
});
