// Returns the legibility and accessibility problems of the page in its current layout.
() => {
  const problems = [];
  const root = document.documentElement;
  if (root.scrollWidth > root.clientWidth) problems.push(`${root.scrollWidth} pixels wide`);
  if (document.querySelector("h1 .verdict").getBoundingClientRect().bottom > innerHeight / 2) {
    problems.push("the verdict is not at the top");
  }

  const pixel = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const luminances = new Map();
  const luminance = (colour) => {
    if (!luminances.has(colour)) {
      pixel.fillStyle = colour;
      pixel.fillRect(0, 0, 1, 1);
      const [r, g, b] = [...pixel.getImageData(0, 0, 1, 1).data]
        .map((value) => value / 255)
        .map((value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4));
      luminances.set(colour, 0.2126 * r + 0.7152 * g + 0.0722 * b);
    }
    return luminances.get(colour);
  };
  const background = (element) => {
    const colour = getComputedStyle(element).backgroundColor;
    return /^rgba.*, 0\)$/.test(colour) ? background(element.parentElement) : colour;
  };
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    const { data, parentElement: element } = texts.currentNode;
    if (!data.trim() || !element.checkVisibility()) continue;
    const [dark, light] = [getComputedStyle(element).color, background(element)].map(luminance).sort((a, b) => a - b);
    // WCAG's level AA.
    if ((light + 0.05) / (dark + 0.05) < 4.5) problems.push(`low contrast: ${data}`);
  }

  for (const control of document.querySelectorAll("a, button, input, select")) {
    const name = control.ariaLabel || (control.labels?.[0] ?? control).textContent;
    if (!name.trim()) problems.push(`no label: ${control.outerHTML}`);
  }
  for (const link of document.querySelectorAll('a[href^="#"]')) {
    if (!document.getElementById(link.hash.slice(1))) problems.push(`broken link: ${link.hash}`);
  }
  return problems;
}
