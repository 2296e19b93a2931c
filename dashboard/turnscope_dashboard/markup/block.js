// Shows one block of HTML that the server has escaped, and follows its links without a reload.
export default function ({ data, parentElement }) {
  let root = parentElement.querySelector(".root");
  if (!root) {
    root = parentElement.appendChild(document.createElement("div"));
    root.className = "root";
    root.addEventListener("click", onClick);
  }
  if (root.shown === data.html) return;
  root.innerHTML = root.shown = data.html;

  // Only once for each address, or a refresh would pull the reader back.
  const focus = root.querySelector("[data-focus]");
  if (focus && root.focusedAt !== location.href) {
    root.focusedAt = location.href;
    setTimeout(() => focus.scrollIntoView({ block: "nearest" }), 100);
  }
}

function onClick(event) {
  const copy = event.target.closest("button.copy");
  if (copy) {
    navigator.clipboard.writeText(copy.parentElement.querySelector("pre").textContent);
    copy.textContent = "Copied";
    return;
  }
  const link = event.target.closest("a[href]");
  if (!link || link.target || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (link.pathname !== location.pathname || "top" in link.dataset) {
    document.querySelector('[data-testid="stMain"]')?.scrollTo(0, 0);
  }
  // Streamlit treats this as the Forward button: it draws the page that the address names.
  history.pushState(null, "", link.href);
  dispatchEvent(new PopStateEvent("popstate"));
}
